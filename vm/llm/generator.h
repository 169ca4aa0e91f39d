// Takes requests from any thread, and runs steps for them on a thread of its own.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "vm/llm/constraint/constrainer.h"
#include "vm/llm/generation.h"
#include "vm/llm/language.h"
#include "vm/llm/request.h"
#include "vm/llm/scheduler/scheduler.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

class Generator {
 public:
  // A step waits this long for a mask, from when it was asked for, and then goes on without its
  // row.
  static constexpr std::chrono::microseconds kMaskPatience{10'000};

  Generator(Language language, std::unique_ptr<Runner> runner, bool reuses_prefixes,
            std::chrono::microseconds mask_patience = kMaskPatience);
  // Cancels what is unfinished.
  ~Generator();

  const Language& language() const { return language_; }
  absl::StatusOr<std::shared_ptr<Generation>> Submit(const Request& given);
  // The most tokens in a prompt and its answer, which the cache may limit.
  int32_t context_length() const { return scheduler_.capacity(); }
  Stats stats() const;
  // The failure that stopped the generator, if one has.
  absl::Status health() const;

 private:
  void Serve();
  absl::Status RunSteps();
  absl::Status Launch(Step step);
  void AddMasks(Step& step);
  void AddBiases(Step& step) const;
  absl::Status CompleteOldestStep();
  void Deliver(const Row& row, std::span<Token> tokens);
  absl::Status Recover(const absl::Status& failure);
  void CloseAll(const absl::Status& failure);

  const Language language_;
  const std::unique_ptr<Runner> runner_;
  Constrainer constrainer_;
  const absl::Status out_of_memory_ =
      absl::ResourceExhaustedError("the generator has stopped: out of host memory");
  std::deque<Step> queued_;  // The steps that the runner has.

  mutable std::mutex mutex_;  // Guards the scheduler and what follows it.
  Scheduler scheduler_;
  std::vector<std::weak_ptr<Generation>> generations_;  // At least all that are open.
  bool stopping_ = false;
  absl::Status health_;
  std::condition_variable wake_;

  std::thread thread_;
};

}  // namespace hvm::vm::llm
