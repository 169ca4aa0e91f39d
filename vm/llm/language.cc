#include "vm/llm/language.h"

#include <algorithm>
#include <string>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/json.h"

namespace hvm::vm::llm {
namespace {

using Kind = schema::LanguageModel::Kind;

// Prose has about four bytes to a token.
constexpr size_t kMaxBytesPerToken = 128;
constexpr size_t kFreeTextBytes = 1 << 20;

absl::Status CheckKind(const Model& model, Kind kind) {
  if (!model.language_model()) {
    return Invalid("the model takes tensors, not text; compile a Hugging Face checkpoint for that");
  }
  if (model.language_model()->kind == kind) return absl::OkStatus();
  return Invalid(kind == Kind::kDecoder
                     ? "the model is an encoder: it embeds or scores text, and generates none"
                     : "the model is a decoder: it generates text, and embeds or scores none");
}

}  // namespace

absl::StatusOr<Language> Language::Load(const Model& model, Kind kind) {
  HVM_RETURN_IF_ERROR(CheckKind(model, kind));
  Language language = {
      .description = model.language_model().value_or(schema::LanguageModel()),
      .tokenizer = Invalid("the model has no tokenizer, so it takes only token ids; compile it "
                           "from a checkpoint that has tokenizer.json"),
      .chat_template = Invalid("the model has no chat template; give it a plain prompt")};
  HVM_ASSIGN_OR_RETURN(const auto tokenizer, model.ReadAsset(schema::kTokenizerAsset));
  if (tokenizer) language.tokenizer = text::Tokenizer::Load(*tokenizer);
  HVM_ASSIGN_OR_RETURN(const auto source, model.ReadAsset(schema::kChatTemplateAsset));
  if (source) language.chat_template = text::ChatTemplate::Parse(*source);
  return language;
}

absl::StatusOr<std::string> Language::RenderChat(text::Chat chat) const {
  HVM_RETURN_IF_ERROR(tokenizer.status());
  HVM_RETURN_IF_ERROR(chat_template.status());
  text::Dict entries;
  for (const auto& [name, token] : description.special_tokens) {
    entries.emplace_back(text::Value::String(name), text::Value::String(token));
  }
  HVM_ASSIGN_OR_RETURN(const std::string special_tokens,
                       text::WriteJson(text::Value::Of(std::move(entries)), {}, SIZE_MAX));
  chat.special_tokens = special_tokens;
  return chat_template->Render(chat);
}

absl::StatusOr<text::Encoding> Language::EncodeForContext(std::string_view text,
                                                          std::optional<std::string_view> pair,
                                                          text::EncodeOptions options) const {
  HVM_RETURN_IF_ERROR(tokenizer.status());
  const size_t context = description.context_length;
  const bool truncates = options.max_length.has_value();
  const char* advice =
      description.kind == Kind::kEncoder ? "; shorten it, or ask to truncate it" : "; shorten it";
  // Normalising cannot stop early.
  const size_t most_bytes = std::max(kMaxBytesPerToken * context, kFreeTextBytes);
  if (const size_t bytes = text.size() + pair.value_or("").size();
      bytes > most_bytes && !truncates) {
    return Invalid("the text has ", bytes, " bytes, but the model's context holds ", context,
                   " tokens, for which the limit is ", most_bytes, " bytes", advice);
  }
  options.enough = 2 * context;
  HVM_ASSIGN_OR_RETURN(text::Encoding encoding, pair ? tokenizer->EncodePair(text, *pair, options)
                                                     : tokenizer->Encode(text, options));
  if (encoding.is_partial && !truncates) {
    return Invalid("the text has more than ", options.enough,
                   " tokens, but the model's context holds ", context, advice);
  }
  return encoding;
}

absl::Status Language::CheckIds(std::span<const int32_t> tokens) const {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && tokens[i] < description.vocabulary) continue;
    return Invalid("token ", i, " has the id ", tokens[i], ", but the model's ids are 0 to ",
                   description.vocabulary - 1);
  }
  return absl::OkStatus();
}

}  // namespace hvm::vm::llm
