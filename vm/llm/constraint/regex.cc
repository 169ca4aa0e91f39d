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

// XGrammar unrolls no more repeats than this, and is slow within any that it does not unroll.
constexpr int64_t kXGrammarUnrolls = 128;
constexpr int64_t kMostUnrolled = 1024;
constexpr int64_t kMostPositions = 10'000;
constexpr int64_t kWidePositions = 4;
constexpr int64_t kRangesAPosition = 16;
// More repeats of a narrow class than this are counted, where they can be.
constexpr int64_t kMostUncounted = 16;

bool IsWide(const CharacterSet& set) { return set.size() >= 0x80; }
bool IsTagged(Enclosure enclosure) {
  return enclosure == Enclosure::kTags || enclosure == Enclosure::kLines;
}

// Those that stand for themselves. A wide class must not swallow a closing tag.
CharacterSet Bare(const CharacterSet& set, Enclosure enclosure) {
  if (enclosure == Enclosure::kQuotes)
    return set - CharacterSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
  return IsTagged(enclosure) && IsWide(set) ? set - CharacterSet::Of("<") : set;
}

// Each choice is settled within a run of 128, so few states are alive at once.
std::string Repeated(const std::string& atom, Count repeats) {
  const auto times = [&](int64_t min, int64_t max) {
    return min == 1 && max == 1 ? atom : absl::StrCat(atom, "{", min, ",", max, "}");
  };
  if (repeats.max == Count::kUnbounded) {
    return (repeats.min > 0 ? Repeated(atom, {repeats.min, repeats.min}) : "") + atom + "*";
  }
  constexpr int64_t kRun = kXGrammarUnrolls;
  if (repeats.max <= kRun || repeats.max > kMostUnrolled) return times(repeats.min, repeats.max);
  const std::string longer =
      times(kRun, kRun) +
      Repeated(atom, {std::max<int64_t>(repeats.min - kRun, 0), repeats.max - kRun});
  if (repeats.min >= kRun) return longer;
  return absl::StrCat("(", times(repeats.min, kRun - 1), "|", longer, ")");
}

int64_t Positions(const std::vector<Terms>& alternatives);

// A wide class has states for the bytes of UTF-8.
int64_t Positions(const CharacterSet& set) {
  return (IsWide(set) ? kWidePositions : 1) + std::ssize(set.ranges()) / kRangesAPosition;
}

// About the size of the automaton.
int64_t Positions(const RegexTerm& term) {
  const auto [min, max] = term.repeats;
  const int64_t copies = max == Count::kUnbounded ? min + 1 : max;
  const int64_t each = term.characters ? Positions(*term.characters)
                                       : std::max<int64_t>(Positions(term.alternatives), 1);
  return each * (copies > kMostUnrolled ? 2 : copies);
}

int64_t Positions(const std::vector<Terms>& alternatives) {
  int64_t positions = 0;
  for (const Terms& terms : alternatives) {
    for (const RegexTerm& term : terms) positions += Positions(term);
  }
  return std::min(positions, kMostPositions + 1);
}

// What may follow a backslash in a JSON string, but for `u`.
std::string EscapeLetters(const CharacterSet& set) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  std::string letters;
  for (size_t i = 0; i < kEscaped.size(); ++i) {
    if (set.Has(kEscaped[i])) letters += "\"\\bfnrt"[i];
  }
  return letters;
}

std::string CharacterRegex(const CharacterSet& set, Enclosure enclosure) {
  const CharacterSet bare = Bare(set, enclosure);
  std::vector<std::string> spellings;
  if (bare.size() > 0) spellings.push_back(bare.ToRegex());
  if (enclosure == Enclosure::kQuotes) {
    const std::string letters = EscapeLetters(set);
    if (!letters.empty()) spellings.push_back(R"(\\)" + CharacterSet::Of(letters).ToRegex());
    if (spellings.empty()) spellings.push_back(R"(\\u)" + text::Hex(set.ranges()[0].first, 4));
  }
  return absl::StrCat("(", absl::StrJoin(spellings, "|"), ")");
}

// In XGrammar's dialect.
std::string RegexOf(const RegexTerm& term, Enclosure enclosure) {
  if (WidthOfOne(term).max == 0 || term.repeats.max == 0) return "";
  if (term.characters) return Repeated(CharacterRegex(*term.characters, enclosure), term.repeats);
  std::vector<std::string> spellings;
  for (const Terms& terms : term.alternatives) {
    std::string& spelling = spellings.emplace_back();
    for (const RegexTerm& inner : terms) spelling += RegexOf(inner, enclosure);
  }
  return Repeated(absl::StrCat("(", absl::StrJoin(spellings, "|"), ")"), term.repeats);
}

// XGrammar is quick within one automaton, once it has seen each state, and where it can count the
// repeats of a class that a fixed character ends. Groups as GBNF rules would be slow at every step.
class GbnfWriter {
 public:
  GbnfWriter(Enclosure enclosure, int64_t& states) : enclosure_(enclosure), states_(states) {}

  std::string Write(Terms terms) && {
    std::erase_if(terms, [](const RegexTerm& term) { return WidthOf({term}).max == 0; });
    for (size_t i = 0; i < terms.size(); ++i) {
      const RegexTerm* next = i + 1 < terms.size() ? &terms[i + 1] : nullptr;
      if (AddCounted(terms[i], next)) {
        ++i;
        continue;
      }
      if (!AddTextInTags(terms[i])) regex_ += RegexOf(terms[i], enclosure_);
      states_ += Positions(terms[i]);
    }
    Add(R"("")");
    return std::move(gbnf_);
  }

 private:
  void Add(const std::string& element) {
    if (!regex_.empty()) absl::StrAppend(&gbnf_, " Regex(", GbnfLiteral(regex_), ")");
    regex_.clear();
    absl::StrAppend(&gbnf_, " ", element);
  }

  // Adds `next` too.
  bool AddCounted(const RegexTerm& term, const RegexTerm* next) {
    if (!term.characters || term.repeats.max == Count::kUnbounded) return false;
    CharacterSet set = Bare(*term.characters, enclosure_);
    if (set.size() == 0 || term.repeats.max <= (IsWide(set) ? 1 : kMostUncounted)) return false;
    std::string end;
    if (next != nullptr) {
      const CharacterSet ends = Bare(next->characters.value_or(CharacterSet()), enclosure_);
      if (ends.size() != 1 || next->characters->size() != 1 || next->repeats != Count{1, 1})
        return false;
      const char32_t code = ends.ranges()[0].first;
      if (code >= 0x80 || set.Has(code)) return false;
      end = text::ToUtf8(code);
    } else if (enclosure_ == Enclosure::kLines && IsWide(set)) {
      end = "\n";
      set = set - CharacterSet::Of(end);
    } else if (enclosure_ == Enclosure::kNone) {
      return false;
    }
    const std::string letters =
        enclosure_ == Enclosure::kQuotes ? EscapeLetters(*term.characters) : "";
    // With every surrogate excluded, the marks add no states.
    if (!letters.empty()) set = set - CharacterSet{{0xD800, 0xDFFF}};
    std::string negated = set.ToNegatedGbnf();
    for (const char letter : letters) {
      negated.insert(negated.size() - 1, "\\u" + text::Hex(kEscapeMarks + letter, 4));
    }
    Add(absl::StrCat(negated, "{", term.repeats.min, ",", term.repeats.max, "} ",
                     GbnfLiteral(end)));
    return true;
  }

  bool AddTextInTags(const RegexTerm& term) {
    if (!IsTagged(enclosure_) || !term.characters || (~*term.characters).size() > 0 ||
        term.repeats.max < Count::kUnbounded) {
      return false;
    }
    const int64_t least = term.repeats.min;
    if (least > 0) regex_ += R"(([^<\s]|<[^</|]))";
    if (least > 1) regex_ += Repeated("([^<]|<[^</|])", {least - 1, least - 1});
    Add(R"(TagDispatch(loop_after_dispatch=false, )"
        R"(excludes=("</parameter>", "</arg_value>", "<|\"|>")))");
    return true;
  }

  Enclosure enclosure_;
  int64_t& states_;
  std::string gbnf_;
  std::string regex_;  // Of the terms since the last element.
};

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

absl::StatusOr<Gbnf> RegexToGbnf(std::string_view regex, const RegexOptions& options,
                                 int64_t& states) {
  HVM_ASSIGN_OR_RETURN(std::vector<Terms> alternatives, ParseRegex(regex));
  std::vector<Terms> fitted;
  for (Terms& terms : alternatives) {
    if (options.searches) AddFreeText(terms, options.length.max < Count::kUnbounded);
    if (Fit(terms, options.length)) fitted.push_back(std::move(terms));
  }
  if (fitted.empty()) return Invalid("cannot be kept within `minLength` and `maxLength`");
  if (Positions(fitted) > kMostPositions) {
    return Invalid("has more than ", kMostPositions, " states once its repeats are unrolled");
  }
  Gbnf gbnf;
  for (Terms& terms : fitted)
    gbnf.push_back(GbnfWriter(options.enclosure, states).Write(std::move(terms)));
  return gbnf;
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
