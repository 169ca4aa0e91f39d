#include "vm/llm/sampling/decoding.h"

#include <algorithm>
#include <cmath>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::llm {
namespace {

// Each step uploads them, from buffers that are allocated once.
constexpr int64_t kMaxLogitBiases = 1024;
constexpr int64_t kMaxEndTokens = 256;

absl::Status CheckBiases(const Decoding& decoding, int32_t vocabulary) {
  if (std::ssize(decoding.logit_bias) > kMaxLogitBiases) {
    return Invalid("`logit_bias` has ", decoding.logit_bias.size(), " tokens, but the limit is ",
                   kMaxLogitBiases);
  }
  if (std::ssize(decoding.end_tokens) > kMaxEndTokens) {
    return Invalid("there are ", decoding.end_tokens.size(),
                   " end and stop tokens, but the limit is ", kMaxEndTokens);
  }
  for (const auto& [token, value] : decoding.logit_bias) {
    if (token < 0 || token >= vocabulary) {
      return Invalid("`logit_bias` has the id ", token, ", but the model's ids are 0 to ",
                     vocabulary - 1);
    }
    if (!(value < INFINITY)) {
      return Invalid("`logit_bias` is ", value, " for token ", token,
                     "; give a finite number, or -inf to ban it");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool Decoding::reads_counts() const {
  return std::ranges::any_of(schema::kSamplingOptions, [&](const schema::SamplingOption& option) {
    return option.reads_counts && option.HasEffect(sampling);
  });
}

absl::Status CheckSampling(const schema::SamplingOption& option, double value) {
  if (!(value >= option.range.min && value <= option.range.max)) {
    return Invalid("`", option.name, "` is ", value, "; give ", option.range.text);
  }
  if (!option.is_integer() || value == std::floor(value)) return absl::OkStatus();
  return Invalid("`", option.name, "` is ", value, "; give a whole number");
}

absl::Status CheckDecoding(const Decoding& decoding, int32_t vocabulary) {
  for (const schema::SamplingOption& option : schema::kSamplingOptions) {
    HVM_RETURN_IF_ERROR(CheckSampling(option, option.Get(decoding.sampling)));
  }
  if (decoding.alternatives < 0 || decoding.alternatives > vocabulary) {
    return Invalid("`alternatives` is ", decoding.alternatives,
                   "; give 0 to the vocabulary's size");
  }
  return CheckBiases(decoding, vocabulary);
}

std::vector<Bias> BiasesAfter(const schema::LanguageModel& model, const Decoding& decoding,
                              std::span<const int32_t> tokens, int32_t answered) {
  std::vector<Bias> biases = decoding.logit_bias;
  const auto ban = [&](std::span<const int32_t> banned) {
    for (const int32_t token : banned) biases.push_back({token, -INFINITY});
  };
  ban(model.suppress_tokens);
  if (answered == 0) ban(model.begin_suppress_tokens);
  if (answered < decoding.sampling.min_tokens) ban(decoding.end_tokens);
  for (const std::span<const int32_t> word : model.bad_words_ids) {
    const size_t lead = word.size() - 1;
    if (lead <= tokens.size() && std::ranges::equal(tokens.last(lead), word.first(lead))) {
      ban(word.last(1));
    }
  }
  std::ranges::sort(biases, {}, &Bias::token);
  return biases;
}

bool BansFollowTokens(const schema::LanguageModel& model) {
  return std::ranges::any_of(model.bad_words_ids, [](const auto& word) { return word.size() > 1; });
}

int64_t MostBiases(const schema::LanguageModel& model) {
  return kMaxLogitBiases + kMaxEndTokens + std::ssize(model.suppress_tokens) +
         std::ssize(model.begin_suppress_tokens) + std::ssize(model.bad_words_ids);
}

}  // namespace hvm::vm::llm
