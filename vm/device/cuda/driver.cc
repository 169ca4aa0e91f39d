#include "vm/device/cuda/driver.h"

#include <dlfcn.h>

#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "schema/base/status.h"

namespace hvm::vm::cuda {
namespace {

constexpr int kOldestDriver = 12000;

template <typename Function>
bool Resolve(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  return function != nullptr;
}

}  // namespace

absl::StatusOr<Driver> Driver::Load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("the NVIDIA driver is not installed (", dlerror(), ")"));
  }
  Driver driver;
  const char* missing = nullptr;
#define HVM_SYMBOL(name) #name
#define HVM_RESOLVE(name) \
  if (!Resolve(handle, HVM_SYMBOL(name), driver.name)) missing = HVM_SYMBOL(name);
  HVM_DRIVER_FUNCTIONS(HVM_RESOLVE)
#undef HVM_RESOLVE
#undef HVM_SYMBOL
  if (!Resolve(handle, "cuStreamGetCaptureInfo_v3", driver.capture_info_v3_) &&
      !Resolve(handle, "cuStreamGetCaptureInfo_v2", driver.capture_info_v2_)) {
    missing = "cuStreamGetCaptureInfo";
  }
  if (!Resolve(handle, "cuEventElapsedTime_v2", driver.elapsed_time) &&
      !Resolve(handle, "cuEventElapsedTime", driver.elapsed_time)) {
    missing = "cuEventElapsedTime";
  }
  Resolve(handle, "cuGraphAddDependencies_v2", driver.add_edges_);
  if (missing != nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("the NVIDIA driver lacks ", missing, "; one for CUDA ",
                     VersionString(kOldestDriver), " or later is needed"));
  }
  if (const absl::Status status = HVM_DRIVER_CALL(driver, cuInit, 0); !status.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the NVIDIA driver cannot start (", status.message(), ")"));
  }
  HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver, cuDriverGetVersion, &driver.version_));
  return driver;
}

absl::StatusOr<CUgraphNode> Driver::LastCapturedNode(CUstream stream) const {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  const void* edges = nullptr;
  size_t count = 0;
  HVM_RETURN_IF_ERROR(
      Check(capture_info_v3_ != nullptr
                ? capture_info_v3_(stream, &state, nullptr, nullptr, &nodes, &edges, &count)
                : capture_info_v2_(stream, &state, nullptr, nullptr, &nodes, &count),
            "cuStreamGetCaptureInfo"));
  if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return Failure(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "cuStreamGetCaptureInfo");
  }
  if (count != 1) {
    return absl::InternalError(absl::StrCat("a captured launch left ", count, " open graph nodes"));
  }
  return nodes[0];
}

absl::Status Driver::AddProgrammaticEdge(CUgraph graph, CUgraphNode from, CUgraphNode to) const {
  // A CUgraphEdgeData, which headers before 12.3 lack: the programmatic port, the whole of `to`,
  // and the programmatic type.
  constexpr std::array<uint8_t, 8> kEdge = {1, 0, 1};
  return Check(add_edges_ == nullptr ? CUDA_ERROR_NOT_SUPPORTED
                                     : add_edges_(graph, &from, &to, kEdge.data(), 1),
               "cuGraphAddDependencies");
}

absl::Status Driver::Failure(CUresult result, const char* function) const {
  const char* text = nullptr;
  if (cuGetErrorString(result, &text) != CUDA_SUCCESS || text == nullptr) text = "unknown error";
  const std::string message = absl::StrCat(function, " failed with error ", result, ": ", text);
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return absl::ResourceExhaustedError(message);
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
      return absl::AbortedError(message);
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_NOT_SUPPORTED:
      return absl::FailedPreconditionError(message);
    default:
      return absl::InternalError(message);
  }
}

std::string VersionString(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

}  // namespace hvm::vm::cuda
