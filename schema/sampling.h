// The options by which a decoder chooses tokens. The library, the command line, Python, the server
// and the sampler's kernel all follow the one table below.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <variant>

namespace hvm::schema {

// Each default is the value at which the option has no effect.
struct Sampling {
  float temperature = 0;
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int32_t min_tokens = 0;

  bool operator==(const Sampling&) const = default;
};

struct SamplingOption {
  static constexpr int kOnHost = -1;

  struct Range {
    double min, max;  // Both are included.
    const char* text;
  };

  const char* name;
  std::variant<float Sampling::*, int32_t Sampling::*> member;
  Range range;
  // Its column in a step's sampling_reals or sampling_integers, by its type. Files keep these
  // numbers, so a new option takes the next free one.
  int column;
  const char* help;
  bool reads_counts = false;  // Whether the sampler then needs the sequence's token counts.

  constexpr bool is_integer() const { return member.index() == 1; }
  double Get(const Sampling& sampling) const {
    return std::visit([&](auto field) -> double { return sampling.*field; }, member);
  }
  // `value` is in range.
  void Set(Sampling& sampling, double value) const {
    std::visit([&]<typename T>(T Sampling::* field) { sampling.*field = static_cast<T>(value); },
               member);
  }
  bool HasEffect(const Sampling& sampling) const { return Get(sampling) != Get({}); }
};

inline constexpr auto kSamplingOptions = [] {
  using Range = SamplingOption::Range;
  using Float = std::numeric_limits<float>;
  constexpr Range kFinite = {Float::lowest(), Float::max(), "a finite number"};
  constexpr Range kPositive = {Float::denorm_min(), Float::max(), "more than 0, or 1 for none"};
  constexpr Range kNotNegative = {0, Float::max(), "0 or more"};
  constexpr Range kShare = {0, 1, "0 to 1"};
  constexpr Range kCount = {0, INT32_MAX, "1 or more, or 0 for no limit"};
  return std::to_array<SamplingOption>({
      {"temperature", &Sampling::temperature, kNotNegative, 0, "Divides the logits; 0 is greedy"},
      {"top_k", &Sampling::top_k, kCount, 0, "Draw from this many tokens; 0 is all"},
      {"top_p", &Sampling::top_p, kShare, 1, "Draw from the tokens that have this probability"},
      {"min_p", &Sampling::min_p, kShare, 2, "Drop tokens below this share of the likeliest"},
      {"repetition_penalty", &Sampling::repetition_penalty, kPositive, 3,
       "Scales the logits of tokens in the prompt or the answer; 1 is none", true},
      {"presence_penalty", &Sampling::presence_penalty, kFinite, 4,
       "Lowers the logits of tokens in the answer; 0 is none", true},
      {"frequency_penalty", &Sampling::frequency_penalty, kFinite, 5,
       "Lowers a token's logit for each time that it is in the answer; 0 is none", true},
      {"min_tokens", &Sampling::min_tokens, kCount, SamplingOption::kOnHost,
       "No end token or stop string ends the answer before it has this many tokens"},
  });
}();

}  // namespace hvm::schema
