// The input's parts are a digit for the kind of constraint, its text, and the picks that lead a
// walk through its masks. Each byte is a token.
#include <algorithm>
#include <optional>

#include "absl/strings/str_split.h"
#include "schema/base/json.h"
#include "schema/step.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"
#include "vm/llm/constraint/engine.h"
#include "vm/llm/constraint/utf8_filter.h"
#include "vm/text/unicode.h"

namespace hvm::fuzz {
namespace {

namespace llm = vm::llm;
using Kind = llm::Constraint::Kind;

constexpr int32_t kBytes = 256;
constexpr size_t kLongestWalk = 200;

std::vector<std::string> ByteTokens() {
  std::vector<std::string> tokens(kBytes);
  for (int32_t byte = 0; byte < kBytes; ++byte) tokens[byte] = static_cast<char>(byte);
  return tokens;
}

// The syntax allows a lone surrogate and any exponent, which the parser refuses. So those are
// zeroed.
bool HasJsonSyntax(std::string text) {
  bool is_in_exponent = false;
  for (char& c : text) {
    const bool is_digit = c >= '0' && c <= '9';
    is_in_exponent = c == 'e' || c == 'E' || (is_in_exponent && (is_digit || c == '+' || c == '-'));
    if (c == 'd' || c == 'D' || (is_in_exponent && is_digit)) c = '0';
  }
  return ParseJsonText(text, "", {.depth = 256}).ok();
}

// Gives the text at the first place where it may end and `picks` are used up, if it gets there.
std::optional<std::string> Walk(llm::GrammarParser& parser, std::string_view picks) {
  static const llm::Utf8Filter kUtf8(ByteTokens());
  std::vector<int32_t> mask(schema::decoder::MaskWords(kBytes));
  llm::Utf8Filter::Place place = llm::Utf8Filter::kBetweenCharacters;
  for (std::string text; text.size() < kLongestWalk && parser.FillMask(mask).ok();) {
    std::string allowed;
    for (int32_t byte = 0; byte < kBytes; ++byte) {
      const bool is_allowed =
          llm::HasToken(mask, byte) && llm::HasToken(kUtf8.Allowed(place), byte);
      if (is_allowed) allowed += static_cast<char>(byte);
    }
    const bool hurries = text.size() >= picks.size();
    const bool may_end = parser.is_complete() && place == llm::Utf8Filter::kBetweenCharacters;
    if (may_end && (hurries || allowed.empty())) return text;
    if (allowed.empty()) break;
    const size_t pick = hurries ? std::min(allowed.find_first_of("\"]}"), allowed.size() - 1)
                                : static_cast<uint8_t>(picks[text.size()]) % allowed.size();
    text += allowed[pick];
    const auto token = static_cast<uint8_t>(text.back());
    Require(parser.Accept(token).ok());
    place = kUtf8.After(place, token);
  }
  return std::nullopt;
}

}  // namespace

bool Read(std::string_view input) {
  const std::vector<std::string> parts = Parts(input, 3);
  if (parts[0].size() != 1 || parts[0] < "1" || parts[0] > "6") return false;
  const llm::Constraint constraint = {static_cast<Kind>(parts[0][0] - '0'), parts[1],
                                      absl::StrSplit(parts[1], '\n')};
  const absl::StatusOr<llm::StructuralTag> tag = llm::ToStructuralTag(constraint);
  if (!tag.ok()) return false;
  llm::GrammarEngine engine(ByteTokens());
  const std::optional<std::string> answer = Walk(*engine.NewParser(*tag).value().parser, parts[2]);
  if (!answer) return engine.NewParser(*tag).ok();
  Require(text::ValidPrefix(*answer) == answer->size());
  if (constraint.kind == Kind::kChoices)
    Require(std::ranges::count(constraint.choices, *answer) > 0);
  if (constraint.kind <= Kind::kJsonSchema) Require(HasJsonSyntax(*answer));
  return true;
}

std::string Mutate(std::string_view input, Mutator& mutator) { return mutator.Parts(input); }

}  // namespace hvm::fuzz
