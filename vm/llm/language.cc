#include "vm/llm/language.h"

#include <algorithm>
#include <string>
#include <utility>

#include "schema/base/status.h"
#include "schema/tokenizer_assets.h"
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

absl::StatusOr<text::Encoding> EncodeWithin(
    const schema::LanguageModel& description, size_t bytes, text::EncodeOptions options,
    absl::FunctionRef<absl::StatusOr<text::Encoding>(const text::EncodeOptions&)> encode) {
  const size_t context = description.context_length;
  const bool truncates = options.max_length.has_value();
  const char* advice =
      description.kind == Kind::kEncoder ? "; shorten it, or ask to truncate it" : "; shorten it";
  // Normalising cannot stop early.
  const size_t most_bytes = std::max(kMaxBytesPerToken * context, kFreeTextBytes);
  if (bytes > most_bytes && !truncates) {
    return Invalid("the text has ", bytes, " bytes, but the model's context holds ", context,
                   " tokens, for which the limit is ", most_bytes, " bytes", advice);
  }
  options.enough = 2 * context;
  HVM_ASSIGN_OR_RETURN(text::Encoding encoding, encode(options));
  if (encoding.is_partial && !truncates) {
    return Invalid("the text has more than ", options.enough,
                   " tokens, but the model's context holds ", context, advice);
  }
  return encoding;
}

}  // namespace

absl::StatusOr<Language> Language::Load(const Model& model, Kind kind,
                                        std::optional<std::string_view> chat_template) {
  HVM_RETURN_IF_ERROR(CheckKind(model, kind));
  if (chat_template) {
    const absl::Status parsed = text::ChatTemplate::Parse(*chat_template).status();
    if (!parsed.ok()) return Invalid("cannot use the given chat template: ", parsed.message());
  }
  const auto read = [&](const char* name) -> absl::StatusOr<std::optional<std::string>> {
    const std::string_view asset = name;
    if (chat_template && asset == schema::kChatTemplateAsset) return std::string(*chat_template);
    if (chat_template && asset == schema::kToolTemplateAsset) return std::nullopt;
    return model.ReadAsset(name);
  };
  return Load(model.language_model().value_or(schema::LanguageModel()), read);
}

absl::StatusOr<Language> Language::Load(schema::LanguageModel description, AssetReader read) {
  Language language = {
      .description = std::move(description),
      .tokenizer = Invalid("the model has no tokenizer, so it takes only token ids; compile it "
                           "from a checkpoint that has tokenizer.json"),
      .chat_template = Invalid("the model has no chat template; give it a plain prompt")};
  // What tells the control tokens from the tokenizer's other added tokens.
  std::string template_text;
  for (const auto& [name, token] : language.description.special_tokens) template_text += token;
  const auto parse = [&](const std::string& source) {
    absl::StatusOr<text::ChatTemplate> parsed = text::ChatTemplate::Parse(source);
    if (parsed.ok()) template_text += parsed->OwnText();
    return parsed;
  };
  HVM_ASSIGN_OR_RETURN(const auto chat, read(schema::kChatTemplateAsset));
  if (chat) language.chat_template = parse(*chat);
  HVM_ASSIGN_OR_RETURN(const auto tool_chat, read(schema::kToolTemplateAsset));
  if (tool_chat) language.tool_template = parse(*tool_chat);
  HVM_ASSIGN_OR_RETURN(const auto prompt, read(schema::kPromptAsset));
  language.prompt = prompt.value_or("");
  HVM_ASSIGN_OR_RETURN(const auto tokenizer, read(schema::kTokenizerAsset));
  HVM_ASSIGN_OR_RETURN(const auto overrides, read(schema::kTokenizerOverridesAsset));
  if (tokenizer)
    language.tokenizer = text::Tokenizer::Load(*tokenizer, overrides.value_or(""), template_text);
  language.knows_think = template_text.find("</think>") != std::string::npos ||
                         (language.tokenizer.ok() && language.tokenizer->FindToken("</think>"));
  return language;
}

absl::StatusOr<text::Encoding> Language::EncodeChat(text::Chat chat, bool must_fit) const {
  HVM_RETURN_IF_ERROR(tokenizer.status());
  const auto& chosen = tool_template && chat.has_tools() ? *tool_template : chat_template;
  HVM_RETURN_IF_ERROR(chosen.status());
  text::Dict entries;
  for (const auto& [name, token] : description.special_tokens) {
    entries.emplace_back(text::Value::String(name), text::Value::String(token));
  }
  HVM_ASSIGN_OR_RETURN(const text::MarkedText special_tokens,
                       text::WriteJson(text::Value::Of(std::move(entries)), {}, SIZE_MAX));
  chat.special_tokens = special_tokens.view();
  HVM_ASSIGN_OR_RETURN(const text::MarkedText prompt, chosen->Render(chat));
  const auto encode = [&](const text::EncodeOptions& options) {
    return tokenizer->Encode(prompt, options);
  };
  const text::EncodeOptions options = {.add_special_tokens = false};
  return must_fit ? EncodeWithin(description, prompt.size(), options, encode) : encode(options);
}

absl::StatusOr<text::Encoding> Language::EncodeForContext(std::string_view text,
                                                          std::optional<std::string_view> pair,
                                                          text::EncodeOptions options) const {
  HVM_RETURN_IF_ERROR(tokenizer.status());
  return EncodeWithin(description, text.size() + pair.value_or("").size(), options,
                      [&](const text::EncodeOptions& bounded) {
                        return pair ? tokenizer->EncodePair(text, *pair, bounded)
                                    : tokenizer->Encode(text, bounded);
                      });
}

std::vector<int32_t> Language::EndTokens(bool is_chat) const {
  std::vector<int32_t> ends = description.end_tokens;
  const auto eos = description.special_tokens.find("eos_token");
  if (!is_chat || !tokenizer.ok() || eos == description.special_tokens.end()) return ends;
  const int32_t id = tokenizer->FindToken(eos->second).value_or(description.vocabulary);
  if (id < description.vocabulary && std::ranges::count(ends, id) == 0) ends.push_back(id);
  return ends;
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
