#include "vm/text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>
#include <string>

namespace hvm::text {
namespace {

using Matches = absl::StatusOr<std::vector<Match>>;

std::string ErrorText(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Spells out the classes that PCRE2 defines otherwise (its \s has U+180E, and its \w lacks marks),
// and refuses the syntax that it would accept with another meaning.
std::string Translate(std::string_view regex, const Settings& settings) {
  const std::string space = R"(\p{Z}\t-\r\x{85})";
  const std::string word = R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc})";
  std::string translated;
  bool in_class = false;
  while (!regex.empty()) {
    const std::string_view unit = regex.substr(0, regex[0] == '\\' ? 2 : 1);
    if (unit == "\\s" || unit == "\\w") {
      const std::string& members = unit == "\\s" ? space : word;
      translated += in_class ? members : '[' + members + ']';
    } else if ((unit == "\\S" || unit == "\\W") && !in_class) {
      translated.append("[^").append(unit == "\\S" ? space : word).append("]");
    } else {
      translated += unit;
    }
    if (in_class && (regex.starts_with("&&") || unit == "[")) {
      settings.Refuse("a nested or intersected character class");
    }
    if (unit == "\\h" || unit == "\\H") settings.Refuse(Quoted(unit));
    if (unit == "[" || unit == "]") in_class = unit == "[";
    regex.remove_prefix(unit.size());
  }
  return translated;
}

Matches FindAll(const pcre2_code* code, std::string_view text) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto search = [&](size_t from, uint32_t options) {
    // Checking the UTF-8 on every search would be quadratic.
    return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, data.get(), nullptr);
  };
  std::vector<Match> matches;
  for (size_t from = 0; from <= text.size();) {
    int result = search(from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = search(from, PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) {
      return vm::Invalid("the tokenizer's regular expression gave up on ",
                         Quoted(text.substr(from)), ": ", ErrorText(result));
    }
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(data.get());
    const bool empty = found[0] == found[1];
    if (!empty || matches.empty() || matches.back().end != found[0]) {
      matches.push_back({found[0], found[1]});
    }
    from = found[1];
    if (empty) from += from < text.size() ? FirstCharacter(text.substr(from)).size() : 1;
  }
  return matches;
}

}  // namespace

Pattern LoadPattern(const Settings& settings) {
  if (settings["Regex"].present()) return RegexPattern(settings["Regex"].Text(), settings);
  const std::string literal = settings["String"].Text();
  if (literal.empty()) settings.Refuse("an empty pattern");
  return [literal](std::string_view text) -> Matches {
    std::vector<Match> matches;
    for (size_t at = text.find(literal); at != text.npos;
         at = text.find(literal, matches.back().end)) {
      matches.push_back({at, at + literal.size()});
    }
    return matches;
  };
}

Pattern RegexPattern(std::string_view regex, const Settings& settings) {
  const std::string translated = Translate(regex, settings);
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(), kOptions,
                    &error, &offset, nullptr),
      pcre2_code_free);
  if (code == nullptr) {
    settings.Fail("cannot compile ", Quoted(regex), ": ", ErrorText(error));
    return {};
  }
  // Where the system forbids executable memory, this fails and matching is interpreted.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return [code](std::string_view text) { return FindAll(code.get(), text); };
}

Pattern CharacterPattern(std::function<bool(char32_t)> accept) {
  return [accept = std::move(accept)](std::string_view text) -> Matches {
    std::vector<Match> matches;
    for (size_t at = 0; at < text.size();) {
      const std::string_view character = FirstCharacter(text.substr(at));
      if (accept(CodePoint(character))) matches.push_back({at, at + character.size()});
      at += character.size();
    }
    return matches;
  };
}

}  // namespace hvm::text
