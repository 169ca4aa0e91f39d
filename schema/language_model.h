// What the compiler and the VM agree on about a language model: the assets in its file, and the
// inputs and outputs of its functions. Tensors are matched by name, so their order is free.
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

struct LanguageModel {
  enum class Kind : uint8_t { kDecoder, kEncoder };

  Kind kind = Kind::kDecoder;
  int32_t context_length = 0;  // The most tokens in a sequence.
  int32_t vocabulary = 0;      // Token ids are below this.
  // What a chat template calls them, as in {"bos_token", "<s>"}.
  std::map<std::string, std::string> special_tokens;

  // The rest is for decoders.
  int32_t page_size = 0;  // Tokens in a page of the KV cache.
  // If every layer has a sliding window, the widest of them, the token itself included. Else 0.
  int32_t window = 0;
  std::vector<int32_t> end_tokens;
  Sampling sampling;  // For what a request leaves unset.
  // These hold for every request, and mean what they do in transformers' GenerationConfig.
  std::vector<int32_t> suppress_tokens;             // Never chosen.
  std::vector<int32_t> begin_suppress_tokens;       // Never chosen as an answer's first token.
  std::vector<std::vector<int32_t>> bad_words_ids;  // The last of each never follows the others.
  std::vector<std::string> stop_strings;

  bool operator==(const LanguageModel&) const = default;
};

std::string Encode(const LanguageModel& model);
absl::StatusOr<LanguageModel> DecodeLanguageModel(std::string_view bytes);

// A decoder has two functions, each of which advances B sequences and samples a token for each.
// "prefill" takes T tokens, at least one of each sequence, and "decode" one of each, so its T is B.
// Both have all of the tensors below, used or not. T, B, W, P and S are symbols of at least 1.
//
// The last sequences of "decode" may be padding: token 0, position 0, length 0, cache slot -1,
// greedy, no count row. They must change no state, and their outputs mean nothing. "prefill" is
// never padded.
namespace decoder {

inline constexpr const char* kPrefill = "prefill";
inline constexpr const char* kDecode = "decode";

inline constexpr int32_t kMaxSequences = 1024;  // B and S are at most this.
inline constexpr int32_t kMaxTokens = 8192;     // T is at most this.

// ---- Inputs

// i32[T]. A token id or, if negative, previous_tokens[-1 - token].
inline constexpr const char* kTokens = "tokens";
// i32[kMaxSequences]. It starts with the step before's next_tokens, which the host has not yet
// seen. This step's next_tokens is the same memory, so only what comes before sampling may read it.
inline constexpr const char* kPreviousTokens = "previous_tokens";
// i32[T]. Each token's place in its sequence, from 0.
inline constexpr const char* kPositions = "positions";
// i32[T]. Where each token's key and value go: page * page_size + position % page_size.
inline constexpr const char* kCacheSlots = "cache_slots";
// i32[B + 1]. Sequence b has the tokens from starts[b] to before starts[b + 1].
inline constexpr const char* kStarts = "starts";
// i32[B]. Each sequence's length with this step's tokens, which are its last. It is at most
// W * page_size and the context length.
inline constexpr const char* kLengths = "lengths";
// i32[B, W]. Position p of sequence b is in page page_table[b, p / page_size]. Every entry is below
// P. Sequences may share pages, but never one that this step writes. W grows in coarse steps.
inline constexpr const char* kPageTable = "page_table";

// f32[B, kRealColumns] and i32[B, kIntegerColumns]. Sampling applies to a row of logits, in order:
//  1. If it has a count row, to each token with an entry c != 0 there: a positive logit is divided
//     by the repetition penalty and another multiplied by it; then, if n = c / 2 is not 0,
//     presence penalty + n * frequency penalty is subtracted.
//  2. Temperature 0 takes the first of the largest logits. Otherwise they are divided by it.
//  3. Top-k, unless it is 0, keeps the k largest. Top-p keeps the fewest largest of those that have
//     that share of their probability, and at least one. Min-p keeps those with at least that share
//     of the largest's probability. Ties with the smallest kept logit are kept.
//  4. One is drawn, by random bits that depend on the seed and the length but not on the batch.
//  5. If it has a count row, the token's entry there grows by 2.
inline constexpr const char* kSamplingReals = "sampling_reals";
inline constexpr const char* kSamplingIntegers = "sampling_integers";
enum RealColumn : uint8_t {
  kTemperature,
  kTopP,
  kMinP,
  kRepetitionPenalty,
  kPresencePenalty,
  kFrequencyPenalty,
  kRealColumns,
};
enum IntegerColumn : uint8_t {
  kTopK,
  kSeedLow,
  kSeedHigh,
  kCountRow,  // A row of token_counts that no other sequence has, or -1.
  kIntegerColumns,
};

// ---- State: inputs that kernels write in place, and that both functions share

// [P, ...] of any type. The other axes are constant and the compiler's to choose: together they are
// one page, for all layers. It may exceed 2^31 elements. A position that is beyond its sequence's
// length, or that no token of the step has in its window, may hold any bits, NaN included.
inline constexpr const char* kKvCache = "kv_cache";
// i32[S, vocabulary]. Twice the times that a token was generated, plus 1 if it is in the prompt.
// The VM fills a row before its first use.
inline constexpr const char* kTokenCounts = "token_counts";

// ---- Outputs, each for the last token of each sequence

inline constexpr const char* kNextTokens = "next_tokens";  // i32[B]
// f32[B]. log_softmax(logits) at the next token, with no penalty or temperature.
inline constexpr const char* kLogProbabilities = "log_probabilities";
inline constexpr const char* kLogits = "logits";  // f32[B, vocabulary]. Sampling leaves them as is.

}  // namespace decoder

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
