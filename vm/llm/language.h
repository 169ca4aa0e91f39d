// The part of a language model that deals in text: its description, tokenizer and chat template.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/language_model.h"
#include "vm/loader/model.h"
#include "vm/text/chat_template.h"
#include "vm/text/tokenizer.h"

namespace hvm::vm::llm {

// A part that is missing or cannot be loaded fails only the requests that need it.
struct Language {
  // Fails if the model is of another kind.
  static absl::StatusOr<Language> Load(const Model& model, schema::LanguageModel::Kind kind);

  // The chat's special tokens are the model's, whatever is given.
  absl::StatusOr<std::vector<int32_t>> EncodeChat(text::Chat chat) const;
  absl::Status CheckIds(std::span<const int32_t> tokens) const;

  schema::LanguageModel description;
  absl::StatusOr<text::Tokenizer> tokenizer;
  absl::StatusOr<text::ChatTemplate> chat_template;
};

}  // namespace hvm::vm::llm
