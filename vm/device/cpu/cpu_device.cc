#include "vm/device/cpu/cpu_device.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "schema/cpu_features.h"
#include "schema/verifier.h"
#include "vm/device/cpu/host_arena.h"
#include "vm/device/cpu/host_limits.h"
#include "vm/device/cpu/shared_object.h"
#include "vm/device/cpu/thread_pool.h"
#include "vm/device/transfer.h"
#include "vm/device/weights.h"
#include "vm/errors.h"

namespace hvm::vm::cpu {
namespace {

using KernelEntry = void (*)(const int64_t* args, int64_t x, int64_t y, int64_t z, void* scratch);

// The CPU's queue has done its work by the time that it returns.
class PastEvent final : public Event {
 public:
  absl::Status Record() override { return absl::OkStatus(); }
  absl::Status Wait() override { return absl::OkStatus(); }
};

class HostStopwatch final : public Stopwatch {
 public:
  absl::Status Mark() override {
    marks_.push_back(std::chrono::steady_clock::now());
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<double>> TakeLaps() override {
    std::vector<double> laps;
    for (size_t i = 1; i < marks_.size(); ++i) {
      laps.push_back(std::chrono::duration<double>(marks_[i] - marks_[i - 1]).count());
    }
    marks_.clear();
    return laps;
  }

 private:
  std::vector<std::chrono::steady_clock::time_point> marks_;
};

class CpuQueue final : public Queue {
 public:
  // `scratch` has `scratch_bytes` for each thread.
  CpuQueue(std::span<const KernelEntry> kernels, int threads, Memory scratch, int64_t scratch_bytes)
      : kernels_(kernels),
        scratch_(std::move(scratch)),
        scratch_bytes_(scratch_bytes),
        pool_(threads) {}

  absl::Status RunUnless(const Cancellation& cancellation, const Region& region,
                         Bases bases) override {
    for (const Command& command : region.commands) {
      values_.clear();
      for (const Argument& argument : region.ArgumentsOf(command)) {
        values_.push_back(argument.Resolve(bases));
      }
      if (command.is_copy()) {
        CopyOnHost({reinterpret_cast<std::byte*>(values_[0]),
                    reinterpret_cast<std::byte*>(values_[1]), values_[2]});
      } else {
        Launch(kernels_[command.kernel], command.grid, cancellation);
      }
      HVM_RETURN_IF_ERROR(cancellation.Check());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Graph>> Capture(const Region&, Bases) override { return nullptr; }

  absl::Status Copy(const RowCopy& copy) override {
    CopyOnHost(copy);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    return std::make_unique<PastEvent>();
  }
  absl::StatusOr<std::unique_ptr<Stopwatch>> NewStopwatch() override {
    return std::make_unique<HostStopwatch>();
  }
  absl::Status Synchronize() override { return absl::OkStatus(); }
  absl::StatusOr<bool> IsIdle() override { return true; }

 private:
  void Launch(KernelEntry kernel, const std::array<int64_t, 3>& grid,
              const Cancellation& cancellation) {
    pool_.ParallelFor(grid[0] * grid[1] * grid[2], [&](int64_t begin, int64_t end, int thread) {
      std::byte* scratch = scratch_.get() + thread * scratch_bytes_;
      for (int64_t point = begin; point < end && !cancellation.is_requested(); ++point) {
        const int64_t row = point / grid[0];
        kernel(values_.data(), point % grid[0], row % grid[1], row / grid[1], scratch);
      }
    });
  }

  std::span<const KernelEntry> kernels_;
  std::vector<int64_t> values_;
  Memory scratch_;
  int64_t scratch_bytes_;
  ThreadPool pool_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const schema::Program& program) : program_(program) {}

  absl::Status Load(const schema::Container& container) {
    for (const schema::Kernel& kernel : program_.kernels) {
      std::unique_ptr<SharedObject>& object = objects_[kernel.binary];
      if (object == nullptr) {
        HVM_ASSIGN_OR_RETURN(const std::string image, container.Read(kernel.binary));
        HVM_ASSIGN_OR_RETURN(object, SharedObject::Load(image));
      }
      kernels_.push_back(reinterpret_cast<KernelEntry>(object->Find(kernel.name)));
      if (kernels_.back() == nullptr) {
        return absl::DataLossError(absl::StrCat(container.path(), " lacks the code of kernel '",
                                                kernel.name, "'; compile it again"));
      }
      scratch_bytes_ = std::max(scratch_bytes_, AlignUp(kernel.shared_bytes, kArenaAlignment));
    }
    HVM_ASSIGN_OR_RETURN(weights_, LoadWeights(container, *this));
    return absl::OkStatus();
  }

  const schema::Program& program() const override { return program_; }
  const std::string& name() const override { return name_; }
  bool is_host() const override { return true; }
  std::span<const int64_t> weights() const override { return weights_.addresses; }
  absl::StatusOr<bool> CanAddress(const std::byte*) const override { return true; }

  absl::StatusOr<Memory> Allocate(int64_t bytes) const override { return AllocateOnHost(bytes); }

  absl::StatusOr<Memory> AllocatePinned(int64_t bytes) const override { return Allocate(bytes); }

  // Half of all memory: the system's own count leaves out the file cache, which it would give up.
  absl::StatusOr<int64_t> FreeBytes() const override {
    return std::min(HostMemoryBytes() / 2, AllocatableBytes());
  }

  absl::StatusOr<std::unique_ptr<Arena>> NewArena(Growth) const override {
    return ReserveHostArena();
  }

  absl::StatusOr<std::unique_ptr<Queue>> NewQueue(const QueueOptions& options) const override {
    const int threads = options.threads == 0 ? AvailableCores() : options.threads;
    HVM_ASSIGN_OR_RETURN(Memory scratch, AllocateOnHost(threads * scratch_bytes_));
    return std::make_unique<CpuQueue>(kernels_, threads, std::move(scratch), scratch_bytes_);
  }

 private:
  const schema::Program& program_;
  std::string name_ = "cpu";
  std::map<schema::SegmentId, std::unique_ptr<SharedObject>> objects_;
  std::vector<KernelEntry> kernels_;
  LoadedWeights weights_;
  int64_t scratch_bytes_ = 0;
};

absl::Status CheckSupport(const schema::Program& program) {
  if (const absl::Status known = schema::CheckFeaturesAreKnown(program); !known.ok()) {
    return Unsupported(known.message());
  }
  const std::vector<std::string> present = schema::HostCpuFeatures();
  std::vector<std::string> missing;
  for (const std::string& feature : program.features) {
    if (schema::IsVmFeature(feature)) continue;
    if (std::ranges::find(present, feature) == present.end()) missing.push_back(feature);
  }
  if (missing.empty()) return absl::OkStatus();
  return Unsupported("its cpu program needs ", absl::StrJoin(missing, ", "),
                     ", which this machine lacks; compile the model on this machine");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> Load(const schema::Container& container) {
  absl::Status support = Unsupported("it has no cpu program; compile the model with --target cpu");
  for (const schema::Program& program : container.manifest().programs) {
    if (program.target != "cpu") continue;
    support = CheckSupport(program);
    if (!support.ok()) continue;
    auto device = std::make_unique<CpuDevice>(program);
    HVM_RETURN_IF_ERROR(device->Load(container));
    return device;
  }
  return support;
}

}  // namespace hvm::vm::cpu
