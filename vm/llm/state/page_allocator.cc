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

void PageAllocator::Publish(Page page, std::shared_ptr<Prefix> prefix, size_t place) {
  if (const Page older = prefix->PageAt(place); older != kNoPage) {
    if (entries_[older].references > 0) return;
    Withdraw(older);
  }
  if (place >= prefix->pages.size()) prefix->pages.resize(place + 1, kNoPage);
  prefix->pages[place] = page;
  entries_[page].prefix = std::move(prefix);
  entries_[page].place = place;
}

void PageAllocator::Withdraw(Page page) {
  Entry& entry = entries_[page];
  entry.prefix->pages[entry.place] = kNoPage;
  entry.prefix.reset();
  if (entry.references > 0) return;
  idle_.erase(entry.idle);
  blank_.push_back(page);
}

void PageAllocator::Demote(Page page) {
  const Entry& entry = entries_[page];
  if (entry.references == 0) idle_.splice(idle_.begin(), idle_, entry.idle);
}

}  // namespace hvm::vm::llm
