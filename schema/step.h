// The step contract: the tensors that a decoder's functions may take and give.
//
// A decoder has two functions that advance B sequences. "prefill" takes T tokens, at least one of
// each sequence, and "decode" one of each, so its T is B. Both give the logits of R of those
// tokens, and sample a token from each row. An optional third, "sample", takes those logits and
// samples again under masks of allowed tokens, which the host works out while the other runs.
//
// A function declares the inputs that it wants, in any order. The VM fills just those, with as many
// columns as the function declares. So the contract grows by a tensor or by a last column, and an
// older file is one that declares less.
//
// The last sequences of "decode" may be padding: token 0, position 0, length 0, cache slot -1,
// no state pages, greedy, no count row. They must change no state, and their outputs mean nothing.
// "prefill" is never padded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "schema/dtype.h"
#include "schema/sampling.h"

namespace hvm::schema::decoder {

inline constexpr const char* kPrefill = "prefill";
inline constexpr const char* kDecode = "decode";
inline constexpr const char* kSample = "sample";

inline constexpr int32_t kMaxSequences = 1024;  // B, R and S are at most this.
inline constexpr int32_t kMaxTokens = 8192;     // T is at most this.

// The size of an input along one axis. Each is at least 1.
enum class Extent : uint8_t {
  kNone,        // There is no such axis.
  kTokens,      // T
  kSequences,   // B
  kBoundaries,  // B + 1
  kLogitRows,   // R
  kTableWidth,  // W, which grows in coarse steps. Pools of one kind and window have the same.
  kBiases,      // N, which grows in coarse steps.
  kMasks,       // M
  kMaskWords,   // MaskWords(vocabulary)
  kSnapshots,   // kMaxSnapshots
  kSlotPages,   // kSlots times the recurrent pool's slot_pages
  kColumns,     // A constant of the file's choosing.
};

// An input that the VM writes for each step.
struct Input {
  const char* name;
  DType dtype;
  Extent rows;
  Extent columns = Extent::kNone;
};

// ---- The batch

// A token id or, if negative, previous_tokens[-1 - token].
inline constexpr Input kTokens = {"tokens", DType::kI32, Extent::kTokens};
// Each token's place in its sequence, from 0.
inline constexpr Input kPositions = {"positions", DType::kI32, Extent::kTokens};
// Sequence b has the tokens from starts[b] to before starts[b + 1].
inline constexpr Input kStarts = {"starts", DType::kI32, Extent::kBoundaries};
// Each sequence's length with this step's tokens, which are its last.
inline constexpr Input kLengths = {"lengths", DType::kI32, Extent::kSequences};
// The tokens whose logits are wanted, as rising indices into `tokens`. Each sequence's last is
// among them. Without this input there are no others, and R is B.
inline constexpr Input kLogitRows = {"logit_rows", DType::kI32, Extent::kLogitRows};

// i32[kMaxSequences]. It starts with the step before's next_tokens, which the host has not yet
// seen. This step's next_tokens is the same memory, so only what comes before sampling may read it.
inline constexpr const char* kPreviousTokens = "previous_tokens";

// ---- State pools. Each of LanguageModel::pools has its own tensors of these names.

inline std::string NameInPool(const char* name, size_t pool) {
  return pool == 0 ? name : name + ("." + std::to_string(pool));
}

// State: [P, ...] of any type. The other axes are constant and the compiler's to choose: together
// they are one page, for all of the pool's layers. Every pool's page has the same size in bytes,
// and their tensors are the same memory, of which the VM lends each page to one pool at a time.
// It may exceed 2^31 elements. A position that is beyond its sequence's length, or that no token of
// the step has in its window, may hold any bits, NaN included.
inline constexpr const char* kKvCache = "kv_cache";
// Where each token's key and value go: page * page_size + position % page_size.
inline constexpr Input kCacheSlots = {"cache_slots", DType::kI32, Extent::kTokens};
// Position p of sequence b is in page page_table[b, p / page_size]. Every entry is below P.
// Sequences may share pages, but never one that this step writes.
inline constexpr Input kPageTable = {"page_table", DType::kI32, Extent::kSequences,
                                     Extent::kTableWidth};
// If a pool has this input, its table leaves out the pages that a sequence has given back. The
// table's positions, and these lengths, then count from the first page that is left.
inline constexpr Input kCacheLengths = {"cache_lengths", DType::kI32, Extent::kSequences};

// A recurrent pool has the next two, by these very names, in place of those three. Its state lies
// in slots, each of which is slot_pages pages from anywhere in the cache. A step takes each
// sequence's state from one slot and leaves it in another, which may be the same, and on the way it
// may copy it to snapshots.
inline constexpr int kMaxSnapshots = 2;
enum Slot : uint8_t { kOrigin, kDestination, kFirstSnapshot };
inline constexpr int kSlots = kFirstSnapshot + kMaxSnapshots;
// The pages of each Slot in turn, which are -1 if there is none. With no origin, the state is
// zeros.
inline constexpr Input kStatePages = {"state_pages", DType::kI32, Extent::kSequences,
                                      Extent::kSlotPages};
// How many of the sequence's tokens in this step come before each snapshot, or 0 if there is none.
inline constexpr Input kSnapshotTokens = {"snapshot_tokens", DType::kI32, Extent::kSequences,
                                          Extent::kSnapshots};

// ---- Sampling. It applies to each row of logits, in this order:
//  1. The tokens outside its mask, if it has one, are banned, and its biases are added.
//  2. If it has a count row, to each token with an entry c != 0 there: a positive logit is divided
//     by the repetition penalty and another multiplied by it; then, if n = c / 2 is not 0,
//     presence penalty + n * frequency penalty is subtracted.
//  3. Temperature 0 takes the first of the largest logits. Otherwise they are divided by it.
//  4. Top-k, unless it is 0, keeps the k largest. Top-p keeps the fewest largest of those that have
//     that share of their probability, and at least one. Min-p keeps those with at least that share
//     of the largest's probability. Ties with the smallest kept logit are kept.
//  5. One is drawn, by random bits that depend on the seed and the position but not on the batch.
//  6. If it has a count row, the token's entry there grows by 2.

// These have a column for each of kSamplingOptions of their type.
inline constexpr Input kSamplingReals = {"sampling_reals", DType::kF32, Extent::kLogitRows,
                                         Extent::kColumns};
inline constexpr Input kSamplingIntegers = {"sampling_integers", DType::kI32, Extent::kLogitRows,
                                            Extent::kColumns};
// The columns of sampling_integers that are no options.
enum IntegerColumn : uint8_t {
  kSeedLow = 1,
  kSeedHigh,
  kCountRow,   // A row of token_counts that no other row has, or -1.
  kBiasBegin,  // The row's biases are those from this one to before the next column's.
  kBiasEnd,
};

constexpr int ColumnsOfOptions(bool integers) {
  int count = 0;
  for (const SamplingOption& option : kSamplingOptions) {
    if (option.is_integer() == integers) count = std::max(count, option.column + 1);
  }
  return count;
}
inline constexpr int kRealColumns = ColumnsOfOptions(false);
inline constexpr int kIntegerColumns = std::max(ColumnsOfOptions(true), kBiasEnd + 1);

// What to add to which logits. Each row's are sorted by token, and -inf bans a token.
inline constexpr Input kBiasTokens = {"bias_tokens", DType::kI32, Extent::kBiases};
inline constexpr Input kBiasValues = {"bias_values", DType::kF32, Extent::kBiases};

// State: i32[S, vocabulary]. Twice the times that a token was generated, plus 1 if it is in the
// prompt. The VM fills a row before its first use.
inline constexpr const char* kTokenCounts = "token_counts";

// ---- "sample" takes these, what sampling takes, and `logits`. It gives the other two outputs.

// The position of the token that each row draws.
inline constexpr Input kNextPositions = {"next_positions", DType::kI32, Extent::kLogitRows};
// Each row's mask, as a row of token_masks, or -1 for none.
inline constexpr Input kMaskRows = {"mask_rows", DType::kI32, Extent::kLogitRows};
// Token t is allowed if bit t % 32 of word t / 32 is set.
inline constexpr Input kTokenMasks = {"token_masks", DType::kI32, Extent::kMasks,
                                      Extent::kMaskWords};

constexpr int64_t MaskWords(int64_t vocabulary) { return (vocabulary + 31) / 32; }

// ---- Outputs

inline constexpr const char* kNextTokens = "next_tokens";  // i32[R]
// f32[R]. log_softmax(logits) at the next token, with no mask, bias, penalty or temperature. It is
// NaN if any of the row's logits is NaN or +inf.
inline constexpr const char* kLogProbabilities = "log_probabilities";
inline constexpr const char* kLogits = "logits";  // f32[R, vocabulary]. Sampling leaves them as is.

}  // namespace hvm::schema::decoder
