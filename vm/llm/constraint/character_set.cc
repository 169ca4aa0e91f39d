#include "vm/llm/constraint/character_set.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

constexpr char32_t kLastCharacter = 0x10FFFF;

std::string GbnfCharacter(char32_t code) {
  if (code < 0x80 && absl::ascii_isalnum(code)) return {static_cast<char>(code)};
  return absl::StrFormat("\\U%08x", static_cast<uint32_t>(code));
}

std::string RegexCharacter(char32_t code) {
  return absl::StrFormat("\\u{%x}", static_cast<uint32_t>(code));
}

std::string SpellRanges(const std::vector<CharacterSet::Range>& ranges,
                        std::string (*spell)(char32_t)) {
  std::string spelling;
  for (const auto& [first, last] : ranges) {
    spelling += first == last ? spell(first) : spell(first) + '-' + spell(last);
  }
  return spelling;
}

}  // namespace

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) {
    if (ranges_.empty() || first > ranges_.back().second + 1) ranges_.emplace_back(first, last);
    ranges_.back().second = std::max(ranges_.back().second, last);
  }
}

CharacterSet CharacterSet::Of(std::string_view characters) {
  std::vector<Range> ranges;
  for (const std::string_view character : text::Characters(characters)) {
    ranges.emplace_back(text::CodePoint(character), text::CodePoint(character));
  }
  return CharacterSet(std::move(ranges));
}

int64_t CharacterSet::size() const {
  int64_t size = 0;
  for (const auto& [first, last] : ranges_) size += last - first + 1;
  return size;
}

bool CharacterSet::Has(char32_t code) const {
  return std::ranges::any_of(
      ranges_, [&](const Range& range) { return code >= range.first && code <= range.second; });
}

CharacterSet CharacterSet::operator~() const {
  CharacterSet others;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) others.ranges_.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCharacter) others.ranges_.emplace_back(next, kLastCharacter);
  return others;
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(both));
}

std::string CharacterSet::ToRegex() const {
  return '[' + SpellRanges(ranges_, RegexCharacter) + ']';
}

std::string CharacterSet::ToNegatedGbnf() const {
  return "[^" + SpellRanges((~*this).ranges_, GbnfCharacter) + ']';
}

std::string GbnfLiteral(std::string_view text) {
  std::string gbnf = "\"";
  for (const std::string_view character : text::Characters(text)) {
    gbnf += GbnfCharacter(text::CodePoint(character));
  }
  return gbnf + '"';
}

}  // namespace hvm::vm::llm
