#include "vm/llm/state/state_cache.h"

#include <algorithm>

namespace hvm::vm::llm {

StateCache::StateCache(const schema::LanguageModel& model, int32_t pages, int32_t chunk)
    : pools_(NewPools(model)),
      recurrent_(model),
      page_size_(model.page_size),
      chunk_(chunk),
      root_(std::make_shared<Prefix>()),
      allocator_(pages) {
  for (int32_t most = model.context_length; capacity_ < most;) {
    const int32_t middle = most - (most - capacity_) / 2;
    if (MostPages(pools_, middle, chunk) + recurrent_.MostPages() <= pages) {
      capacity_ = middle;
    } else {
      most = middle - 1;
    }
  }
}

int32_t StateCache::Reach(int32_t length) const {
  int32_t first_block = length / page_size_;
  for (const auto& pool : pools_) {
    first_block = std::min(first_block, pool->Uses(length - 1, length).begin);
  }
  return length - first_block * page_size_;
}

State StateCache::Share(std::string_view scope, TokenSpan tokens) {
  const std::vector<std::shared_ptr<Prefix>> path = Path(scope, tokens);
  const int32_t blocks = UsableBlocks(path);
  State state = NewPrivate();
  state.length = blocks * page_size_;
  state.sealed_blocks = blocks;
  state.prefix = blocks > 0 ? path[blocks - 1] : root_->FindOrAdd(scope);
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    PageTable& table = state.tables[pool];
    table.first_block = pools_[pool]->Uses(state.length, state.length).begin;
    for (int32_t block = table.first_block; block < blocks; ++block) {
      allocator_.Share(table.pages.emplace_back(path[block]->pages[pool]));
    }
  }
  state.recurrent = recurrent_.Share(*state.prefix, blocks, static_cast<int32_t>(path.size()),
                                     static_cast<int32_t>(tokens.size()), allocator_);
  return state;
}

bool StateCache::SealsNext(const State& state, TokenSpan own, TokenSpan other) const {
  const int32_t block = state.sealed_blocks;
  return state.prefix != nullptr &&
         block < std::min(std::ssize(own), std::ssize(other)) / page_size_ &&
         EdgeOf(own, block) == EdgeOf(other, block);
}

int64_t StateCache::PagesToReach(const State& state, int32_t length) const {
  int64_t pages = recurrent_.Lacks(state.recurrent);
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    const PageTable& table = state.tables[pool];
    const int32_t most = std::min(pools_[pool]->Uses(state.length, length).end - table.first_block,
                                  pools_[pool]->MostBlocks(length, chunk_));
    pages += std::max<int64_t>(most - std::ssize(table.pages), 0);
  }
  return pages;
}

bool StateCache::Reserve(State& state, int32_t length) {
  const auto lacks = [&](size_t pool) {
    return pools_[pool]->Uses(state.length, length).end - state.tables[pool].end_block();
  };
  int64_t pages = recurrent_.Lacks(state.recurrent);
  for (size_t pool = 0; pool < pools_.size(); ++pool) pages += lacks(pool);
  if (pages > free_pages()) return false;
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    while (lacks(pool) > 0) state.tables[pool].pages.push_back(allocator_.Allocate());
  }
  recurrent_.Reserve(state.recurrent, allocator_);
  return true;
}

Slots StateCache::PlanSlots(State& state, int32_t length) {
  if (state.prefix != nullptr) {
    recurrent_.PlanSnapshots(state.recurrent, state.length, length, allocator_);
  }
  return RecurrentPool::SlotsOf(state.recurrent, state.length);
}

void StateCache::Settle(State& state, TokenSpan tokens) {
  const int64_t full_blocks = std::min<int64_t>(state.length, std::ssize(tokens)) / page_size_;
  for (int32_t& block = state.sealed_blocks; block < full_blocks; ++block) {
    if (state.prefix == nullptr) continue;
    state.prefix = state.prefix->FindOrAdd(EdgeOf(tokens, block));
    for (size_t pool = 0; pool < pools_.size(); ++pool) {
      allocator_.Publish(state.tables[pool].PageOf(block), state.prefix, pool);
    }
    recurrent_.Publish(state.recurrent, state.prefix, (block + 1) * page_size_, allocator_);
  }
  RecurrentPool::LeaveOrigin(state.recurrent, allocator_);
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    PageTable& table = state.tables[pool];
    const int32_t first_kept =
        std::min(pools_[pool]->Uses(state.length, state.length).begin, state.sealed_blocks);
    const auto unused = std::span(table.pages).first(first_kept - table.first_block);
    for (const Page page : unused) allocator_.Release(page);
    table.pages.erase(table.pages.begin(), table.pages.begin() + std::ssize(unused));
    table.first_block = first_kept;
  }
}

bool StateCache::Rewind(State& state) const {
  const int32_t last = state.length - 1;
  if (!state.recurrent.own.empty()) return false;
  if (state.prefix != nullptr && last < state.sealed_blocks * page_size_) return false;
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    if (pools_[pool]->Uses(last, state.length).begin < state.tables[pool].first_block) return false;
  }
  state.length = last;
  state.sealed_blocks = std::min(state.sealed_blocks, last / page_size_);
  return true;
}

// The last pages go first, so that a prefix is forgotten from its end.
void StateCache::Free(State& state, TokenSpan tokens) {
  Settle(state, tokens);
  RecurrentPool::Free(state.recurrent, allocator_);
  for (bool holds_any = true; holds_any;) {
    holds_any = false;
    for (PageTable& table : state.tables) {
      if (table.pages.empty()) continue;
      allocator_.Release(table.pages.back());
      table.pages.pop_back();
      holds_any = true;
    }
  }
  state = {};
}

void StateCache::Forget(std::string_view scope, TokenSpan tokens) {
  for (const std::shared_ptr<Prefix>& prefix : Path(scope, tokens)) {
    for (const Page page : prefix->pages) {
      if (page != kNoPage) allocator_.Withdraw(page);
    }
  }
}

std::string_view StateCache::EdgeOf(TokenSpan tokens, int32_t block) const {
  const TokenSpan own = tokens.subspan(static_cast<size_t>(block) * page_size_, page_size_);
  return {reinterpret_cast<const char*>(own.data()), own.size_bytes()};
}

std::vector<std::shared_ptr<Prefix>> StateCache::Path(std::string_view scope,
                                                      TokenSpan tokens) const {
  std::vector<std::shared_ptr<Prefix>> path;
  Prefix* prefix = root_->Find(scope);
  for (int32_t block = 0; prefix != nullptr && block < std::ssize(tokens) / page_size_; ++block) {
    prefix = prefix->Find(EdgeOf(tokens, block));
    if (prefix != nullptr) path.push_back(prefix->shared_from_this());
  }
  return path;
}

// The most blocks after which every pool still has all the pages that it would use.
int32_t StateCache::UsableBlocks(const std::vector<std::shared_ptr<Prefix>>& path) const {
  std::vector<int32_t> last_missing(pools_.size(), -1);
  int32_t usable = 0;
  for (int32_t block = 0; block < std::ssize(path); ++block) {
    const int32_t length = (block + 1) * page_size_;
    bool is_whole = recurrent_.CanResume(*path[block]);
    for (size_t pool = 0; pool < pools_.size(); ++pool) {
      if (path[block]->PageAt(pool) == kNoPage) last_missing[pool] = block;
      is_whole = is_whole && last_missing[pool] < pools_[pool]->Uses(length, length).begin;
    }
    if (is_whole) usable = block + 1;
  }
  return usable;
}

}  // namespace hvm::vm::llm
