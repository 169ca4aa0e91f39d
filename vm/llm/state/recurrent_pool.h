// The pool of layers whose state has a fixed size, such as a delta net's or Mamba's. A sequence has
// one slot, which each step updates in place, so a prefix can be resumed only where a snapshot of
// that slot was taken. A slot is as large as thousands of tokens' keys and values. So snapshots are
// taken only where another prompt is likely to go its own way:
//
//  - just before a prompt's end, since a chat's next turn may spell its last few tokens otherwise;
//  - where a prompt leaves one that the cache knows, as after a system prompt;
//  - at intervals after that. Of those, all but the latest two are the first to be evicted.
//
// A model that has no such layers has a pool with slots of no pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "schema/language_model.h"
#include "vm/llm/state/page_allocator.h"
#include "vm/llm/state/prefix.h"

namespace hvm::vm::llm {

using Slot = std::vector<Page>;  // Empty if there is none.

struct Snapshot {
  int32_t length = 0;  // The tokens that it has seen, which fill whole blocks.
  Slot pages;
};

// What one step reads and writes for a sequence, as in schema::decoder::Slot.
struct Slots {
  Slot origin;
  Slot destination;
  std::vector<Snapshot> snapshots;
};

// What one sequence holds.
struct RecurrentState {
  Slot own;
  Slot shared;                        // The snapshot that its first step starts from.
  std::vector<int32_t> landmarks;     // The lengths at which it wants snapshots that last.
  std::vector<Snapshot> unpublished;  // The shortest first.
  std::vector<std::shared_ptr<Prefix>> latest;  // Where it took others, the oldest first.
};

class RecurrentPool {
 public:
  explicit RecurrentPool(const schema::LanguageModel& model);

  // The most that a sequence needs at once, and what it takes to keep all its snapshots too.
  int64_t MostPages() const;
  int64_t MostUsefulPages() const;

  bool CanResume(const Prefix& prefix) const;
  // The state after `prefix`, which is `blocks` long, for a prompt of `length` tokens whose first
  // `known_blocks` the cache has seen before.
  RecurrentState Share(const Prefix& prefix, int32_t blocks, int32_t known_blocks, int32_t length,
                       PageAllocator& allocator) const;

  // The pages that Reserve takes.
  int64_t Lacks(const RecurrentState& state) const { return slot_pages_ - std::ssize(state.own); }
  void Reserve(RecurrentState& state, PageAllocator& allocator) const;
  // For a step from the length `begin` to `end`, as far as there are pages.
  void PlanSnapshots(RecurrentState& state, int32_t begin, int32_t end,
                     PageAllocator& allocator) const;
  static Slots SlotsOf(const RecurrentState& state, int32_t begin);

  // Hands over the snapshot after `prefix`, which is `length` tokens, if there is one.
  void Publish(RecurrentState& state, const std::shared_ptr<Prefix>& prefix, int32_t length,
               PageAllocator& allocator) const;
  // Once a step is queued, the next starts from the sequence's own slot.
  static void LeaveOrigin(RecurrentState& state, PageAllocator& allocator);
  static void Free(RecurrentState& state, PageAllocator& allocator);

 private:
  Slot NewSlot(PageAllocator& allocator) const;
  // Those of its snapshot's pages that are still published.
  Slot SnapshotAfter(const Prefix& prefix) const;

  int32_t slot_pages_;
  int32_t page_size_;
  size_t first_place_;  // Of a snapshot, in Prefix::pages.
};

}  // namespace hvm::vm::llm
