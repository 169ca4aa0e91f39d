#include <optional>
#include <span>
#include <utility>

#include "schema/base/status.h"
#include "vm/text/tokenizer/characters.h"
#include "vm/text/tokenizer/pattern.h"
#include "vm/text/tokenizer/spelling.h"
#include "vm/text/tokenizer/stages.h"

namespace hvm::text {
namespace {

// What becomes of a delimiter.
enum class Behavior : uint8_t {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous,
};

Behavior LoadBehavior(const Settings& setting) {
  const std::string name = setting.Text("Isolated");
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  if (name != "Isolated") setting.Refuse(Quoted(name));
  return Behavior::kIsolated;
}

struct Split {
  Pattern pattern;
  Behavior behavior;
  bool invert = false;  // Whether the delimiters are what lies between the matches.

  absl::Status operator()(Word word, WordVisitor visit) const {
    std::optional<Match> open;  // The last part, which the next span may join.
    const auto close = [&] {
      if (!open || open->begin == open->end) return absl::OkStatus();
      return visit({word.text.substr(open->begin, open->end - open->begin),
                    word.starts_input && open->begin == 0});
    };
    bool after_delimiter = false;
    const auto add = [&](Match span, bool is_delimiter) {
      if (Joins(std::exchange(after_delimiter, is_delimiter), is_delimiter) && open) {
        open->end = span.end;
      } else if (!is_delimiter || behavior != Behavior::kRemoved) {
        HVM_RETURN_IF_ERROR(close());
        open = span;
      }
      return absl::OkStatus();
    };
    size_t done = 0;
    HVM_RETURN_IF_ERROR(pattern(word.text, [&](Match match) {
      if (done < match.begin) HVM_RETURN_IF_ERROR(add({done, match.begin}, invert));
      done = match.end;
      return add(match, !invert);
    }));
    if (done < word.text.size()) HVM_RETURN_IF_ERROR(add({done, word.text.size()}, invert));
    return close();
  }

  bool Joins(bool left_is_delimiter, bool right_is_delimiter) const {
    if (left_is_delimiter == right_is_delimiter) return behavior == Behavior::kContiguous;
    return behavior ==
           (left_is_delimiter ? Behavior::kMergedWithNext : Behavior::kMergedWithPrevious);
  }
};

bool IsNumeric(char32_t code) { return Category(code)[0] == 'N'; }

PreTokenizer Respelling(std::function<std::string(Word)> respell) {
  return [respell = std::move(respell)](Word word, WordVisitor visit) {
    return visit({respell(word), word.starts_input});
  };
}

void AddByteLevel(const Settings& settings, std::vector<PreTokenizer>& steps) {
  constexpr std::string_view kGpt2Words =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  if (settings["add_prefix_space"].Flag(true)) {
    steps.push_back(Respelling([](Word word) {
      return std::string(word.text.starts_with(' ') ? "" : " ").append(word.text);
    }));
  }
  if (settings["use_regex"].Flag(true)) {
    steps.emplace_back(Split{RegexPattern(kGpt2Words, settings), Behavior::kIsolated});
  }
  steps.push_back(Respelling([](Word word) {
    std::string spelled;
    for (const uint8_t byte : word.text) spelled += ToUtf8(kByteLevelAlphabet[byte]);
    return spelled;
  }));
}

void AddMetaspace(const Settings& settings, std::vector<PreTokenizer>& steps) {
  const Metaspace space(settings);
  steps.push_back(Respelling([space](Word word) {
    std::string text = Replace(word.text, " ", space.mark);
    const bool prepend = space.prepend == Metaspace::Prepend::kAlways ||
                         (space.prepend == Metaspace::Prepend::kFirst && word.starts_input);
    if (prepend && !text.starts_with(space.mark)) text.insert(0, space.mark);
    return text;
  }));
  if (settings["split"].Flag(true)) {
    const auto is_mark = [mark = CodePoint(space.mark)](char32_t code) { return code == mark; };
    steps.emplace_back(Split{CharacterPattern(is_mark), Behavior::kMergedWithNext});
  }
}

void AddStep(const Settings& step, std::vector<PreTokenizer>& steps) {
  const std::string type = step["type"].Text();
  const auto split_at = [&](bool (*is_delimiter)(char32_t), Behavior behavior) {
    steps.emplace_back(Split{CharacterPattern(is_delimiter), behavior});
  };
  if (type == "ByteLevel") {
    AddByteLevel(step, steps);
  } else if (type == "Metaspace") {
    AddMetaspace(step, steps);
  } else if (type == "Split") {
    steps.emplace_back(Split{LoadPattern(step["pattern"]), LoadBehavior(step["behavior"]),
                             step["invert"].Flag(false)});
  } else if (type == "BertPreTokenizer") {
    split_at(IsWhitespace, Behavior::kRemoved);
    split_at(IsPunctuation, Behavior::kIsolated);
  } else if (type == "WhitespaceSplit") {
    split_at(IsWhitespace, Behavior::kRemoved);
  } else if (type == "Punctuation") {
    split_at(IsPunctuation, LoadBehavior(step["behavior"]));
  } else if (type == "Digits") {
    const bool individual = step["individual_digits"].Flag(false);
    split_at(IsNumeric, individual ? Behavior::kIsolated : Behavior::kContiguous);
  } else {
    step.Refuse(Quoted(type));
  }
}

// Each word goes through all the steps before the next is found, so none need be kept.
absl::Status RunSteps(std::span<const PreTokenizer> steps, Word word, WordVisitor visit) {
  if (steps.empty()) return visit(word);
  return steps.front()(word, [&](Word part) { return RunSteps(steps.subspan(1), part, visit); });
}

}  // namespace

PreTokenizer LoadPreTokenizer(const Settings& settings) {
  // Each may make the text four times as long.
  constexpr size_t kMaxRespellings = 4;
  size_t respellings = 0;
  std::vector<PreTokenizer> steps;
  for (const Settings& step : Steps(settings, "pretokenizers")) {
    const std::string type = step["type"].Text();
    if (type == "ByteLevel" || type == "Metaspace") ++respellings;
    AddStep(step, steps);
  }
  settings.Limit(respellings, "ByteLevel and Metaspace steps", kMaxRespellings);
  return [steps = std::move(steps)](Word word, WordVisitor visit) {
    return RunSteps(steps, word, visit);
  };
}

}  // namespace hvm::text
