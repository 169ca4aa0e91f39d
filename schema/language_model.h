// What the compiler and the VM agree on about a language model: the assets in its file, and an
// encoder's inputs and outputs. step.h has a decoder's.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/sampling.h"

namespace hvm::schema {

// Assets. A model without a tokenizer takes and gives token ids only.
inline constexpr const char* kLanguageModelAsset = "language_model";  // From Encode, below.
inline constexpr const char* kTokenizerAsset = "tokenizer.json";
inline constexpr const char* kChatTemplateAsset = "chat_template.jinja";

// The state of some of a decoder's layers, which the VM allocates in pages as sequences grow. Its
// layers and its element type are those of its tensor in step.h.
struct StatePool {
  enum class Kind : uint8_t {
    kPaged,     // A token reads every position before it.
    kWindowed,  // It reads only the last `window`, its own included. Earlier pages are freed.
    // A sequence has one slot of `slot_pages`, which each token updates. Only the last pool can be.
    kRecurrent,
  };

  static constexpr int32_t kMaxSlotPages = 1 << 16;

  Kind kind = Kind::kPaged;
  int32_t window = 0;
  int32_t slot_pages = 0;

  bool operator==(const StatePool&) const = default;
};

struct LanguageModel {
  enum class Kind : uint8_t { kDecoder, kEncoder };

  Kind kind = Kind::kDecoder;
  int32_t context_length = 0;  // The most tokens in a sequence.
  int32_t vocabulary = 0;      // Token ids are below this.
  // What a chat template calls them, as in {"bos_token", "<s>"}.
  std::map<std::string, std::string> special_tokens;

  // The rest is for decoders.
  int32_t page_size = 0;  // Tokens in a page of the KV cache.
  std::vector<StatePool> pools = {StatePool()};
  std::vector<int32_t> end_tokens;
  Sampling sampling;  // For what a request leaves unset.
  // These hold for every request, and mean what they do in transformers' GenerationConfig.
  std::vector<int32_t> suppress_tokens;             // Never chosen.
  std::vector<int32_t> begin_suppress_tokens;       // Never chosen as an answer's first token.
  std::vector<std::vector<int32_t>> bad_words_ids;  // The last of each never follows the others.
  std::vector<std::string> stop_strings;
  bool hides_nan = false;  // Whether its sampler takes a NaN logit for -inf, and reports nothing.

  bool operator==(const LanguageModel&) const = default;
};

std::string Encode(const LanguageModel& model);
absl::StatusOr<LanguageModel> DecodeLanguageModel(std::string_view bytes);

// An encoder has one function. Its inputs are i32[batch, sequence], padded on the right with id 0
// and mask 0, and its one output is f32[batch, N].
namespace encoder {

inline constexpr const char* kInputIds = "input_ids";
inline constexpr const char* kAttentionMask = "attention_mask";
inline constexpr const char* kTokenTypeIds = "token_type_ids";  // Only if the model has types.

inline constexpr const char* kEmbedding = "embedding";  // Pooled, and normalised if it should be.
inline constexpr const char* kScores = "scores";        // Or a head's logits.

}  // namespace encoder
}  // namespace hvm::schema
