#include "vm/llm/constraint/regex_parser.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

constexpr int kMaxGroupDepth = 32;
constexpr int64_t kMaxRepeats = 100'000;

// A class as each language reads it.
struct Members {
  static Members Exactly(const CharacterSet& set) { return {set, set}; }
  Members operator~() const { return {~ecmascript, ~python}; }
  Members operator|(const Members& other) const {
    return {ecmascript | other.ecmascript, python | other.python};
  }
  CharacterSet InBoth() const { return ecmascript - ~python; }

  CharacterSet ecmascript, python;
  std::optional<char32_t> single;  // If it was written as one character.
};

Members Single(char32_t code) { return {{{code, code}}, {{code, code}}, code}; }

CharacterSet UnicodeDigits() {
  constexpr char32_t kEndOfDigits = 0x20000;
  std::vector<CharacterSet::Range> digits;
  for (char32_t code = 0; code < kEndOfDigits; ++code) {
    if (text::Category(code) == "Nd") digits.emplace_back(code, code);
  }
  return CharacterSet(std::move(digits));
}

// \d, \w or \s.
Members NamedClass(char name) {
  if (name == 'd') {
    static const CharacterSet& digits = *new CharacterSet(UnicodeDigits());
    return {{{'0', '9'}}, digits};
  }
  if (name == 'w') {
    // Python's has the letters of every script, so \W is kept to ASCII.
    const CharacterSet word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    return {word, word | ~CharacterSet{{0, 0x7F}}};
  }
  const CharacterSet space = CharacterSet{{'\t', '\r'}, {0x2000, 0x200A}} |
                             CharacterSet::Of(" \u00a0\u1680\u2028\u2029\u202f\u205f\u3000");
  return {space | CharacterSet{{0xFEFF, 0xFEFF}}, space | CharacterSet{{0x1C, 0x1F}, {0x85, 0x85}}};
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view regex) : rest_(regex) {}

  absl::StatusOr<std::vector<RegexTerm::Sequence>> Parse() {
    HVM_ASSIGN_OR_RETURN(auto alternatives, Alternatives(0));
    if (!rest_.empty()) return Invalid("has a ) that closes nothing");
    return alternatives;
  }

 private:
  bool Take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  char32_t TakeCharacter() {
    const std::string_view character = text::FirstCharacter(rest_);
    rest_.remove_prefix(character.size());
    return text::CodePoint(character);
  }

  // Of at most `digits` digits.
  std::optional<int64_t> TakeNumber(int base, size_t digits) {
    uint64_t number = 0;
    const std::string_view field = rest_.substr(0, digits);
    const auto [end, error] = std::from_chars(field.begin(), field.end(), number, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - field.begin());
    return static_cast<int64_t>(number);
  }

  absl::StatusOr<std::vector<RegexTerm::Sequence>> Alternatives(int depth) {
    if (depth > kMaxGroupDepth) return Invalid("nests groups more than ", kMaxGroupDepth, " deep");
    std::vector<RegexTerm::Sequence> alternatives;
    do {
      HVM_ASSIGN_OR_RETURN(alternatives.emplace_back(), Sequence(depth));
    } while (Take("|"));
    return alternatives;
  }

  absl::StatusOr<RegexTerm::Sequence> Sequence(int depth) {
    RegexTerm::Sequence terms;
    bool has_begun = false;
    bool has_ended = false;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      HVM_ASSIGN_OR_RETURN(RegexTerm term, Atom(depth));
      HVM_ASSIGN_OR_RETURN(term.repeats, Repeats());
      const bool is_wide = WidthOfOne(term).max > 0;
      const bool is_anchored = term.holds_start || term.holds_end;
      if ((term.holds_start && has_begun) || (has_ended && is_wide) ||
          (is_anchored && term.repeats.max > 1)) {
        return Invalid("has ^ or $ in its middle");
      }
      has_begun |= is_wide;
      has_ended |= term.holds_end;
      terms.push_back(std::move(term));
    }
    return terms;
  }

  absl::StatusOr<RegexTerm> Atom(int depth) {
    if (Take("^") || Take("\\A")) return RegexTerm{.alternatives = {{}}, .holds_start = true};
    if (Take("$") || Take("\\Z")) return RegexTerm{.alternatives = {{}}, .holds_end = true};
    if (Take("(")) return Group(depth + 1);
    if (Take(".")) return RegexTerm{~CharacterSet::Of("\n\r\u2028\u2029")};
    if (std::string_view("*+?").find(rest_[0]) != std::string_view::npos) {
      return Invalid("has a ", std::string(1, rest_[0]), " that repeats nothing");
    }
    HVM_ASSIGN_OR_RETURN(const Members members, Take("[") ? Class() : Member(/*in_class=*/false));
    const CharacterSet surrogates = {{0xD800, 0xDFFF}};
    if ((members.InBoth() - surrogates).size() == 0)
      return Invalid("has a class with no characters");
    return RegexTerm{members.InBoth()};
  }

  absl::StatusOr<RegexTerm> Group(int depth) {
    if (Take("?=") || Take("?!")) return Invalid("has a lookahead");
    if (Take("?<=") || Take("?<!")) return Invalid("has a lookbehind");
    if (Take("?<") || Take("?P<")) {
      rest_.remove_prefix(std::min(rest_.find('>'), rest_.size()));
      Take(">");
    } else if (!Take("?:") && Take("?")) {
      return Invalid("has a flag or a special group");
    }
    RegexTerm group;
    HVM_ASSIGN_OR_RETURN(group.alternatives, Alternatives(depth));
    if (!Take(")")) return Invalid("has a ( that is not closed");
    for (const RegexTerm::Sequence& terms : group.alternatives) {
      group.holds_start |= std::ranges::any_of(terms, &RegexTerm::holds_start);
      group.holds_end |= std::ranges::any_of(terms, &RegexTerm::holds_end);
    }
    return group;
  }

  absl::StatusOr<Count> Repeats() {
    Count repeats;
    if (Take("+")) {
      repeats.min = 1;
    } else if (Take("?")) {
      repeats.max = 1;
    } else if (rest_.starts_with("{,")) {
      return Invalid("has a repeat with no lower bound, which languages read differently");
    } else if (rest_.size() > 1 && rest_[0] == '{' && absl::ascii_isdigit(rest_[1])) {
      Take("{");
      repeats.min = TakeNumber(10, 9).value_or(0);
      repeats.max = Take(",") ? TakeNumber(10, 9).value_or(Count::kUnbounded) : repeats.min;
      if (!Take("}") || repeats.min > repeats.max) return Invalid("has a malformed repeat");
      if (repeats.min > kMaxRepeats) return Invalid("has more than ", kMaxRepeats, " repeats");
    } else if (!Take("*")) {
      return Count{1, 1};
    }
    Take("?");  // A lazy repeat matches the same texts.
    if (rest_.size() > 1 && rest_[0] == '{' && absl::ascii_isdigit(rest_[1])) {
      return Invalid("has a repeat of a repeat");
    }
    return repeats;
  }

  absl::StatusOr<Members> Class() {
    const bool is_negated = Take("^");
    if (rest_.starts_with("]")) return Invalid("has a class that begins with ]; write \\]");
    Members all;
    while (!Take("]")) {
      if (rest_.empty()) return Invalid("has a [ that is not closed");
      HVM_ASSIGN_OR_RETURN(Members members, Member(/*in_class=*/true));
      if (members.single && rest_.size() > 1 && !rest_.starts_with("-]") && Take("-")) {
        HVM_ASSIGN_OR_RETURN(const Members last, Member(/*in_class=*/true));
        if (!last.single || *last.single < *members.single) return Invalid("has a bad range");
        members = Members::Exactly({{*members.single, *last.single}});
      }
      all = all | members;
    }
    return is_negated ? ~all : all;
  }

  absl::StatusOr<Members> Member(bool in_class) {
    if (!Take("\\")) return Single(TakeCharacter());
    if (rest_.empty()) return Invalid("ends with a backslash");
    const char32_t code = TakeCharacter();
    if (code >= 0x80 || !absl::ascii_isalnum(code)) return Single(code);
    const char letter = static_cast<char>(code);
    const char lower = absl::ascii_tolower(letter);
    if (lower == 'd' || lower == 'w' || lower == 's') {
      return letter == lower ? NamedClass(lower) : ~NamedClass(lower);
    }
    if (const size_t i = std::string_view("tnvfr").find(letter); i != std::string_view::npos) {
      return Single('\t' + i);
    }
    if (letter == 'b' && in_class) return Single('\b');
    if (letter == 'x' || letter == 'u') return Numbered(letter == 'x' ? 2 : 4);
    return Invalid("has the escape \\", std::string(1, letter));
  }

  absl::StatusOr<Members> Numbered(size_t digits) {
    const bool is_braced = Take("{");
    const size_t left = rest_.size();
    const std::optional<int64_t> code = TakeNumber(16, is_braced ? 6 : digits);
    if (!code || *code > 0x10FFFF || (is_braced ? !Take("}") : left - rest_.size() < digits)) {
      return Invalid("has a malformed \\x or \\u");
    }
    return Single(*code);
  }

  std::string_view rest_;
};

}  // namespace

Count WidthOfOne(const RegexTerm& term) {
  if (term.characters) return {1, 1};
  Count width = {Count::kUnbounded, 0};
  for (const RegexTerm::Sequence& terms : term.alternatives) {
    const Count each = WidthOf(terms);
    width = {std::min(width.min, each.min), std::max(width.max, each.max)};
  }
  return width;
}

Count WidthOf(const RegexTerm::Sequence& terms) {
  Count width = {0, 0};
  for (const RegexTerm& term : terms) {
    const Count one = WidthOfOne(term);
    width = {std::min(width.min + one.min * term.repeats.min, Count::kUnbounded),
             std::min(width.max + one.max * term.repeats.max, Count::kUnbounded)};
  }
  return width;
}

absl::StatusOr<std::vector<RegexTerm::Sequence>> ParseRegex(std::string_view regex) {
  return RegexParser(regex).Parse();
}

}  // namespace hvm::vm::llm
