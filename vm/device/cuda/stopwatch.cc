#include "vm/device/cuda/stopwatch.h"

#include <utility>
#include <vector>

#include "schema/base/status.h"

namespace hvm::vm::cuda {
namespace {

class EventStopwatch final : public Stopwatch {
 public:
  EventStopwatch(const Context& context, CUstream stream)
      : context_(context), driver_(context.driver()), stream_(stream) {}

  absl::Status Mark() override {
    return context_.Enter([&]() -> absl::Status {
      if (marks_ == events_.size()) {
        OwnedEvent event(context_);
        HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuEventCreate, event.out(), CU_EVENT_DEFAULT));
        events_.push_back(std::move(event));
      }
      return HVM_DRIVER_CALL(driver_, cuEventRecord, events_[marks_++].get(), stream_);
    });
  }

  absl::StatusOr<std::vector<double>> TakeLaps() override {
    const size_t marks = std::exchange(marks_, 0);
    return context_.Enter([&]() -> absl::StatusOr<std::vector<double>> {
      std::vector<double> laps;
      if (marks == 0) return laps;
      HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuEventSynchronize, events_[marks - 1].get()));
      for (size_t i = 1; i < marks; ++i) {
        float milliseconds = 0;
        HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, elapsed_time, &milliseconds,
                                            events_[i - 1].get(), events_[i].get()));
        laps.push_back(milliseconds * 1e-3);
      }
      return laps;
    });
  }

 private:
  const Context& context_;
  const Driver& driver_;
  CUstream stream_;
  std::vector<OwnedEvent> events_;  // Kept for reuse. The first `marks_` are recorded.
  size_t marks_ = 0;
};

}  // namespace

std::unique_ptr<Stopwatch> MakeStopwatch(const Context& context, CUstream stream) {
  return std::make_unique<EventStopwatch>(context, stream);
}

}  // namespace hvm::vm::cuda
