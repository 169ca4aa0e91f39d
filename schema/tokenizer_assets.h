// The assets that complete a language model's tokenizer.json and chat template. All are optional.
#pragma once

namespace hvm::schema {

// A JSON object that says how transformers' tokenizer differs from the file.
//
// Its entries replace those of tokenizer.json, except that `model` replaces only the entries that
// it has. A TemplateProcessing without `special_tokens` names its tokens by their spelling, and a
// Unigram with `exact_scores` takes the nearest double to each score. It may also have:
//   truncation_side       "left" to drop the start of a text that is too long
//   token_type_ids        false if every token has type 0
//   split_special_tokens  true if no text can spell a special token
//   fill_token            an added token that asks for infilling, and so is refused
//   chat_control_tokens   the added tokens, besides the special ones, that a user cannot spell
inline constexpr const char* kTokenizerOverridesAsset = "tokenizer_overrides.json";

// Takes the chat template's place in a chat that has tools.
inline constexpr const char* kToolTemplateAsset = "additional_chat_templates/tool_use.jinja";

// Text that an encoder puts before each passage's text, which is the first of a pair.
inline constexpr const char* kPromptAsset = "prompt.txt";

}  // namespace hvm::schema
