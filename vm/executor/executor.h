// Runs a model on one queue. A new shape is interpreted and launched directly; when it recurs its
// region is captured; from then on a run is a look-up and a graph launch.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "vm/cancellation.h"
#include "vm/device/device.h"
#include "vm/executor/bindings.h"
#include "vm/executor/region_cache.h"
#include "vm/executor/watcher.h"
#include "vm/interpreter/interpreter.h"
#include "vm/loader/model.h"
#include "vm/tensor.h"

namespace hvm::vm {

struct ExecutorOptions {
  QueueOptions queue;
  bool graphs = true;
  int64_t max_run_bytes = 0;
  std::optional<uint64_t> seed;
};

// For one thread at a time. hvm.h gives the contracts.
class Executor {
 public:
  // Runs the model's entry. Refuses one with state, since a caller's inputs are never written.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(std::shared_ptr<const Model> model,
                                                          const ExecutorOptions& options);
  // Runs any entry function, in order with the rest of `queue`'s work. State must be dense, aligned
  // device memory.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(std::shared_ptr<const Model> model,
                                                          const std::string& function,
                                                          std::shared_ptr<Queue> queue, bool graphs,
                                                          int64_t max_run_bytes = 0,
                                                          uint64_t seed = 0);
  ~Executor();

  const schema::Signature& signature() const { return function_.signature; }

  const Cancellation& cancellation() const { return cancellation_; }
  void set_cancellation(Cancellation cancellation) { cancellation_ = std::move(cancellation); }

  // The tensors have no data.
  absl::StatusOr<std::vector<OwnedTensor>> OutputShapes(std::span<const TensorView> inputs);
  absl::StatusOr<int64_t> NeededBytes(std::span<const TensorView> inputs);
  int64_t held_bytes() const {
    return resources_.arena->usable_bytes() + resources_.staging->usable_bytes();
  }
  absl::Status WarmUp(std::span<const TensorView> inputs, MemoryKind memory);
  absl::Status Trim();

  // Enqueue, then Wait.
  absl::Status Run(std::span<const TensorView> inputs, const Destination& destination);
  // After a failure, nothing of this run is still going, and Wait still reports the earlier runs.
  absl::Status Enqueue(std::span<const TensorView> inputs, const Destination& destination);
  absl::Status Wait();
  absl::StatusOr<bool> IsIdle() { return resources_.queue->IsIdle(); }
  // Reports and clears the status word. An error may be that of a run that is still going.
  absl::Status TakeKernelError();

 private:
  struct Resources {
    std::shared_ptr<Queue> queue;
    std::unique_ptr<Arena> arena;
    std::unique_ptr<Arena> staging;
    std::shared_ptr<int32_t> status;
  };

  Executor(std::shared_ptr<const Model> model, const schema::Function& function,
           Resources resources, bool graphs, int64_t max_run_bytes);

  // What a run's shapes alone decide: all that comes before its first read of the device.
  struct Forecast {
    std::vector<std::optional<OwnedTensor>> outputs;  // With no data.
    int64_t arena_bytes = 0;
    int64_t output_bytes = 0;
    bool is_complete = false;
  };

  absl::StatusOr<Forecast> Foresee(std::span<const TensorView> inputs);
  absl::StatusOr<Pause> Resume(RegionNotes* notes = nullptr);
  // Gives the interpreter what it paused for, once the region before has been submitted.
  absl::Status Answer(const Pause& pause);
  absl::Status TakeStatusWord();
  absl::Status FreeMemory();
  absl::Status SubmitRegions();
  absl::Status SubmitToWatcher(Watcher& watcher);
  // Finds memory for all that the region uses.
  absl::Status Place(const Region& region);
  absl::Status Submit(CachedRegion& cached);
  absl::Status KeepToBudget(const Region& region);
  absl::Status CheckBudget(int64_t arena_bytes, int64_t output_bytes) const;
  absl::StatusOr<int64_t> Read(const Pause& pause);

  std::shared_ptr<const Model> model_;
  const schema::Function& function_;
  Resources resources_;
  bool graphs_;
  Bindings bindings_;
  Interpreter interpreter_;
  RegionCache cache_;
  Cancellation cancellation_;
  bool run_has_begun_ = false;  // Whether the current call has given the queue any work.
  bool has_unreported_runs_ = false;
  absl::Status unreported_error_;  // Found while a later run failed.
  int64_t max_run_bytes_;
  int64_t output_bytes_ = 0;  // Of the current run, so far.
  // Of any run since memory was last freed.
  int64_t most_arena_bytes_ = 0;
  int64_t most_output_bytes_ = 0;
};

}  // namespace hvm::vm
