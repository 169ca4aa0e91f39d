// A libcuda.so.1 that runs kernels' CUDA source on the host. Any program that loads an .hvm file
// uses it in place of the driver, given
//
//   LD_LIBRARY_PATH=build/tests/fake_cuda HVM_FAKE_SM=80      (90 by default)
//
// HVM_FAKE_MULTIPROCESSORS is their number (132 by default), and HVM_FAKE_PTX_ONLY=1 rejects
// cubins. A test that links it can also do what follows.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

namespace fake_cuda {

// The library also stands in for cuBLASLt, with these for the first word of an algorithm.
inline constexpr int64_t kCublasLtVersion = 990000;
inline constexpr uint64_t kAnySizeAlgorithm = 1;
inline constexpr uint64_t kEvenRowsAlgorithm = 2;  // Only where a gemm's m is even.
inline constexpr uint64_t kRoundingAlgorithm = 3;  // Its partial sums have the result's type.

// Makes one call fail: that after `skipped` more of the functions whose names start with `prefix`.
// Those that only free something or change the current context never do.
void FailCall(const std::string& prefix, int64_t skipped, CUresult result);
// Returns whether the failure was still to come.
bool CancelFailure();
// The function that was last made to fail.
std::string LastFailedCall();

int64_t CallCount(const std::string& prefix);
// Allocations, handles, references to the context, and contexts that are current.
int64_t LiveObjects();

}  // namespace fake_cuda

#pragma GCC visibility pop
