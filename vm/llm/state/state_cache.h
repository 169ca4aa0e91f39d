// Sequences' state in all of a decoder's pools, under one budget of pages. This is all that the
// scheduler knows of state: it can be shared, grown and freed.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "schema/language_model.h"
#include "vm/llm/state/page_allocator.h"
#include "vm/llm/state/pool.h"
#include "vm/llm/state/prefix.h"
#include "vm/llm/state/recurrent_pool.h"

namespace hvm::vm::llm {

using TokenSpan = std::span<const int32_t>;

// A sequence's pages in one pool.
struct PageTable {
  int32_t first_block = 0;
  std::vector<Page> pages;

  int32_t end_block() const { return first_block + static_cast<int32_t>(pages.size()); }
  Page PageOf(int32_t block) const { return pages[block - first_block]; }
};

// What one sequence holds.
struct State {
  int32_t length = 0;              // The positions that are computed, or queued to be.
  std::vector<PageTable> tables;   // By pool.
  int32_t sealed_blocks = 0;       // The first blocks, which are full and make up `prefix`.
  std::shared_ptr<Prefix> prefix;  // Null if it shares with no other.
  RecurrentState recurrent;
};

class StateCache {
 public:
  // No step computes more than `chunk` positions of a sequence.
  StateCache(const schema::LanguageModel& model, int32_t pages, int32_t chunk);

  int32_t pages() const { return allocator_.capacity(); }
  int32_t free_pages() const { return allocator_.available(); }
  int32_t page_size() const { return page_size_; }
  // The length that a sequence can reach with the whole cache to itself.
  int32_t capacity() const { return capacity_; }
  // About how many positions the last token of so long a sequence attends to.
  int32_t Reach(int32_t length) const;

  // The state of as many of `tokens` as sequences of this scope have left in the cache.
  State Share(std::string_view scope, TokenSpan tokens);
  // An empty state that no other sequence will share.
  State NewPrivate() const { return {.tables = std::vector<PageTable>(pools_.size())}; }
  // Whether the next block that `state` seals, from its `own` tokens, has the tokens that `other`
  // has there.
  bool SealsNext(const State& state, TokenSpan own, TokenSpan other) const;

  // The most further pages that `state` holds on its way to `length`.
  int64_t PagesToReach(const State& state, int32_t length) const;
  // Finds the pages for a step that takes it to `length`. False, with none taken, if too few are
  // free.
  bool Reserve(State& state, int32_t length);
  // Once every sequence of that step has reserved: spends free pages on the snapshots that it is
  // worth taking on the way, and gives the slots that the step uses.
  Slots PlanSlots(State& state, int32_t length);
  // Once a step is planned whole: offers the full blocks of `tokens` to other sequences, and frees
  // the pages that no later step uses. Any sooner, one could share a page that the step writes.
  void Settle(State& state, TokenSpan tokens);
  // Has the last position computed again. False if it is shared, needs a page that was freed, or
  // has changed a recurrent state.
  bool Rewind(State& state) const;
  void Free(State& state, TokenSpan tokens);

  // No sequence will find these tokens' state again, though those that hold it keep it.
  void Forget(std::string_view scope, TokenSpan tokens);
  // Likewise for all. No state may be held.
  void Clear() { allocator_ = PageAllocator(pages()); }

 private:
  std::string_view EdgeOf(TokenSpan tokens, int32_t block) const;
  // A prefix for each block of `tokens`, as far as the tree has them.
  std::vector<std::shared_ptr<Prefix>> Path(std::string_view scope, TokenSpan tokens) const;
  int32_t UsableBlocks(const std::vector<std::shared_ptr<Prefix>>& path) const;

  const Pools pools_;
  const RecurrentPool recurrent_;
  const int32_t page_size_;
  const int32_t chunk_;
  int32_t capacity_ = 0;
  const std::shared_ptr<Prefix> root_;
  PageAllocator allocator_;
};

}  // namespace hvm::vm::llm
