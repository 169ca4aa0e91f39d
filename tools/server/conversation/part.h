// What a model's reply is made of, whatever the protocol.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace hvm::server {

inline constexpr std::string_view kReasoningStart = "<think>";
inline constexpr std::string_view kReasoningEnd = "</think>";
inline constexpr std::string_view kWhiteSpace = " \t\r\n";

// Reasoning and text come in pieces, none of them empty. A call comes whole.
struct Part {
  enum class Kind : uint8_t { kReasoning, kText, kCall };

  Kind kind;
  std::string text;  // For a call, its arguments: a JSON object, as the model wrote it.
  std::string tool;
};

// Where the first of `tags` starts, or else the part of one that ends `text`, or else the end.
inline size_t FindTag(std::string_view text, std::initializer_list<std::string_view> tags) {
  size_t start = text.find('<');
  const auto is_there = [&](std::string_view tag) {
    return tag.starts_with(text.substr(start, tag.size()));
  };
  while (start < text.size() && std::ranges::none_of(tags, is_there)) {
    start = text.find('<', start + 1);
  }
  return std::min(start, text.size());
}

}  // namespace hvm::server
