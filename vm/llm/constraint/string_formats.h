// The values of JSON Schema's `format`.
#pragma once

#include <string>
#include <string_view>

namespace hvm::vm::llm {

// Each expression matches the usual spellings of the format. It is empty if there is none.
struct StringFormat {
  std::string_view name;
  std::string regex;
  std::string bounded_regex;  // For a string with a `maxLength`, if `regex` cannot be held to one.
  bool is_built_in = false;   // Whether XGrammar's own is right, for a string of any length.
};

// Null for a name that JSON Schema does not define, which is only an annotation.
const StringFormat* FindFormat(std::string_view name);
// A format whose strings all match `pattern`, if that is one of zod's that have lookaheads.
const StringFormat* FormatWithin(std::string_view pattern);

}  // namespace hvm::vm::llm
