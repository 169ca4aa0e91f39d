// Bounds the requests that a model has accepted and not yet answered.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "tools/server/errors.h"

namespace hvm::server {

// A place in a model's queue, which is given back when the last copy is destroyed.
using Ticket = std::shared_ptr<void>;

// A request takes one place, however many choices it has, so wide requests cannot shut out others.
// Its further choices come from a pool of twice the limit, and it may take only half of what is
// free there, so the widest are refused first.
class Admission {
 public:
  Admission(std::string model, int limit) : model_(std::move(model)), limit_(limit) {}

  Ticket Admit(int64_t choices) {
    if (choices > limit_) {
      throw Refusal(Status::kBadRequest,
                    absl::StrCat("the request asks for ", choices, " answers, but the queue holds ",
                                 limit_, " (--max-queue); ask for fewer"));
    }
    Take(choices - 1);
    return {this, [further = choices - 1](Admission* self) {
              const std::scoped_lock lock(self->mutex_);
              --self->requests_;
              self->further_choices_ -= further;
            }};
  }

  int64_t limit() const { return limit_; }
  int64_t requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

 private:
  void Take(int64_t further) {
    const std::scoped_lock lock(mutex_);
    if (requests_ == limit_) {
      throw Busy("the queue of '", model_, "' is full: it holds ", limit_,
                 " requests (--max-queue)");
    }
    if (const int64_t room = (2 * limit_ - further_choices_) / 2; further > room) {
      throw Busy("the queue of '", model_, "' has room for a request of ", room + 1,
                 " choices, not of ", further + 1, " (--max-queue)");
    }
    ++requests_;
    further_choices_ += further;
  }

  const std::string model_;
  const int64_t limit_;
  mutable std::mutex mutex_;
  int64_t requests_ = 0;
  int64_t further_choices_ = 0;
};

}  // namespace hvm::server
