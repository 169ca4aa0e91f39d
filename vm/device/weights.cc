#include "vm/device/weights.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <span>

#include "schema/base/status.h"
#include "vm/device/cpu/host_limits.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

// One thread cannot read and hash as fast as memory or a GPU's link takes the bytes.
constexpr int64_t kMaxReaders = 8;
constexpr int64_t kBytesPerReader = 64 << 20;
constexpr int64_t kStagingBytes = 4 << 20;  // For each reader.
constexpr int64_t kHugePageBytes = 2 << 20;

struct Placement {
  schema::SegmentId segment;
  int64_t offset;
  int64_t bytes;
};

// Any number of threads may read at once. Each takes the next segment that no other has.
class WeightReader {
 public:
  WeightReader(const schema::Container& container, const Device& device,
               std::span<const Placement> placements, std::byte* base)
      : container_(container), device_(device), placements_(placements), base_(base) {}

  absl::Status ReadInPlace() {
    for (size_t i = next_++; i < placements_.size(); i = next_++) {
      const auto [segment, offset, bytes] = placements_[i];
      HVM_RETURN_IF_ERROR(container_.ReadStored(segment, std::span(base_ + offset, bytes)));
    }
    return absl::OkStatus();
  }

  absl::Status Upload() {
    HVM_ASSIGN_OR_RETURN(const Memory staging, device_.AllocatePinned(kStagingBytes));
    HVM_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device_.NewQueue({}));
    for (size_t i = next_++; i < placements_.size(); i = next_++) {
      std::byte* to = base_ + placements_[i].offset;
      const auto send = [&](std::span<const std::byte> piece) {
        HVM_RETURN_IF_ERROR(queue->Copy({to, piece.data(), std::ssize(piece)}));
        to += piece.size();
        return queue->Synchronize();
      };
      HVM_RETURN_IF_ERROR(
          container_.Stream(placements_[i].segment, std::span(staging.get(), kStagingBytes), send));
    }
    return absl::OkStatus();
  }

 private:
  const schema::Container& container_;
  const Device& device_;
  std::span<const Placement> placements_;
  std::byte* base_;
  std::atomic<size_t> next_ = 0;
};

absl::StatusOr<Memory> AllocateWeights(const Device& device, int64_t bytes) {
  if (!device.is_host()) return device.Allocate(bytes);
  // The system would promise the memory, and then kill the process for using it.
  if (const int64_t limit = cpu::HostMemoryBytes() + cpu::SwapBytes(); bytes > limit) {
    return OutOfMemory("its weights take ", bytes, " bytes, but this process may have ", limit,
                       " of memory; compile it with --quantize, or give it more");
  }
  HVM_ASSIGN_OR_RETURN(Memory memory, device.Allocate(bytes));
  // Huge pages spare most of the page faults now, and of the TLB misses in every run.
  const auto start = reinterpret_cast<int64_t>(memory.get());
  if (const int64_t skipped = AlignUp(start, kHugePageBytes) - start;
      bytes >= skipped + kHugePageBytes) {
    madvise(memory.get() + skipped, bytes - skipped, MADV_HUGEPAGE);
  }
  return memory;
}

}  // namespace

absl::StatusOr<LoadedWeights> LoadWeights(const schema::Container& container,
                                          const Device& device) {
  std::map<schema::SegmentId, int64_t> offsets;
  std::vector<Placement> placements;
  int64_t total = 0;
  for (const schema::Weight& weight : device.program().weights) {
    if (!offsets.try_emplace(weight.data, total).second) continue;
    const auto bytes = static_cast<int64_t>(container.segments()[weight.data].bytes);
    placements.push_back({weight.data, total, bytes});
    // A kernel that clamps an index into an empty weight reads its first address.
    total += AlignUp(std::max<int64_t>(bytes, 1), schema::kWeightAlignment);
  }
  LoadedWeights loaded;
  HVM_ASSIGN_OR_RETURN(loaded.memory, AllocateWeights(device, total));
  for (const schema::Weight& weight : device.program().weights) {
    loaded.addresses.push_back(
        reinterpret_cast<int64_t>(loaded.memory.get() + offsets[weight.data]));
  }

  WeightReader reader(container, device, placements, loaded.memory.get());
  const auto read = [&] { return device.is_host() ? reader.ReadInPlace() : reader.Upload(); };
  const int64_t readers =
      std::min({total / kBytesPerReader, int64_t{cpu::AvailableCores()}, kMaxReaders});
  std::vector<std::future<absl::Status>> others;
  for (int64_t i = 1; i < readers; ++i) others.push_back(std::async(read));
  absl::Status status = read();
  for (std::future<absl::Status>& other : others) status.Update(other.get());
  HVM_RETURN_IF_ERROR(status);
  return loaded;
}

}  // namespace hvm::vm
