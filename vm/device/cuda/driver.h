// The CUDA Driver API, loaded at run time so that the same binary starts with or without a GPU.
#pragma once

#include <cuda.h>

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// The functions that every supported driver has under one name. cuda.h's macros turn these names
// into the versioned symbols.
#define HVM_DRIVER_FUNCTIONS(X)        \
  X(cuInit)                            \
  X(cuDriverGetVersion)                \
  X(cuGetErrorString)                  \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetName)                   \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceTotalMem)                  \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuCtxPushCurrent)                  \
  X(cuCtxPopCurrent)                   \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuModuleGetFunction)               \
  X(cuFuncSetAttribute)                \
  X(cuOccupancyMaxActiveClusters)      \
  X(cuMemGetInfo)                      \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemHostAlloc)                    \
  X(cuMemFreeHost)                     \
  X(cuPointerGetAttribute)             \
  X(cuMemGetAllocationGranularity)     \
  X(cuMemAddressReserve)               \
  X(cuMemAddressFree)                  \
  X(cuMemCreate)                       \
  X(cuMemRelease)                      \
  X(cuMemMap)                          \
  X(cuMemUnmap)                        \
  X(cuMemSetAccess)                    \
  X(cuMemcpyAsync)                     \
  X(cuMemcpy2DAsync)                   \
  X(cuStreamCreate)                    \
  X(cuStreamDestroy)                   \
  X(cuStreamSynchronize)               \
  X(cuStreamQuery)                     \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventRecord)                     \
  X(cuEventSynchronize)                \
  X(cuLaunchKernelEx)                  \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuStreamBeginCapture)              \
  X(cuStreamEndCapture)                \
  X(cuGraphCreate)                     \
  X(cuGraphAddKernelNode)              \
  X(cuGraphAddMemcpyNode)              \
  X(cuGraphKernelNodeSetAttribute)     \
  X(cuGraphInstantiateWithFlags)       \
  X(cuGraphDestroy)                    \
  X(cuGraphExecDestroy)                \
  X(cuGraphLaunch)                     \
  X(cuGraphExecKernelNodeSetParams)

// `HVM_DRIVER_CALL(driver, cuInit, 0)` gives a status whose message names the function.
#define HVM_DRIVER_CALL(driver, function, ...) \
  (driver).Check((driver).function(__VA_ARGS__), #function)

namespace hvm::vm::cuda {

class Driver {
 public:
  // Loads and initialises `library`, which then stays loaded. Tests name a fake.
  static absl::StatusOr<Driver> Load(const std::string& library);

  // As in 12030 for CUDA 12.3.
  int version() const { return version_; }

  // A capture that something outside the VM interrupted gives kAborted.
  absl::Status Check(CUresult result, const char* function) const {
    return result == CUDA_SUCCESS ? absl::OkStatus() : Failure(result, function);
  }

  // The node that was last captured from `stream`.
  absl::StatusOr<CUgraphNode> LastCapturedNode(CUstream stream) const;
  // Lets kernel `to` start once kernel `from` has said that it may. Needs a driver for CUDA 12.3.
  absl::Status AddProgrammaticEdge(CUgraph graph, CUgraphNode from, CUgraphNode to) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared.
#define HVM_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
  HVM_DRIVER_FUNCTIONS(HVM_DECLARE_FUNCTION)
#undef HVM_DECLARE_FUNCTION
  // cuEventElapsedTime, whose second version drivers before 12.8 lack.
  CUresult (*elapsed_time)(float* milliseconds, CUevent start, CUevent end) = nullptr;

 private:
  absl::Status Failure(CUresult result, const char* function) const;

  int version_ = 0;
  // cuStreamGetCaptureInfo_v3, which also reports edge data, and _v2 for drivers before 12.3.
  CUresult (*capture_info_v3_)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                               const CUgraphNode**, const void**, size_t*) = nullptr;
  CUresult (*capture_info_v2_)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                               const CUgraphNode**, size_t*) = nullptr;
  // cuGraphAddDependencies_v2, which takes edge data.
  CUresult (*add_edges_)(CUgraph, const CUgraphNode*, const CUgraphNode*, const void*,
                         size_t) = nullptr;
};

// "12.3" for 12030.
std::string VersionString(int version);

}  // namespace hvm::vm::cuda
