#include <algorithm>
#include <cstring>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "vm/text/tokenizer/characters.h"
#include "vm/text/tokenizer/pattern.h"
#include "vm/text/tokenizer/stages.h"

namespace hvm::text {
namespace {

// NFKC can make a text 11 times as long.
constexpr size_t kMaxGrowth = 32;
constexpr size_t kMaxReplacementBytes = 256;

absl::Status CheckGrowth(size_t before, size_t after) {
  const size_t limit = (kMaxGrowth * before) + kMaxReplacementBytes;
  if (after <= limit) return absl::OkStatus();
  return vm::Invalid("the tokenizer's normalizer turns ", before, " bytes into ", after,
                     " or more, but the limit is ", limit);
}

// SentencePiece's table of replacements: the length of a double-array trie, the trie, and the
// zero-terminated strings that its leaves point to.
class CharacterMap {
 public:
  explicit CharacterMap(const Settings& settings) {
    std::string blob;
    uint32_t trie_bytes = 0;
    if (absl::Base64Unescape(settings.Text(), &blob) && blob.size() >= sizeof trie_bytes) {
      std::memcpy(&trie_bytes, blob.data(), sizeof trie_bytes);
      blob.erase(0, sizeof trie_bytes);
    }
    if (trie_bytes < sizeof(uint32_t) || trie_bytes > blob.size()) {
      settings.Fail("expected a SentencePiece character map in base64");
      return;
    }
    units_.resize(trie_bytes / sizeof(uint32_t));
    std::memcpy(units_.data(), blob.data(), units_.size() * sizeof(uint32_t));
    replacements_ = blob.substr(trie_bytes);
    size_t longest = 0;
    for (const auto replacement : absl::StrSplit(replacements_, '\0')) {
      longest = std::max(longest, replacement.size());
    }
    settings.Limit(longest, "bytes in a replacement", kMaxReplacementBytes);
  }

  // The tokenizers library replaces a short grapheme whole, by the rule for its shortest prefix.
  std::string operator()(std::string_view text) const {
    constexpr size_t kLongestGrapheme = 5;
    std::string normal;
    ForEachGrapheme(text, [&](std::string_view grapheme) {
      if (const auto whole = grapheme.size() <= kLongestGrapheme ? Find(grapheme) : std::nullopt) {
        normal += *whole;
        return;
      }
      for (std::string_view character : Characters(grapheme)) {
        normal += Find(character).value_or(character);
      }
    });
    return normal;
  }

 private:
  static uint32_t Offset(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) != 0 ? 8 : 0); }
  static uint32_t Label(uint32_t unit) { return unit & 0x800000FF; }
  static bool HasLeaf(uint32_t unit) { return (unit & 0x100) != 0; }

  std::optional<std::string_view> Find(std::string_view key) const {
    size_t node = Offset(units_[0]);
    for (const uint8_t byte : key) {
      node ^= byte;
      if (byte == 0 || node >= units_.size() || Label(units_[node]) != byte) break;
      const uint32_t unit = units_[node];
      node ^= Offset(unit);
      if (!HasLeaf(unit) || node >= units_.size()) continue;
      const size_t start = std::min<size_t>(units_[node] & 0x7FFFFFFF, replacements_.size());
      const std::string_view replacement = replacements_.c_str() + start;
      return replacement.substr(0, ValidPrefix(replacement));
    }
    return std::nullopt;
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

std::string Without(bool (*drop)(char32_t), std::string_view text) {
  std::string kept;
  for (std::string_view character : Characters(text)) {
    if (!drop(CodePoint(character))) kept += character;
  }
  return kept;
}

class BertNormalizer {
 public:
  explicit BertNormalizer(const Settings& settings)
      : clean_(settings["clean_text"].Flag(true)),
        space_ideographs_(settings["handle_chinese_chars"].Flag(true)),
        lowercase_(settings["lowercase"].Flag(true)),
        strip_accents_(settings["strip_accents"].Flag(lowercase_)) {}

  std::string operator()(std::string_view text) const {
    std::string normal;
    for (std::string_view character : Characters(text)) {
      const char32_t code = CodePoint(character);
      if (clean_ && IsUnprintable(code)) continue;
      if (clean_ && IsWhitespace(code)) {
        normal += ' ';
      } else if (space_ideographs_ && IsIdeograph(code)) {
        normal.append(" ").append(character).append(" ");
      } else {
        normal += character;
      }
    }
    if (strip_accents_) {
      normal = Without(IsNonspacingMark, NormalizeAsUnicode9(normal, NormalForm::kNfd));
    }
    return lowercase_ ? Lowercase(normal) : normal;
  }

 private:
  bool clean_;
  bool space_ideographs_;
  bool lowercase_;
  bool strip_accents_;
};

// For a step that looks at no more than a grapheme. A user's combining mark therefore cannot alter
// the template's character before it.
Normalizer Rewriting(std::function<std::string(std::string_view)> rewrite) {
  return [rewrite = std::move(rewrite)](MarkedText& text) {
    text = text.Rewritten(rewrite);
    return absl::OkStatus();
  };
}

Normalizer ToForm(NormalForm form) {
  return Rewriting([form](std::string_view text) { return NormalizeAsUnicode9(text, form); });
}

Normalizer Replacing(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](MarkedText& text) {
    const std::string_view view = text.view();
    if (view.empty()) return absl::OkStatus();
    MarkedText replaced;
    size_t done = 0;
    HVM_RETURN_IF_ERROR(pattern(view, [&](Match match) {
      replaced.Append(text, view.substr(done, match.begin - done));
      replaced.Append(content, text.TrustOf(view.substr(match.begin, match.end - match.begin)));
      done = match.end;
      return CheckGrowth(view.size(), replaced.size());
    }));
    text = std::move(replaced.Append(text, view.substr(done)));
    return absl::OkStatus();
  };
}

Normalizer Prepending(std::string prefix) {
  return [prefix = std::move(prefix)](MarkedText& text) {
    if (text.size() == 0) return absl::OkStatus();
    text = std::move(MarkedText(prefix, text.TrustOf(text.view().substr(0, 1))).Append(text));
    return absl::OkStatus();
  };
}

Normalizer Stripping(bool left, bool right) {
  return [left, right](MarkedText& text) {
    const std::string_view rest = left ? StripLeft(text.view(), IsWhitespace) : text.view();
    text = text.Part(right ? StripRight(rest, IsWhitespace) : rest);
    return absl::OkStatus();
  };
}

Normalizer LoadStep(const Settings& step) {
  const std::string type = step["type"].Text();
  if (type == "NFC") return ToForm(NormalForm::kNfc);
  if (type == "NFD") return ToForm(NormalForm::kNfd);
  if (type == "NFKC") return ToForm(NormalForm::kNfkc);
  if (type == "NFKD") return ToForm(NormalForm::kNfkd);
  if (type == "Lowercase") return Rewriting(Lowercase);
  if (type == "BertNormalizer") return Rewriting(BertNormalizer(step));
  if (type == "Precompiled") return Rewriting(CharacterMap(step["precompiled_charsmap"]));
  if (type == "Replace") return Replacing(LoadPattern(step["pattern"]), step["content"].Text());
  if (type == "StripAccents") {
    return Rewriting([](std::string_view text) { return Without(IsMark, text); });
  }
  if (type == "Prepend") return Prepending(step["prepend"].Text());
  if (type == "Strip")
    return Stripping(step["strip_left"].Flag(true), step["strip_right"].Flag(true));
  step.Refuse(Quoted(type));
  return {};
}

}  // namespace

Normalizer LoadNormalizer(const Settings& settings) {
  std::vector<Normalizer> steps;
  for (const Settings& step : Steps(settings, "normalizers")) steps.push_back(LoadStep(step));
  return [steps = std::move(steps)](MarkedText& text) {
    const size_t before = text.size();
    for (const Normalizer& step : steps) {
      HVM_RETURN_IF_ERROR(step(text));
      HVM_RETURN_IF_ERROR(CheckGrowth(before, text.size()));
    }
    return absl::OkStatus();
  };
}

}  // namespace hvm::text
