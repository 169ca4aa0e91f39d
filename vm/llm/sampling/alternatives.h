// The most likely tokens of a row of logits, for the few requests that ask for them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>

#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// Every stream waits for this, so it takes one pass: the token's own log-probability gives the
// softmax's sum.
inline void FindAlternatives(std::span<const float> logits, int32_t count, Token& token) {
  // A NaN would break the order that sorting relies on.
  const auto rank = [&](int32_t id) {
    return std::pair(std::isnan(logits[id]) ? INFINITY : -logits[id], id);
  };
  token.alternatives.resize(count);
  std::ranges::partial_sort_copy(std::views::iota(0, static_cast<int32_t>(logits.size())),
                                 token.alternatives, {}, rank, rank);
  for (const int32_t id : token.alternatives) {
    token.alternative_log_probabilities.push_back(logits[id] - logits[token.id] +
                                                  token.log_probability);
  }
}

}  // namespace hvm::vm::llm
