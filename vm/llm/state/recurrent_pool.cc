#include "vm/llm/state/recurrent_pool.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "schema/step.h"

namespace hvm::vm::llm {
namespace {

constexpr int32_t kIntervalBlocks = 8;
// The last snapshot may have seen tokens that the next turn lacks, such as a stop string.
constexpr size_t kLatestKept = 2;
constexpr int64_t kMostLandmarks = 2;

void ReleaseSlot(Slot& slot, PageAllocator& allocator) {
  for (const Page page : std::exchange(slot, {})) allocator.Release(page);
}

}  // namespace

RecurrentPool::RecurrentPool(const schema::LanguageModel& model)
    : slot_pages_(model.pools.back().slot_pages),
      page_size_(model.page_size),
      first_place_(model.pools.size() - 1) {}

// Its own slot, and the one that it starts from.
int64_t RecurrentPool::MostPages() const { return int64_t{2} * slot_pages_; }

int64_t RecurrentPool::MostUsefulPages() const {
  return MostPages() + (kMostLandmarks + int64_t{kLatestKept} + 1) * slot_pages_;
}

bool RecurrentPool::CanResume(const Prefix& prefix) const {
  return std::ssize(SnapshotAfter(prefix)) == slot_pages_;
}

RecurrentState RecurrentPool::Share(const Prefix& prefix, int32_t blocks, int32_t known_blocks,
                                    int32_t length, PageAllocator& allocator) const {
  if (slot_pages_ == 0) return {};
  RecurrentState state = {.shared = SnapshotAfter(prefix)};
  for (const Page page : state.shared) allocator.Share(page);
  const int32_t near_end = length / page_size_ - 1;
  if (known_blocks > blocks + kIntervalBlocks && known_blocks < near_end) {
    state.landmarks.push_back(known_blocks * page_size_);
  }
  state.landmarks.push_back(near_end * page_size_);
  return state;
}

void RecurrentPool::Reserve(RecurrentState& state, PageAllocator& allocator) const {
  if (state.own.empty()) state.own = NewSlot(allocator);
}

void RecurrentPool::PlanSnapshots(RecurrentState& state, int32_t begin, int32_t end,
                                  PageAllocator& allocator) const {
  if (slot_pages_ == 0) return;
  int taken = 0;
  const auto take = [&](int32_t length) {
    if (length <= begin || length > end || allocator.available() < slot_pages_) return;
    state.unpublished.push_back({length, NewSlot(allocator)});
    ++taken;
  };
  static_assert(kMostLandmarks <= schema::decoder::kMaxSnapshots);
  std::ranges::for_each(state.landmarks, take);
  const int32_t interval = kIntervalBlocks * page_size_;
  const int32_t periodic = end / interval * interval;
  const bool is_covered = taken > 0 && state.unpublished.back().length >= periodic;
  if (!is_covered && taken < schema::decoder::kMaxSnapshots) take(periodic);
}

Slots RecurrentPool::SlotsOf(const RecurrentState& state, int32_t begin) {
  const bool is_first = begin == 0 || !state.shared.empty();
  Slots slots = {is_first ? state.shared : state.own, state.own};
  std::ranges::copy_if(state.unpublished, std::back_inserter(slots.snapshots),
                       [&](const Snapshot& snapshot) { return snapshot.length > begin; });
  return slots;
}

void RecurrentPool::Publish(RecurrentState& state, const std::shared_ptr<Prefix>& prefix,
                            int32_t length, PageAllocator& allocator) const {
  if (state.unpublished.empty() || state.unpublished.front().length != length) return;
  Slot& pages = state.unpublished.front().pages;
  for (size_t i = 0; i < pages.size(); ++i) allocator.Publish(pages[i], prefix, first_place_ + i);
  ReleaseSlot(pages, allocator);
  state.unpublished.erase(state.unpublished.begin());

  if (std::ranges::count(state.landmarks, length) > 0) return;
  state.latest.push_back(prefix);
  if (state.latest.size() <= kLatestKept) return;
  for (const Page page : SnapshotAfter(*state.latest.front())) allocator.Demote(page);
  state.latest.erase(state.latest.begin());
}

void RecurrentPool::LeaveOrigin(RecurrentState& state, PageAllocator& allocator) {
  ReleaseSlot(state.shared, allocator);
}

void RecurrentPool::Free(RecurrentState& state, PageAllocator& allocator) {
  ReleaseSlot(state.own, allocator);
  for (Snapshot& snapshot : state.unpublished) ReleaseSlot(snapshot.pages, allocator);
}

Slot RecurrentPool::NewSlot(PageAllocator& allocator) const {
  Slot slot(slot_pages_);
  std::ranges::generate(slot, [&] { return allocator.Allocate(); });
  return slot;
}

Slot RecurrentPool::SnapshotAfter(const Prefix& prefix) const {
  Slot slot;
  for (int32_t i = 0; i < slot_pages_; ++i) {
    const Page page = prefix.PageAt(first_place_ + i);
    if (page != kNoPage) slot.push_back(page);
  }
  return slot;
}

}  // namespace hvm::vm::llm
