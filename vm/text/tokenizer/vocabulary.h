// Tokens by id, by spelling and by prefix.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "vm/text/tokenizer/settings.h"

namespace hvm::text {

// The subword model's own tokens, without the added ones.
class Vocabulary {
 public:
  // From {token: id, ...} or, for Unigram, [[token, score], ...].
  explicit Vocabulary(const Settings& settings) : source_(settings.value()) {
    if (!source_.is(Kind::kList)) settings.Expect(Kind::kDict);
    ids_.reserve(size());
    for (const auto& [token, id] : source_.entries()) Add(token.text(), settings.Index(id));
    for (const Value& entry : source_.items()) {
      const List& pair = entry.items();
      if (pair.size() != 2 || !pair[0].is(Kind::kString) || !pair[1].is_number()) {
        settings.Fail("expected a token and its score, found ", Quoted(Repr(entry)));
        return;
      }
      Add(pair[0].text(), static_cast<int32_t>(tokens_.size()));
    }
    if (tokens_.empty()) settings.Fail("there are no tokens");
  }

  std::optional<int32_t> Find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  // Counts a token each time that it is listed.
  size_t size() const { return source_.entries().size() + source_.items().size(); }
  const absl::flat_hash_map<std::string_view, int32_t>& ids() const { return ids_; }
  // By id; empty where an id has none.
  const std::vector<std::string_view>& tokens() const { return tokens_; }

 private:
  void Add(std::string_view token, int32_t id) {
    ids_[token] = id;
    if (id >= tokens_.size()) tokens_.resize(id + 1);
    tokens_[id] = token;
  }

  Value source_;  // Owns the text.
  absl::flat_hash_map<std::string_view, int32_t> ids_;
  std::vector<std::string_view> tokens_;
};

// Finds the tokens that a text starts with. A sorted list serves as the trie, since the tokens that
// share a prefix are a range of it.
class PrefixIndex {
 public:
  struct Entry {
    std::string_view token;  // Must outlive the index.
    int32_t id;
  };

  PrefixIndex() = default;
  explicit PrefixIndex(std::vector<Entry> entries) : entries_(std::move(entries)) {
    std::erase_if(entries_, [](const Entry& entry) { return entry.token.empty(); });
    std::sort(entries_.begin(), entries_.end(),
              [](const Entry& a, const Entry& b) { return a.token < b.token; });
    for (const Entry& entry : entries_) ++starts_[ByteAt(entry.token, 0) + 1];
    for (size_t byte = 1; byte < starts_.size(); ++byte) starts_[byte] += starts_[byte - 1];
  }

  // Visits the shortest first. `text` is not empty.
  template <typename Visit>
  void ForEachPrefix(std::string_view text, const Visit& visit) const {
    auto first = entries_.begin() + starts_[ByteAt(text, 0)];
    auto last = entries_.begin() + starts_[ByteAt(text, 0) + 1];
    for (size_t length = 1; first != last; ++length) {
      while (first != last && first->token.size() == length) visit(*first++);
      if (length == text.size()) break;
      const int next = ByteAt(text, length);
      first = std::partition_point(first, last,
                                   [&](const Entry& e) { return ByteAt(e.token, length) < next; });
      last = std::partition_point(first, last,
                                  [&](const Entry& e) { return ByteAt(e.token, length) == next; });
    }
  }

  const Entry* LongestPrefix(std::string_view text) const {
    const Entry* longest = nullptr;
    ForEachPrefix(text, [&](const Entry& entry) { longest = &entry; });
    return longest;
  }

 private:
  static int ByteAt(std::string_view text, size_t at) { return static_cast<uint8_t>(text[at]); }

  std::vector<Entry> entries_;
  std::array<uint32_t, 257> starts_{};  // Of the entries with each first byte.
};

}  // namespace hvm::text
