#include "vm/device/cuda/queue.h"

#include "schema/base/status.h"
#include "vm/device/cuda/graph.h"
#include "vm/device/cuda/stopwatch.h"

namespace hvm::vm::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(const Context& context, CUstream stream)
      : context_(context), driver_(context.driver()), stream_(stream), event_(context) {}

  absl::Status Create() {
    return context_.Enter([&] {
      return HVM_DRIVER_CALL(driver_, cuEventCreate, event_.out(), CU_EVENT_DISABLE_TIMING);
    });
  }

  absl::Status Record() override {
    return context_.Enter(
        [&] { return HVM_DRIVER_CALL(driver_, cuEventRecord, event_.get(), stream_); });
  }

  absl::Status Wait() override {
    return context_.Enter(
        [&] { return HVM_DRIVER_CALL(driver_, cuEventSynchronize, event_.get()); });
  }

 private:
  const Context& context_;
  const Driver& driver_;
  CUstream stream_;
  OwnedEvent event_;
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(const Context& context, std::span<const LoadedKernel> kernels)
      : context_(context),
        driver_(context.driver()),
        launcher_(context, kernels),
        own_stream_(context) {}

  absl::Status Open(CUstream callers_stream) {
    HVM_RETURN_IF_ERROR(context_.Enter([&] {
      return HVM_DRIVER_CALL(driver_, cuStreamCreate, own_stream_.out(), CU_STREAM_NON_BLOCKING);
    }));
    stream_ = callers_stream != nullptr ? callers_stream : own_stream_.get();
    return absl::OkStatus();
  }

  absl::Status RunUnless(const Cancellation& cancellation, const Region& region,
                         Bases bases) override {
    HVM_RETURN_IF_ERROR(launcher_.Prepare(region));
    return context_.Enter([&]() -> absl::Status {
      const Command* previous = nullptr;
      for (const Command& command : region.commands) {
        HVM_RETURN_IF_ERROR(cancellation.Check());
        HVM_RETURN_IF_ERROR(launcher_.Enqueue(region, command, previous, bases, stream_));
        previous = &command;
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::unique_ptr<Graph>> Capture(const Region& region, Bases bases) override {
    auto graph = CaptureGraph(context_, launcher_, region, bases, own_stream_.get(), stream_);
    // Another thread that synchronises the whole device breaks a capture. A later one may succeed.
    if (absl::IsAborted(graph.status())) return nullptr;
    return graph;
  }

  absl::Status Copy(const RowCopy& copy) override {
    return context_.Enter([&] {
      if (copy.count == 1) return CopyEachRow(copy);
      CUDA_MEMCPY2D rows = {};
      rows.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
      rows.srcDevice = Address(copy.from);
      rows.srcPitch = copy.from_pitch;
      rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
      rows.dstDevice = Address(copy.to);
      rows.dstPitch = copy.to_pitch;
      rows.WidthInBytes = copy.bytes;
      rows.Height = copy.count;
      // Within the device, the driver may refuse a pitch that it did not choose itself.
      const CUresult result = driver_.cuMemcpy2DAsync(&rows, stream_);
      return result == CUDA_ERROR_INVALID_VALUE ? CopyEachRow(copy)
                                                : driver_.Check(result, "cuMemcpy2DAsync");
    });
  }

  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    auto event = std::make_unique<CudaEvent>(context_, stream_);
    HVM_RETURN_IF_ERROR(event->Create());
    return event;
  }

  absl::StatusOr<std::unique_ptr<Stopwatch>> NewStopwatch() override {
    return MakeStopwatch(context_, stream_);
  }

  absl::Status Synchronize() override {
    return context_.Enter([&] { return HVM_DRIVER_CALL(driver_, cuStreamSynchronize, stream_); });
  }

  absl::StatusOr<bool> IsIdle() override {
    return context_.Enter([&]() -> absl::StatusOr<bool> {
      const CUresult result = driver_.cuStreamQuery(stream_);
      if (result == CUDA_ERROR_NOT_READY) return false;
      HVM_RETURN_IF_ERROR(driver_.Check(result, "cuStreamQuery"));
      return true;
    });
  }

 private:
  absl::Status CopyEachRow(const RowCopy& copy) {
    for (int64_t row = 0; row < copy.count; ++row) {
      HVM_RETURN_IF_ERROR(
          HVM_DRIVER_CALL(driver_, cuMemcpyAsync, Address(copy.to + row * copy.to_pitch),
                          Address(copy.from + row * copy.from_pitch), copy.bytes, stream_));
    }
    return absl::OkStatus();
  }

  const Context& context_;
  const Driver& driver_;
  Launcher launcher_;
  // Gemms are always captured here: the caller's stream may be the legacy one, or shared.
  OwnedStream own_stream_;
  CUstream stream_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Queue>> OpenQueue(const Context& context,
                                                 std::span<const LoadedKernel> kernels,
                                                 CUstream callers_stream) {
  auto queue = std::make_unique<CudaQueue>(context, kernels);
  HVM_RETURN_IF_ERROR(queue->Open(callers_stream));
  return queue;
}

}  // namespace hvm::vm::cuda
