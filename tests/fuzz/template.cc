// The input's parts are a chat template, and then messages, tools, special tokens and variables.
#include <array>
#include <cctype>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"
#include "vm/text/chat_template.h"
#include "vm/text/unicode.h"

namespace hvm::fuzz {
namespace {

bool IsWordCharacter(char c) { return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_'; }

// A name, a number, or else one character.
std::string_view AnyToken(std::string_view source, Mutator& mutator) {
  size_t begin = mutator.Below(source.size());
  size_t end = begin + 1;
  if (IsWordCharacter(source[begin])) {
    while (begin > 0 && IsWordCharacter(source[begin - 1])) --begin;
    while (end < source.size() && IsWordCharacter(source[end])) ++end;
  }
  return source.substr(begin, end - begin);
}

// Jinja is too strict for changes to bytes alone to get far.
std::string Reworded(const std::string& token, std::string_view source, Mutator& mutator) {
  static constexpr std::array kOperators = {"+",  "-", "*",  "/",  "//", "%",   "**", "~",
                                            "==", "<", ">=", "in", "or", "and", ","};
  static constexpr std::array kLiterals = {"''",     "'é😀 a'",       "[]",       "{}",
                                           "none",   "true",          "0.5",      "1e308",
                                           "-1e308", "('nan'|float)", "messages", "missing"};
  const auto operand = [&]() -> std::string {
    if (mutator.OneIn(3)) return kLiterals[mutator.Below(kLiterals.size())];
    if (mutator.OneIn(3)) return std::string(AnyToken(source, mutator));
    const int64_t number = mutator.Integer(0);
    return number == INT64_MIN ? "(-9223372036854775807 - 1)" : "(" + std::to_string(number) + ")";
  };
  const auto arguments = [&] {
    std::string list;
    while (!mutator.OneIn(2)) list += (list.empty() ? "" : ",") + operand();
    return "(" + list + ")";
  };
  switch (mutator.Below(8)) {
    case 0:
      return mutator.Word();
    case 1:
      return "(" + token + " " + kOperators[mutator.Below(kOperators.size())] + " " + operand() +
             ")";
    case 2:
      return "(" + token + (mutator.OneIn(4) ? " is " : "|") + mutator.Word() + arguments() + ")";
    case 3:
      return token + "." + mutator.Word() + arguments();
    case 4:
      return token + "[" + operand() + (mutator.OneIn(2) ? "" : ":" + operand() + ":" + operand()) +
             "]";
    default:
      return operand();
  }
}

}  // namespace

bool Read(std::string_view input) {
  const std::vector<std::string> parts = Parts(input, 5);
  const absl::StatusOr<text::ChatTemplate> parsed = text::ChatTemplate::Parse(parts[0]);
  if (!parsed.ok()) return false;
  const absl::StatusOr<text::MarkedText> prompt =
      parsed->Render({parts[1], parts[2], parts[3], parts[4]});
  Require(!prompt.ok() || text::ValidPrefix(prompt->view()) == prompt->size());
  if (!prompt.ok()) return false;
  // The marks divide the text between characters, and leave none out.
  Require(prompt->Rewritten(text::Lowercase).view() == text::Lowercase(prompt->view()));
  return true;
}

std::string Mutate(std::string_view input, Mutator& mutator) {
  const std::string_view source = input.substr(0, input.find(kPartSeparator));
  if (source.empty() || mutator.OneIn(3)) return mutator.Parts(input);
  std::string_view token = AnyToken(source, mutator);
  for (int i = 0; i < 4 && !IsWordCharacter(token[0]); ++i) token = AnyToken(source, mutator);
  return std::string(input).replace(token.data() - input.data(), token.size(),
                                    Reworded(std::string(token), source, mutator));
}

}  // namespace hvm::fuzz
