#pragma once

#include <cuda.h>

#include <string>

namespace fake_cuda {

// Thrown inside the driver, and returned by the function that was called.
struct Failure {
  CUresult result;
  std::string reason;
};

inline void Require(bool condition, const char* reason,
                    CUresult result = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{result, reason};
}

}  // namespace fake_cuda
