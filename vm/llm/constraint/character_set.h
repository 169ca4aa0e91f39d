// Sets of Unicode characters, and how GBNF spells them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hvm::vm::llm {

class CharacterSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  // Both ends are included.

  CharacterSet() = default;
  CharacterSet(std::initializer_list<Range> ranges) : CharacterSet(std::vector(ranges)) {}
  explicit CharacterSet(std::vector<Range> ranges);
  // The characters of a text.
  static CharacterSet Of(std::string_view characters);

  int64_t size() const;
  bool Has(char32_t code) const;
  CharacterSet operator~() const;
  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet operator-(const CharacterSet& other) const { return ~(~*this | other); }

  const std::vector<Range>& ranges() const { return ranges_; }

  // Any one of them. It is not empty.
  std::string ToRegex() const;
  // XGrammar counts the repeats of only a negated class. It has not every character.
  std::string ToNegatedGbnf() const;

 private:
  std::vector<Range> ranges_;  // In order, and apart.
};

std::string GbnfLiteral(std::string_view text);

}  // namespace hvm::vm::llm
