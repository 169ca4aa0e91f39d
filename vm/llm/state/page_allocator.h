// Keeps account of the pages that all pools draw on. It never touches their memory: the device
// works in order, so a page can be handed on as soon as its last use is queued.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "vm/llm/state/prefix.h"

namespace hvm::vm::llm {

class PageAllocator {
 public:
  explicit PageAllocator(int32_t pages) : capacity_(pages) {}

  int32_t capacity() const { return capacity_; }
  // The pages that no sequence holds, whether or not they keep a prefix.
  int32_t available() const { return capacity_ - held_; }

  // A page with one reference. One must be available. If none is blank, the published page that has
  // gone unused for longest is withdrawn.
  Page Allocate();
  // Takes a reference to a published page.
  void Share(Page page);
  void Release(Page page);

  // Makes `page`, which is held and will not be written again, the prefix's page at this place,
  // unless a sequence holds one that is there. An idle one gives way, since it would go sooner.
  void Publish(Page page, std::shared_ptr<Prefix> prefix, size_t place);
  // Undoes that. Whoever holds the page keeps it.
  void Withdraw(Page page);
  // Makes a published page the next to be withdrawn, if it is idle.
  void Demote(Page page);

 private:
  struct Entry {
    int32_t references = 0;
    std::shared_ptr<Prefix> prefix;  // Null unless it is published.
    size_t place = 0;
    std::list<Page>::iterator idle;  // In `idle_`, if it is published and has no references.
  };

  int32_t capacity_;
  int32_t held_ = 0;
  std::vector<Entry> entries_;  // Of the pages that have ever been used.
  std::vector<Page> blank_;
  std::list<Page> idle_;  // The least recently used first.
};

}  // namespace hvm::vm::llm
