#include "absl/strings/ascii.h"
#include "schema/status.h"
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

  absl::Status operator()(std::vector<Word>& words) const {
    std::vector<Word> parts;
    for (const Word& word : words) {
      HVM_ASSIGN_OR_RETURN(const std::vector<Match> matches, pattern(word.text));
      for (const auto [begin, end] : Cut(word.text.size(), matches)) {
        if (begin == end) continue;
        parts.push_back({word.text.substr(begin, end - begin), word.starts_input && begin == 0});
      }
    }
    words = std::move(parts);
    return absl::OkStatus();
  }

  std::vector<Match> Cut(size_t length, const std::vector<Match>& matches) const {
    std::vector<Match> parts;
    bool after_delimiter = false;
    const auto add = [&](Match span, bool is_delimiter) {
      if (!parts.empty() && Joins(after_delimiter, is_delimiter)) {
        parts.back().end = span.end;
      } else if (!is_delimiter || behavior != Behavior::kRemoved) {
        parts.push_back(span);
      }
      after_delimiter = is_delimiter;
    };
    size_t done = 0;
    for (const Match& match : matches) {
      if (done < match.begin) add({done, match.begin}, invert);
      add(match, !invert);
      done = match.end;
    }
    if (done < length) add({done, length}, invert);
    return parts;
  }

  bool Joins(bool left_is_delimiter, bool right_is_delimiter) const {
    if (left_is_delimiter == right_is_delimiter) return behavior == Behavior::kContiguous;
    return behavior ==
           (left_is_delimiter ? Behavior::kMergedWithNext : Behavior::kMergedWithPrevious);
  }
};

bool IsNumeric(char32_t code) { return Category(code)[0] == 'N'; }

bool IsPunctuation(char32_t code) {
  return code < 0x80 ? absl::ascii_ispunct(code) : Category(code)[0] == 'P';
}

PreTokenizer Respelling(std::function<void(Word&)> respell) {
  return [respell = std::move(respell)](std::vector<Word>& words) {
    for (Word& word : words) respell(word);
    return absl::OkStatus();
  };
}

void AddByteLevel(const Settings& settings, std::vector<PreTokenizer>& steps) {
  constexpr std::string_view kGpt2Words =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  if (settings["add_prefix_space"].Flag(true)) {
    steps.push_back(Respelling([](Word& word) {
      if (!word.text.starts_with(' ')) word.text.insert(0, 1, ' ');
    }));
  }
  if (settings["use_regex"].Flag(true)) {
    steps.emplace_back(Split{RegexPattern(kGpt2Words, settings), Behavior::kIsolated});
  }
  steps.push_back(Respelling([](Word& word) {
    std::string spelled;
    for (const uint8_t byte : word.text) spelled += ToUtf8(kByteLevelAlphabet[byte]);
    word.text = std::move(spelled);
  }));
}

void AddMetaspace(const Settings& settings, std::vector<PreTokenizer>& steps) {
  const Metaspace space(settings);
  steps.push_back(Respelling([space](Word& word) {
    word.text = Replace(word.text, " ", space.mark);
    const bool prepend = space.prepend == Metaspace::Prepend::kAlways ||
                         (space.prepend == Metaspace::Prepend::kFirst && word.starts_input);
    if (prepend && !word.text.starts_with(space.mark)) word.text.insert(0, space.mark);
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

}  // namespace

PreTokenizer LoadPreTokenizer(const Settings& settings) {
  std::vector<PreTokenizer> steps;
  for (const Settings& step : Steps(settings, "pretokenizers")) AddStep(step, steps);
  return [steps = std::move(steps)](std::vector<Word>& words) {
    for (const PreTokenizer& step : steps) HVM_RETURN_IF_ERROR(step(words));
    return absl::OkStatus();
  };
}

}  // namespace hvm::text
