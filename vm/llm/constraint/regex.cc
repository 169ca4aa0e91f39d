#include "vm/llm/constraint/regex.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/llm/constraint/regex_parser.h"
#include "vm/text/unicode.h"
#include "vm/text/value.h"

namespace hvm::vm::llm {
namespace {

using Terms = RegexTerm::Sequence;

// Any text that does not close an argument.
constexpr const char* kTextInTags =
    R"(TagDispatch(loop_after_dispatch=false, excludes=("</parameter>", "</arg_value>", "<|\"|>")))";

std::string GbnfRepeats(const Count& repeats) {
  if (repeats == Count{1, 1}) return "";
  if (repeats == Count{}) return "*";
  if (repeats.max == Count::kUnbounded) return absl::StrCat("{", repeats.min, ",}");
  return absl::StrCat("{", repeats.min, ",", repeats.max, "}");
}

// A repeat with an upper bound is quick only if it is of a bare class, so that one has no escapes.
std::string InQuotes(const CharacterSet& set, const Count& repeats) {
  const CharacterSet bare = set - CharacterSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
  std::vector<std::string> spellings;
  if (bare.size() > 0) spellings.push_back(bare.ToGbnf());
  const bool is_counted = repeats.max > 1 && repeats.max < Count::kUnbounded;
  if (bare.size() == 0 || !is_counted) {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    std::string letters;
    for (size_t i = 0; i < kEscaped.size(); ++i) {
      if (set.Has(kEscaped[i])) letters += "\"\\bfnrt"[i];
    }
    if (!letters.empty()) spellings.push_back(R"("\\" )" + CharacterSet::Of(letters).ToGbnf());
  }
  const bool has_only_rare_controls = spellings.empty();
  for (char32_t code = 0; has_only_rare_controls && code < ' '; ++code) {
    if (set.Has(code)) spellings.push_back(GbnfLiteral("\\u" + text::Hex(code, 4)));
  }
  if (spellings.size() == 1 && bare.size() > 0) return spellings[0] + GbnfRepeats(repeats);
  return absl::StrCat("(", absl::StrJoin(spellings, " | "), ")", GbnfRepeats(repeats));
}

// A class that has most characters must not swallow the closing tag.
std::string InTags(const CharacterSet& set, const Count& repeats) {
  if (set.size() < 0x80) return set.ToGbnf() + GbnfRepeats(repeats);
  if ((~set).size() > 0 || repeats.max < Count::kUnbounded) {
    return (set - CharacterSet::Of("<")).ToGbnf() + GbnfRepeats(repeats);
  }
  if (repeats.min == 0) return kTextInTags;
  return absl::StrCat(R"(([^<] | "<" [^</|]))", GbnfRepeats({repeats.min, repeats.min}), " ",
                      kTextInTags);
}

std::string Spell(const std::vector<Terms>& alternatives, Enclosure enclosure);

std::string Spell(const RegexTerm& term, Enclosure enclosure) {
  if (WidthOfOne(term).max == 0 || term.repeats.max == 0) return R"("")";
  if (!term.characters) return Spell(term.alternatives, enclosure) + GbnfRepeats(term.repeats);
  if (enclosure == Enclosure::kQuotes) return InQuotes(*term.characters, term.repeats);
  if (enclosure == Enclosure::kTags) return InTags(*term.characters, term.repeats);
  return term.characters->ToGbnf() + GbnfRepeats(term.repeats);
}

std::string Spell(const std::vector<Terms>& alternatives, Enclosure enclosure) {
  std::vector<std::string> spellings;
  for (const Terms& terms : alternatives) {
    std::string& spelling = spellings.emplace_back(R"("")");
    for (const RegexTerm& term : terms) absl::StrAppend(&spelling, " ", Spell(term, enclosure));
  }
  return absl::StrCat("(", absl::StrJoin(spellings, " | "), ")");
}

// Text before an unanchored pattern would leave no way to bound the length.
void AddFreeText(Terms& terms, bool has_max) {
  const RegexTerm free_text = {.characters = ~CharacterSet(), .repeats = {}};
  const bool is_free_before = std::ranges::none_of(terms, &RegexTerm::holds_start);
  const bool is_free_after = std::ranges::none_of(terms, &RegexTerm::holds_end);
  if (has_max && WidthOf(terms).max == Count::kUnbounded) return;
  if (is_free_before && !(has_max && is_free_after)) terms.insert(terms.begin(), free_text);
  if (is_free_after) terms.push_back(free_text);
}

// The term that can be longest gets the length that the others leave. False if that is not enough.
bool Fit(Terms& terms, const Count& length) {
  const auto fits = [&] {
    const Count width = WidthOf(terms);
    return width.min >= length.min && width.max <= length.max;
  };
  if (fits() || terms.empty()) return fits();
  RegexTerm& longest = *std::ranges::max_element(terms, {}, [](const RegexTerm& t) {
    return WidthOfOne(t).max * (t.repeats.max - t.repeats.min);
  });
  const Count one = WidthOfOne(longest);
  Count repeats = std::exchange(longest.repeats, {0, 0});
  const Count others = WidthOf(terms);
  if (one.min == 0 || others.max > length.max) return false;
  repeats.min = std::max(repeats.min, (length.min - others.min + one.min - 1) / one.min);
  if (length.max < Count::kUnbounded) {
    repeats.max = std::min(repeats.max, (length.max - others.max) / one.max);
  }
  longest.repeats = repeats;
  return repeats.min <= repeats.max && fits();
}

std::string RegexLiteral(std::u32string_view characters) {
  std::string regex;
  for (const char32_t code : characters) absl::StrAppendFormat(&regex, "\\u{%x}", uint32_t{code});
  return regex;
}

}  // namespace

absl::StatusOr<std::string> RegexToGbnf(std::string_view regex, const RegexOptions& options) {
  HVM_ASSIGN_OR_RETURN(std::vector<Terms> alternatives, ParseRegex(regex));
  std::vector<Terms> fitted;
  for (Terms& terms : alternatives) {
    if (options.searches) AddFreeText(terms, options.length.max < Count::kUnbounded);
    if (Fit(terms, options.length)) fitted.push_back(std::move(terms));
  }
  if (fitted.empty()) return Invalid("cannot be kept within `minLength` and `maxLength`");
  return Spell(fitted, options.enclosure);
}

// Another text is a prefix of one of these, or leaves them all after some prefix.
std::string RegexOfOthers(const std::vector<std::string_view>& texts) {
  std::map<std::u32string, std::u32string> next_after;
  std::set<std::u32string> whole;
  for (const std::string_view each : texts) {
    std::u32string prefix;
    for (const std::string_view character : text::Characters(each)) {
      next_after[prefix] += text::CodePoint(character);
      prefix += text::CodePoint(character);
    }
    next_after.try_emplace(prefix);
    whole.insert(prefix);
  }
  std::string prefixes;
  std::vector<std::string> departures;
  for (const auto& [prefix, next] : next_after) {
    if (!whole.contains(prefix)) absl::StrAppend(&prefixes, RegexLiteral(prefix), "|");
    departures.push_back(RegexLiteral(prefix) +
                         (next.empty() ? R"([\s\S])" : "[^" + RegexLiteral(next) + "]"));
  }
  return absl::StrCat(prefixes, "(?:", absl::StrJoin(departures, "|"), R"()[\s\S]*)");
}

}  // namespace hvm::vm::llm
