// What the VM needs from a CPU or a GPU. Whatever a Device makes must be destroyed before it,
// except Memory, which may outlive it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/base/status.h"
#include "schema/program.h"
#include "vm/cancellation.h"
#include "vm/region.h"
#include "vm/tensor.h"

namespace hvm::vm {

inline constexpr int64_t kArenaAlignment = 256;
// Kernels use a tensor in place only if it is aligned to this.
inline constexpr int64_t kKernelAlignment = 16;

// Device memory that grows in place, so that addresses within it stay valid.
class Arena {
 public:
  virtual ~Arena() = default;

  virtual std::byte* base() const = 0;
  // Makes at least the first `bytes` usable. On failure, what was usable stays so.
  virtual absl::Status Grow(int64_t bytes) = 0;
  virtual int64_t usable_bytes() const = 0;
  // Gives back all its memory, which nothing may be using, and keeps its addresses.
  virtual absl::Status Empty() = 0;
};

// Whether an arena may take more than it is asked for, so as to grow less often.
enum class Growth : bool { kExact, kGenerous };

// A region in a form that is cheaper to run again, on the queue that captured it.
class Graph {
 public:
  virtual ~Graph() = default;

  // Only the bases from kFirstCallerSlot on may differ from those at capture.
  virtual absl::Status Launch(Bases bases) = 0;
};

// `count` runs of `bytes` bytes. If there are several, each pitch is from `bytes` to kMaxPitch.
struct RowCopy {
  static constexpr int64_t kMaxPitch = INT32_MAX;

  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  int64_t bytes = 0;
  int64_t count = 1;
  int64_t to_pitch = 0;
  int64_t from_pitch = 0;
};

// A point in a queue's work that the host can wait for while later work goes on.
class Event {
 public:
  virtual ~Event() = default;

  // Moves the point to the end of what the queue has been given so far.
  virtual absl::Status Record() = 0;
  virtual absl::Status Wait() = 0;
};

// Times a queue's work by the device's own clock.
class Stopwatch {
 public:
  virtual ~Stopwatch() = default;

  // Marks the end of what the queue has been given so far.
  virtual absl::Status Mark() = 0;
  // Waits for the last mark, gives the seconds from each mark to the next, and forgets the marks.
  virtual absl::StatusOr<std::vector<double>> TakeLaps() = 0;
};

// Does work in the order given, perhaps after the call returns. For one thread at a time.
class Queue {
 public:
  virtual ~Queue() = default;

  absl::Status Run(const Region& region, Bases bases) { return RunUnless({}, region, bases); }
  // Fails, and starts no more of the region, once `cancellation` is requested.
  virtual absl::Status RunUnless(const Cancellation& cancellation, const Region& region,
                                 Bases bases) = 0;
  // Runs nothing. Gives null if this region is better run directly, for now.
  virtual absl::StatusOr<std::unique_ptr<Graph>> Capture(const Region& region, Bases bases) = 0;
  // Either end may be in host or in device memory. Both must last until the copy has been awaited.
  virtual absl::Status Copy(const RowCopy& copy) = 0;

  virtual absl::StatusOr<std::unique_ptr<Event>> NewEvent() = 0;
  virtual absl::StatusOr<std::unique_ptr<Stopwatch>> NewStopwatch() = 0;
  virtual absl::Status Synchronize() = 0;
  virtual absl::StatusOr<bool> IsIdle() = 0;
};

// As in hvm_executor_options.
struct QueueOptions {
  void* stream = nullptr;
  int threads = 0;
};

// A processor with one program's kernels and weights loaded. Any number of threads may use it.
class Device {
 public:
  virtual ~Device() = default;

  virtual const schema::Program& program() const = 0;
  // "cpu" or "cuda:N".
  virtual const std::string& name() const = 0;
  // Whether kernels can use host memory in place.
  virtual bool is_host() const = 0;
  // Of a GPU, and otherwise 0.
  virtual int multiprocessors() const { return 0; }
  // The address of each of the program's weights.
  virtual std::span<const int64_t> weights() const = 0;
  // False for a pointer that would make a kernel fault, as far as the device can tell.
  virtual absl::StatusOr<bool> CanAddress(const std::byte* pointer) const = 0;

  // Aligned to kArenaAlignment, and never null.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) const = 0;
  // Host memory that a queue copies without blocking, and that kernels reach at the same address.
  virtual absl::StatusOr<Memory> AllocatePinned(int64_t bytes) const = 0;
  virtual absl::StatusOr<int64_t> FreeBytes() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Arena>> NewArena(Growth growth) const = 0;
  virtual absl::StatusOr<std::unique_ptr<Queue>> NewQueue(const QueueOptions& options) const = 0;

  // The word of a new StatusBlock.
  absl::StatusOr<std::shared_ptr<int32_t>> NewStatusWord(uint64_t seed = 0) const {
    HVM_ASSIGN_OR_RETURN(const Memory memory, AllocatePinned(sizeof(StatusBlock)));
    return std::shared_ptr<int32_t>(memory, &(new (memory.get()) StatusBlock{.seed = seed})->error);
  }
};

}  // namespace hvm::vm
