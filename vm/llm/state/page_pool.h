// Keeps account of the KV cache's pages, and of the prefixes that they hold. It never touches their
// memory: the device works in order, so a page can be handed on as soon as its last use is queued.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace hvm::vm::llm {

using Page = int32_t;

// Stands for a whole number of pages' tokens from the start of a sequence. No number is used twice,
// so equal prefixes mean equal tokens, with no reliance on a hash.
using Prefix = uint64_t;
inline constexpr Prefix kEmptyPrefix = 0;

class PagePool {
 public:
  struct Match {
    Page page;
    Prefix prefix;  // With the page's tokens.
  };

  explicit PagePool(int32_t pages) : capacity_(pages) {}

  int32_t capacity() const { return capacity_; }
  // The pages that no sequence holds, whether or not they keep a prefix.
  int32_t available() const { return capacity_ - held_; }

  // A page with one reference. One must be available. If none is blank, the prefix that has gone
  // unused for longest is forgotten.
  Page Allocate();
  void Release(Page page);

  // Records that `page`, which is held and will not be written again, has `tokens` after `before`.
  Prefix Publish(Page page, Prefix before, std::span<const int32_t> tokens);
  // Takes a reference to such a page, if there is one.
  std::optional<Match> Share(Prefix before, std::span<const int32_t> tokens);

 private:
  struct Entry {
    int32_t references = 0;
    std::string key;                 // In `published_`, or empty.
    std::list<Page>::iterator idle;  // In `idle_`, if it has a key and no references.
  };

  int32_t capacity_;
  int32_t held_ = 0;
  std::vector<Entry> entries_;  // Of the pages that have ever been used.
  std::vector<Page> blank_;
  std::list<Page> idle_;  // The least recently used first.
  std::unordered_map<std::string, Match> published_;
  Prefix last_prefix_ = kEmptyPrefix;
};

}  // namespace hvm::vm::llm
