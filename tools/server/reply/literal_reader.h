// Rewrites a value as JSON, as it streams.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/server/reply/scanner.h"

namespace hvm::server {

// JSON passes unchanged, numbers and white space too. It also reads what models write in its place:
// Python's literals and keyword arguments, bare keys, a comma before a closing bracket, and line
// feeds in a string. What it has written is always the start of valid JSON, with no escape cut.
class LiteralReader {
 public:
  // `raw_quote`, if any, is a further quote, between two of which nothing is escaped. With
  // `is_arguments`, the value must be an object or keyword arguments.
  explicit LiteralReader(std::string_view raw_quote = "", bool is_arguments = false)
      : raw_quote_(raw_quote), is_arguments_(is_arguments) {}

  // Reads a bracket, a word, or what there is of a string, and adds it to `json`.
  Match Step(Scanner& in, std::string& json);
  // Steps as far as it can. kYes means that the value is whole.
  Match Read(Scanner& in, std::string& json);

  size_t depth() const { return closers_.size(); }
  bool is_done() const { return next_ == Next::kComma && closers_.empty() && quote_.empty(); }

 private:
  enum class Next : uint8_t { kValue, kKey, kColon, kComma };

  bool is_in_object() const;
  Match TakeItem(Scanner& in, std::string& json);
  Match TakeWord(Scanner& in, std::string& json);
  Match TakeString(Scanner& in, std::string& json);
  void Write(std::string_view piece, Next next, std::string& json);

  std::string_view raw_quote_;
  bool is_arguments_;
  Next next_ = Next::kValue;
  std::string closers_;     // Of the open brackets.
  std::string_view quote_;  // Of the open string.
  std::string held_;        // White space and a comma, until it is known what follows them.
};

// As the inside of a JSON string.
std::string Escaped(std::string_view text);

// Closes the brackets that the start of a JSON object leaves open, without its unfinished item.
std::string WholePart(std::string_view start);

}  // namespace hvm::server
