#include "vm/llm/state/page_allocator.h"

#include <utility>

namespace hvm::vm::llm {

Page PageAllocator::Allocate() {
  if (blank_.empty() && std::ssize(entries_) < capacity_) {
    blank_.push_back(static_cast<Page>(entries_.size()));
    entries_.emplace_back();
  }
  if (blank_.empty()) Withdraw(idle_.front());
  const Page page = blank_.back();
  blank_.pop_back();
  entries_[page].references = 1;
  ++held_;
  return page;
}

void PageAllocator::Share(Page page) {
  Entry& entry = entries_[page];
  if (entry.references++ > 0) return;
  idle_.erase(entry.idle);
  ++held_;
}

void PageAllocator::Release(Page page) {
  Entry& entry = entries_[page];
  if (--entry.references > 0) return;
  --held_;
  if (entry.prefix == nullptr) {
    blank_.push_back(page);
  } else {
    entry.idle = idle_.insert(idle_.end(), page);
  }
}

void PageAllocator::Publish(Page page, std::shared_ptr<Prefix> prefix, size_t pool) {
  prefix->pages[pool] = page;
  entries_[page].prefix = std::move(prefix);
  entries_[page].pool = pool;
}

void PageAllocator::Withdraw(Page page) {
  Entry& entry = entries_[page];
  entry.prefix->pages[entry.pool] = kNoPage;
  entry.prefix.reset();
  if (entry.references > 0) return;
  idle_.erase(entry.idle);
  blank_.push_back(page);
}

}  // namespace hvm::vm::llm
