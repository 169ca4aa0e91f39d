// A GPU's primary context, which the VM shares with the host program and so never resets.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "vm/device/cuda/driver.h"
#include "vm/device/cuda/gpu.h"
#include "vm/process.h"

namespace hvm::vm::cuda {

class Context {
 public:
  static absl::StatusOr<std::shared_ptr<const Context>> Retain(const Gpu& gpu) {
    CUcontext handle = nullptr;
    absl::Status status =
        HVM_DRIVER_CALL(gpu.driver, cuDevicePrimaryCtxRetain, &handle, gpu.handle);
    if (!status.ok()) return status;
    return std::shared_ptr<const Context>(new Context(gpu, handle));
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() {
    if (home_.is_current()) driver().cuDevicePrimaryCtxRelease(gpu_.handle);
  }

  const HomeProcess& home() const { return home_; }
  CUcontext handle() const { return handle_; }
  const Gpu& gpu() const { return gpu_; }
  const Driver& driver() const { return gpu_.driver; }

  // Calls `body`, which returns a Status or a StatusOr, with this context current. The thread then
  // has its earlier context and capture mode again.
  template <typename Body>
  auto Enter(const Body& body) const -> decltype(body()) {
    absl::Status status = HVM_DRIVER_CALL(driver(), cuCtxPushCurrent, handle_);
    if (!status.ok()) return status;
    Exit exit = {driver()};
    // In a thread's default mode, to allocate or to wait would fail while the host program captures
    // a graph on any thread, and would ruin that capture too.
    driver().cuThreadExchangeStreamCaptureMode(&exit.mode);
    return body();
  }

 private:
  struct Exit {
    const Driver& driver;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

    ~Exit() {
      driver.cuThreadExchangeStreamCaptureMode(&mode);
      CUcontext popped = nullptr;
      driver.cuCtxPopCurrent(&popped);
    }
  };

  Context(const Gpu& gpu, CUcontext handle) : gpu_(gpu), handle_(handle) {}

  Gpu gpu_;
  CUcontext handle_;
  HomeProcess home_;
};

// Owns a driver handle that the member kDestroy of Driver frees. The context must outlive it.
template <typename Handle, auto kDestroy>
class Owned {
 public:
  explicit Owned(const Context& context) : context_(&context) {}
  Owned(Owned&& other) noexcept
      : context_(other.context_), handle_(std::exchange(other.handle_, {})) {}
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (handle_ == Handle{} || !context_->home().is_current()) return;
    const auto destroy = [&] {
      (context_->driver().*kDestroy)(handle_);
      return absl::OkStatus();
    };
    context_->Enter(destroy).IgnoreError();
  }

  Handle get() const { return handle_; }
  // For the function that creates the handle to write to.
  Handle* out() { return &handle_; }

 private:
  const Context* context_;
  Handle handle_ = {};
};

using OwnedModule = Owned<CUmodule, &Driver::cuModuleUnload>;
using OwnedStream = Owned<CUstream, &Driver::cuStreamDestroy>;
using OwnedEvent = Owned<CUevent, &Driver::cuEventDestroy>;
using OwnedGraph = Owned<CUgraph, &Driver::cuGraphDestroy>;
using OwnedGraphExec = Owned<CUgraphExec, &Driver::cuGraphExecDestroy>;
using OwnedDeviceMemory = Owned<CUdeviceptr, &Driver::cuMemFree>;
using OwnedPinnedMemory = Owned<void*, &Driver::cuMemFreeHost>;

inline CUdeviceptr Address(const std::byte* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace hvm::vm::cuda
