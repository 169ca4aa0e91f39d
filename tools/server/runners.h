// The threads that run an encoder or a model of tensors, all on one copy of its weights.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/work_queue.h"

namespace hvm::server {

// An encoder's answer for one passage.
struct Encoded {
  std::span<const float> values;
  int32_t tokens;
};

// Has either `passages` and `on_encoded`, or `inputs` and `on_outputs`. One callback is called, on
// a runner's thread, unless the job is no longer wanted. What it throws goes to `on_error`.
struct Job {
  std::vector<Passage> passages;
  std::function<void(std::span<const Encoded>)> on_encoded;

  std::vector<Tensor> inputs;
  std::function<void(const Tensors&)> on_outputs;

  std::function<void(const std::exception&)> on_error;
  std::function<bool()> is_wanted;
};

class Runners {
 public:
  // `options.max_run_bytes` is the budget of all of them together.
  Runners(const Model& model, int count, ExecutorOptions options);

  // Jobs with passages that wait together run as one batch.
  void Push(Job job) { queue_->Push(std::move(job)); }
  // Stops each run of which no job is wanted any more.
  void CancelUnwanted();

  int64_t waiting() const { return static_cast<int64_t>(queue_->size()); }
  int64_t batches() const { return batches_; }
  int64_t requests() const { return requests_; }

 private:
  struct Runner {
    Executor executor;
    std::optional<Encoder> encoder;
    // Of the run that is under way. `mutex_` guards them.
    std::span<const Job> batch;
    const Canceller* canceller = nullptr;
  };

  void Run(Runner& runner, std::span<Job> batch);
  void RunWhileWanted(Runner& runner, std::span<Job> batch);

  std::mutex mutex_;
  std::vector<Runner> runners_;
  std::atomic<int64_t> batches_ = 0;
  std::atomic<int64_t> requests_ = 0;
  std::optional<WorkQueue<Job>> queue_;
};

}  // namespace hvm::server
