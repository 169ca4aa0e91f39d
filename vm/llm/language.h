// The part of a language model that deals in text: its description, tokenizer and chat template.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/language_model.h"
#include "vm/loader/model.h"
#include "vm/text/chat_template.h"
#include "vm/text/tokenizer.h"

namespace hvm::vm::llm {

// A part that is missing or cannot be loaded fails only the requests that need it.
struct Language {
  // Fails if the model is of another kind. `chat_template` replaces all of the model's own.
  static absl::StatusOr<Language> Load(const Model& model, schema::LanguageModel::Kind kind,
                                       std::optional<std::string_view> chat_template = {});
  using AssetReader =
      absl::FunctionRef<absl::StatusOr<std::optional<std::string>>(const char* name)>;
  static absl::StatusOr<Language> Load(schema::LanguageModel description, AssetReader read);

  // Refuses a text that is far beyond the context as soon as it is seen to be, and so takes little
  // time over it. One that is a little too long is for the caller to refuse, by its exact length.
  absl::StatusOr<text::Encoding> EncodeForContext(std::string_view text,
                                                  std::optional<std::string_view> pair,
                                                  text::EncodeOptions options) const;
  // What a user or a tool wrote gives no control token. The chat's special tokens are the model's,
  // whatever is given. `must_fit` refuses as EncodeForContext does.
  absl::StatusOr<text::Encoding> EncodeChat(text::Chat chat, bool must_fit) const;
  // A chat also ends at the tokenizer's EOS token, which the model's settings often leave out.
  std::vector<int32_t> EndTokens(bool is_chat) const;
  absl::Status CheckIds(std::span<const int32_t> tokens) const;

  schema::LanguageModel description;
  absl::StatusOr<text::Tokenizer> tokenizer;
  absl::StatusOr<text::ChatTemplate> chat_template;
  // For a chat with tools, if the model has another for that.
  std::optional<absl::StatusOr<text::ChatTemplate>> tool_template;
  bool knows_think = false;  // Whether its templates or its tokenizer have </think>.
  std::string prompt;        // An encoder's, which goes before each text.
};

}  // namespace hvm::vm::llm
