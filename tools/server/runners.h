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
  // Comes before the run, unless the outputs' shapes depend on the data. It may throw, to refuse.
  std::function<void(const Tensors&)> on_shapes;
  std::function<void(const Tensors&)> on_outputs;

  std::function<void(const std::exception&)> on_error;
  std::function<bool()> is_wanted;
};

// A job in the queue. Its passages run a slice at a time, the longest first.
struct QueuedJob {
  explicit QueuedJob(Job given);

  // The indices of the passages that run next.
  std::span<const size_t> NextSlice() const;

  Job job;
  std::vector<size_t> order;
  size_t done = 0;  // Of `order`.
  size_t slice_limit;
  // A row for each passage, in the job's own order.
  std::vector<float> values;
  std::vector<int32_t> lengths;
  bool is_answered = false;
};

class Runners {
 public:
  // `options.max_run_bytes` is the budget of all of them together.
  Runners(const Model& model, int count, ExecutorOptions options);

  // Jobs with passages that wait together run as one batch. A large one goes to the back of the
  // queue after each slice, so that it holds up no other for long.
  void Push(Job job) { queue_.Push(QueuedJob(std::move(job))); }
  // Stops each run of which no job is wanted any more.
  void CancelUnwanted();

  int64_t waiting() const { return static_cast<int64_t>(queue_.size()); }
  int64_t batches() const { return batches_; }
  int64_t requests() const { return requests_; }

 private:
  struct Runner {
    Executor executor;
    std::optional<Encoder> encoder;
    // Of the run that is under way. `mutex_` guards them.
    std::span<const QueuedJob> batch;
    const Canceller* canceller = nullptr;
  };

  static std::vector<Runner> NewRunners(const Model& model, int count, ExecutorOptions options);
  void TakeTurn(int thread, std::vector<QueuedJob>& batch);
  void Run(Runner& runner, std::span<QueuedJob> batch);
  void RunWhileWanted(Runner& runner, std::span<QueuedJob> batch);

  std::mutex mutex_;
  std::vector<Runner> runners_;
  std::atomic<int64_t> batches_ = 0;
  std::atomic<int64_t> requests_ = 0;
  WorkQueue<QueuedJob> queue_;
};

}  // namespace hvm::server
