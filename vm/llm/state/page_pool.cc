#include "vm/llm/state/page_pool.h"

#include <utility>

namespace hvm::vm::llm {
namespace {

std::string Key(Prefix before, std::span<const int32_t> tokens) {
  std::string key(reinterpret_cast<const char*>(&before), sizeof(before));
  return key.append(reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes());
}

}  // namespace

Page PagePool::Allocate() {
  Page page = static_cast<Page>(entries_.size());
  if (!blank_.empty()) {
    page = blank_.back();
    blank_.pop_back();
  } else if (page < capacity_) {
    entries_.emplace_back();
  } else {
    page = idle_.front();
    idle_.pop_front();
    published_.erase(std::exchange(entries_[page].key, {}));
  }
  entries_[page].references = 1;
  ++held_;
  return page;
}

void PagePool::Release(Page page) {
  Entry& entry = entries_[page];
  if (--entry.references > 0) return;
  --held_;
  if (entry.key.empty()) {
    blank_.push_back(page);
  } else {
    entry.idle = idle_.insert(idle_.end(), page);
  }
}

Prefix PagePool::Publish(Page page, Prefix before, std::span<const int32_t> tokens) {
  const auto [found, is_new] =
      published_.try_emplace(Key(before, tokens), Match{page, ++last_prefix_});
  if (is_new) entries_[page].key = found->first;
  return found->second.prefix;
}

std::optional<PagePool::Match> PagePool::Share(Prefix before, std::span<const int32_t> tokens) {
  const auto found = published_.find(Key(before, tokens));
  if (found == published_.end()) return std::nullopt;
  Entry& entry = entries_[found->second.page];
  if (entry.references++ == 0) {
    idle_.erase(entry.idle);
    ++held_;
  }
  return found->second;
}

}  // namespace hvm::vm::llm
