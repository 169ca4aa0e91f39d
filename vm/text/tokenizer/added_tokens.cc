#include "vm/text/tokenizer/added_tokens.h"

#include <algorithm>

#include "schema/base/status.h"

namespace hvm::text {
namespace {

bool IsWordCharacter(std::string_view character) {
  const char32_t code = CodePoint(character);
  const std::string_view category = Category(code);
  const bool joiner = code == 0x200C || code == 0x200D;
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || joiner;
}

bool TouchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && IsWordCharacter(LastCharacter(before))) ||
         (!after.empty() && IsWordCharacter(FirstCharacter(after)));
}

// Words and runs of spaces are vocabulary, wherever they appear.
bool IsPlain(std::string_view token) {
  return StripLeft(token,
                   [](char32_t code) {
                     return IsWhitespace(code) || code == U'▁' || IsWordCharacter(ToUtf8(code));
                   })
      .empty();
}

bool HasBars(std::string_view token) {
  return token.starts_with("<|") || token.starts_with("<｜") || token.ends_with("|>");
}

}  // namespace

AddedTokens::AddedTokens(const Settings& settings, const Vocabulary& vocabulary,
                         const Normalizer& normalize, const Settings& overrides,
                         std::string_view template_text)
    : splits_special_(overrides["split_special_tokens"].Flag(false)) {
  if (!settings.present()) return;
  std::vector<PrefixIndex::Entry> raw;
  std::vector<PrefixIndex::Entry> normal;
  auto next_id = static_cast<int32_t>(vocabulary.size());
  for (const Settings& entry : settings.Items()) {
    const std::string content = entry["content"].Text();
    if (content.empty() || Find(content) != nullptr) continue;
    // The tokenizers library numbers them so, whatever ids the file gives.
    const std::optional<int32_t> known = vocabulary.Find(content);
    AddedToken& token = tokens_.emplace_back(AddedToken{
        .id = known ? *known : next_id++,
        .content = content,
        .spelling = content,
        .special = entry["special"].Flag(false),
        .single_word = entry["single_word"].Flag(false),
        .strip_left = entry["lstrip"].Flag(false),
        .strip_right = entry["rstrip"].Flag(false),
    });
    const bool normalized = entry["normalized"].Flag(!token.special);
    if (normalized && settings.ok()) {
      MarkedText spelling = Trusted(content);
      if (absl::Status status = normalize(spelling); !status.ok()) entry.Fail(status.message());
      token.spelling = spelling.view();
    }
    entry.Limit(token.spelling.size(), "bytes", kMaxTokenBytes);
    (normalized ? normal : raw).push_back({token.spelling, token.id});
    by_id_[token.id] = &token;
    by_content_[token.content] = &token;
    end_id_ = std::max(end_id_, token.id + 1);
  }
  raw_ = PrefixIndex(std::move(raw));
  normal_ = PrefixIndex(std::move(normal));
  if (settings.ok()) FindControlTokens(overrides["chat_control_tokens"], template_text);
}

// Not all are flagged special: Qwen's <tool_call> is not. Other added tokens, such as Gemma's
// <table>, are vocabulary that a user's text must get.
void AddedTokens::FindControlTokens(const Settings& listed, std::string_view template_text) {
  if (listed.present()) {
    for (const Settings& content : listed.Items()) {
      const auto found = by_content_.find(content.Text());
      if (found != by_content_.end()) found->second->is_control = true;
    }
    return;
  }
  std::vector<PrefixIndex::Entry> markers;
  for (int32_t i = 0; i < std::ssize(tokens_); ++i) {
    AddedToken& token = tokens_[i];
    token.is_control |= HasBars(token.content);
    if (!token.is_control && !IsPlain(token.content)) markers.push_back({token.content, i});
  }
  const PrefixIndex index(std::move(markers));
  for (; !template_text.empty(); template_text.remove_prefix(1)) {
    index.ForEachPrefix(template_text,
                        [&](const auto& entry) { tokens_[entry.id].is_control = true; });
  }
}

const AddedToken* AddedTokens::Find(int32_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

const AddedToken* AddedTokens::Find(std::string_view content) const {
  const auto found = by_content_.find(content);
  return found == by_content_.end() ? nullptr : found->second;
}

absl::Status AddedTokens::Split(const PrefixIndex& index, std::string_view text,
                                const MarkedText* marks, Visitor visit) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const PrefixIndex::Entry* match = nullptr;  // The longest that the text may spell.
    index.ForEachPrefix(text.substr(at), [&](const PrefixIndex::Entry& entry) {
      if (marks == nullptr ||
          marks->TrustOf(text.substr(at, entry.token.size())) == Trust::kTrusted ||
          !Find(entry.id)->is_control) {
        match = &entry;
      }
    });
    if (match == nullptr) {
      ++at;
      continue;
    }
    const size_t begin = std::exchange(at, at + match->token.size());
    const AddedToken* token = Find(match->id);
    if (token->special && splits_special_) continue;
    if (token->single_word && TouchesWord(text.substr(0, begin), text.substr(at))) continue;
    std::string_view before = text.substr(done, std::max(begin, done) - done);
    if (token->strip_left) before = StripRight(before, IsWhitespace);
    if (!before.empty()) HVM_RETURN_IF_ERROR(visit({before}));
    HVM_RETURN_IF_ERROR(visit({match->token, token}));
    done = token->strip_right
               ? text.size() - StripLeft(text.substr(std::max(at, done)), IsWhitespace).size()
               : at;
  }
  return done < text.size() ? visit({text.substr(done)}) : absl::OkStatus();
}

}  // namespace hvm::text
