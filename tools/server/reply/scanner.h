// A cursor over text that is still arriving.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace hvm::server {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

// With kNotYet, only more text can tell.
enum class Match : uint8_t { kNo, kNotYet, kYes };

inline size_t CountWhiteSpace(std::string_view text) {
  return std::min(text.find_first_not_of(kWhiteSpace), text.size());
}

inline Match StartsWith(std::string_view text, std::string_view start) {
  if (text.starts_with(start)) return Match::kYes;
  return start.starts_with(text) ? Match::kNotYet : Match::kNo;
}

// Where `marker` starts, or else the part of it that ends `text`, or else the end.
inline size_t FindMarker(std::string_view text, std::string_view marker) {
  size_t start = text.find(marker.front());
  while (start < text.size() && StartsWith(text.substr(start), marker) == Match::kNo) {
    start = text.find(marker.front(), start + 1);
  }
  return std::min(start, text.size());
}

// It keeps what has been read since the last Forget, so that a reader can go back.
class Scanner {
 public:
  void Append(std::string_view text) { text_ += text; }
  std::string_view rest() const { return std::string_view(text_).substr(position_); }
  size_t position() const { return position_; }
  void MoveTo(size_t position) { position_ = position; }

  std::string_view Skip(size_t size) {
    const std::string_view skipped = rest().substr(0, size);
    position_ += skipped.size();
    return skipped;
  }

  // Returns what has been read.
  std::string Forget() {
    std::string read = text_.substr(0, position_);
    text_.erase(0, position_);
    position_ = 0;
    return read;
  }

  Match Peek(std::string_view text) const { return StartsWith(rest(), text); }

  // Moves past `pattern` if it comes next. Models vary in their white space, so any amount may
  // stand before the pattern, and in place of its own.
  Match Take(std::string_view pattern) {
    std::string_view text = rest();
    for (pattern.remove_prefix(CountWhiteSpace(pattern)); !pattern.empty();) {
      const std::string_view word = pattern.substr(0, pattern.find_first_of(kWhiteSpace));
      text.remove_prefix(CountWhiteSpace(text));
      if (const Match match = StartsWith(text, word); match != Match::kYes) return match;
      text.remove_prefix(word.size());
      pattern.remove_prefix(word.size() + CountWhiteSpace(pattern.substr(word.size())));
    }
    position_ = text_.size() - text.size();
    return Match::kYes;
  }

  // Moves past the next `marker`, if a short text leads to it, and sets `text` to that.
  Match TakeUpTo(std::string_view marker, std::string& text) {
    constexpr size_t kMaxBytes = 256;
    const size_t size = FindMarker(rest(), marker);
    if (size > kMaxBytes) return Match::kNo;
    if (!rest().substr(size).starts_with(marker)) return Match::kNotYet;
    text = Skip(size + marker.size()).substr(0, size);
    return Match::kYes;
  }

 private:
  std::string text_;
  size_t position_ = 0;
};

}  // namespace hvm::server
