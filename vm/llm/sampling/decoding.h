// How a sequence's tokens are chosen, and what is reported with each.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "schema/language_model.h"

namespace hvm::vm::llm {

struct Bias {
  int32_t token = 0;
  float value = 0;
};

struct Decoding {
  schema::Sampling sampling;
  uint64_t seed = 0;
  int32_t alternatives = 0;
  bool logits = false;
  std::vector<Bias> logit_bias;
  std::vector<int32_t> end_tokens;  // Banned until the answer has `min_tokens`.

  bool reads_counts() const;
};

absl::Status CheckSampling(const schema::SamplingOption& option, double value);
absl::Status CheckDecoding(const Decoding& decoding, int32_t vocabulary);

// The biases and bans, sorted by token, for the token that follows `answered` tokens of the answer.
// `tokens` is the sequence so far. It may lack its last token, unless BansFollowTokens.
std::vector<Bias> BiasesAfter(const schema::LanguageModel& model, const Decoding& decoding,
                              std::span<const int32_t> tokens, int32_t answered);
bool BansFollowTokens(const schema::LanguageModel& model);
// The most that BiasesAfter gives for a decoding that CheckDecoding accepts.
int64_t MostBiases(const schema::LanguageModel& model);

}  // namespace hvm::vm::llm
