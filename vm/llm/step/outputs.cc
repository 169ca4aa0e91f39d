#include "vm/llm/step/outputs.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "vm/llm/sampling/alternatives.h"

namespace hvm::vm::llm {
namespace {

bool AreBelowInfinity(std::span<const float> logits) {
  return std::ranges::count_if(logits, [](float logit) { return !(logit < INFINITY); }) == 0;
}

// Turns the sampler's token into the one at `position`, with all that its request asks for. The
// sampler's log-probability gives the softmax's sum, so the host takes no exponential.
void Detail(const Row& row, int32_t position, std::span<const float> logits, Token& token) {
  const Sequence& sequence = *row.sequence;
  if (!row.samples || position < row.length()) {
    const int32_t known = sequence.tokens[position];
    token = {known, logits[known] - logits[token.id] + token.log_probability};
  }
  const Decoding& decoding = sequence.decoding;
  if (decoding.logits) token.logits.assign(logits.begin(), logits.end());
  if (decoding.alternatives > 0) FindAlternatives(logits, decoding.alternatives, token);
}

}  // namespace

// A sampler that hides NaN still shows a row that is all NaN, as any from the layers is. A few come
// from the head's weights, and so at every step: a GPU downloads only the first to look for them.
bool StepOutputs::NeedsLogits(const Row& row) const {
  if (row.reports == 0) return false;
  const Sequence& sequence = *row.sequence;
  const bool scores = row.reports > 1 || !row.samples;
  const bool looks_for_nan = hides_nan_ && (is_on_host_ || row.length() == sequence.prompt_length);
  return scores || looks_for_nan || sequence.decoding.logits || sequence.decoding.alternatives > 0;
}

absl::StatusOr<std::vector<Token>> StepOutputs::Read(const Step& step, const Samples& samples,
                                                     const float* logits) const {
  std::vector<Token> tokens;
  int32_t first = 0;
  for (const Row& row : step) {
    for (int32_t i = 0; i < row.reports; ++i) {
      Token& token = tokens.emplace_back(
          Token{samples.tokens[first + i], samples.log_probabilities[first + i]});
      // The host uses the id as an index.
      if (token.id < 0 || token.id >= vocabulary_) {
        return absl::DataLossError(absl::StrCat("the decoder chose the id ", token.id,
                                                ", but its ids are 0 to ", vocabulary_ - 1,
                                                "; compile it again"));
      }
      if (!std::isfinite(token.log_probability)) token.log_probability = NAN;
      if (!NeedsLogits(row)) continue;
      const std::span own(logits, vocabulary_);
      logits += vocabulary_;
      if (hides_nan_ && !AreBelowInfinity(own)) token.log_probability = NAN;
      Detail(row, row.length() + 1 - row.reports + i, own, token);
    }
    first += row.logit_rows();
  }
  return tokens;
}

}  // namespace hvm::vm::llm
