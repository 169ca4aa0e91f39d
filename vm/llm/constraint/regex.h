// Regular expressions as GBNF. Given one as it is, XGrammar would ignore anchors and lookaheads,
// and let a pattern put a bare quote or line feed into a JSON string.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hvm::vm::llm {

// In characters, or in repeats. Both ends are included.
struct Count {
  static constexpr int64_t kUnbounded = INT32_MAX;

  int64_t min = 0;
  int64_t max = kUnbounded;

  bool operator==(const Count&) const = default;
};

// What the matched text stands in.
enum class Enclosure : uint8_t {
  kNone,
  kQuotes,  // A JSON string, which has escapes.
  kTags,    // An argument of a call in XML's style or Gemma's, which ends at a closing tag.
  kLines,   // Likewise, with a line feed before that tag, as in Qwen's style.
};

struct RegexOptions {
  Enclosure enclosure = Enclosure::kNone;
  bool searches = false;  // As in JSON Schema: any text may stand where there is no anchor.
  Count length;
};

// The alternatives of a GBNF rule.
using Gbnf = std::vector<std::string>;

// XGrammar counts quickly only the repeats of a negated class, which cannot spell an escape. So
// such a class names each escape that it has by excluding a surrogate: this one plus the escape's
// letter. The engine adds those escapes once the grammar is compiled.
inline constexpr char32_t kEscapeMarks = 0xDC00;

// It gives only texts that `regex` matches, in ECMAScript and in Python alike. An error is a phrase
// about the expression, such as "has a lookahead". It adds about the automaton's size to `states`.
absl::StatusOr<Gbnf> RegexToGbnf(std::string_view regex, const RegexOptions& options,
                                 int64_t& states);

// A regular expression for every text but these.
std::string RegexOfOthers(const std::vector<std::string_view>& texts);

}  // namespace hvm::vm::llm
