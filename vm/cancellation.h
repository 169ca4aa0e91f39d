// How one thread stops the work of another.
#pragma once

#include <atomic>
#include <memory>

#include "absl/status/status.h"

namespace hvm::vm {

// Copies share one flag, which is never cleared. So a request that comes before the work starts
// still stops it, and one that comes late cannot reach work that heeds another flag. A default
// Cancellation has no flag, and is never requested.
class Cancellation {
 public:
  static Cancellation New() {
    Cancellation made;
    made.flag_ = std::make_shared<std::atomic<bool>>(false);
    return made;
  }

  bool is_possible() const { return flag_ != nullptr; }
  bool is_requested() const { return is_possible() && flag_->load(std::memory_order_relaxed); }
  // It must be possible.
  void Request() const { flag_->store(true, std::memory_order_relaxed); }

  absl::Status Check() const {
    return is_requested() ? absl::CancelledError("the run was cancelled") : absl::OkStatus();
  }

 private:
  std::shared_ptr<std::atomic<bool>> flag_;
};

}  // namespace hvm::vm
