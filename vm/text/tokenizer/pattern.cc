#include "vm/text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "schema/base/status.h"

namespace hvm::text {
namespace {

constexpr int64_t kRegexStepsPerByte = 256;
constexpr int64_t kFreeRegexSteps = 4096;
// Real tokenizers have expressions such as \s+$, which are quadratic in a run of spaces or digits.
constexpr int64_t kRegexStepsPerPair = 16;
constexpr int64_t kLongestQuadraticText = 2048;
constexpr uint32_t kMaxRegexMebibytes = 256;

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

// PCRE2's own limit starts afresh at each position, so it lets a search be quadratic. This is
// called before each item of the expression, and sees how far the last one has moved.
struct Effort {
  static int Count(pcre2_callout_block* block, void* effort) {
    auto& [left, position] = *static_cast<Effort*>(effort);
    const auto now = static_cast<int64_t>(block->current_position);
    left -= 1 + (std::abs(now - std::exchange(position, now)) / 8);
    return left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
  }

  int64_t left;
  int64_t position = 0;
};

absl::Status FindAll(const pcre2_code* code, std::string_view text, MatchVisitor visit) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!data || !context) return vm::OutOfMemory("there is no memory to search the text");
  const int64_t run = std::min(std::ssize(text), kLongestQuadraticText);
  const int64_t steps =
      kFreeRegexSteps + (kRegexStepsPerByte * std::ssize(text)) + (kRegexStepsPerPair * run * run);
  Effort effort = {steps};
  pcre2_set_callout(context.get(), Effort::Count, &effort);
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  pcre2_set_heap_limit(context.get(), kMaxRegexMebibytes << 10);
  const auto search = [&](size_t from, uint32_t options) {
    // Checking the UTF-8 on every search would be quadratic.
    return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, data.get(), context.get());
  };
  size_t last_end = text.npos;
  for (size_t from = 0; from <= text.size();) {
    int result = search(from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = search(from, PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) {
      return vm::Invalid("the tokenizer's regular expression gave up on ",
                         Quoted(text.substr(from)), ": ", ErrorText(result), "; the limits for ",
                         text.size(), " bytes are ", steps, " steps and ", kMaxRegexMebibytes,
                         " MiB");
    }
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(data.get());
    const bool empty = found[0] == found[1];
    if (!empty || last_end != found[0]) HVM_RETURN_IF_ERROR(visit({found[0], found[1]}));
    from = last_end = found[1];
    if (empty) from += from < text.size() ? FirstCharacter(text.substr(from)).size() : 1;
  }
  return absl::OkStatus();
}

}  // namespace

Pattern LoadPattern(const Settings& settings) {
  if (settings["Regex"].present()) return RegexPattern(settings["Regex"].Text(), settings);
  const std::string literal = settings["String"].Text();
  if (literal.empty()) settings.Refuse("an empty pattern");
  return [literal](std::string_view text, MatchVisitor visit) {
    for (size_t done = 0;;) {
      const size_t skipped = Search(text.substr(done), literal);
      if (skipped == text.npos) return absl::OkStatus();
      done += skipped + literal.size();
      HVM_RETURN_IF_ERROR(visit({done - literal.size(), done}));
    }
  };
}

Pattern RegexPattern(std::string_view regex, const Settings& settings) {
  const std::string translated = Translate(regex, settings);
  constexpr uint32_t kOptions =
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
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
  return [code](std::string_view text, MatchVisitor visit) {
    return FindAll(code.get(), text, visit);
  };
}

Pattern CharacterPattern(std::function<bool(char32_t)> accept) {
  return [accept = std::move(accept)](std::string_view text, MatchVisitor visit) {
    size_t end = 0;
    for (std::string_view character : Characters(text)) {
      end += character.size();
      if (accept(CodePoint(character))) HVM_RETURN_IF_ERROR(visit({end - character.size(), end}));
    }
    return absl::OkStatus();
  };
}

}  // namespace hvm::text
