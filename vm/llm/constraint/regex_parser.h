// Reads the regular expressions that ECMAScript and Python share.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/llm/constraint/character_set.h"
#include "vm/llm/constraint/regex.h"

namespace hvm::vm::llm {

// A character of a set, or else a group, with its repeats. An anchor is an empty group.
struct RegexTerm {
  using Sequence = std::vector<RegexTerm>;

  std::optional<CharacterSet> characters;
  std::vector<Sequence> alternatives;
  Count repeats = {1, 1};
  bool holds_start = false;  // ^
  bool holds_end = false;    // $
};

// The characters in one repeat of a term, and in all the repeats of some.
Count WidthOfOne(const RegexTerm& term);
Count WidthOf(const RegexTerm::Sequence& terms);

// The alternatives. An anchor is accepted only where no character can stand beyond it. Where the
// two languages differ on a class such as \d or \S, it has the characters that they agree on.
absl::StatusOr<std::vector<RegexTerm::Sequence>> ParseRegex(std::string_view regex);

}  // namespace hvm::vm::llm
