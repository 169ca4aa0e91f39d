// Choosing each sequence's next token on the device.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// schema/language_model.h gives the columns and the rules.
struct SamplingInputs {
  ir::Value* reals;     // f32[B, kRealColumns]
  ir::Value* integers;  // i32[B, kIntegerColumns]
  ir::Value* lengths;   // i32[B]
  ir::Value* counts;    // i32[S, V]. An input of the graph, which is written in place.
};

struct Sampled {
  ir::Value* tokens;             // i32[B]
  ir::Value* log_probabilities;  // f32[B]
};

// "sample", from `logits`, which are f32[B, V] with a constant V. A token is below V whatever the
// inputs. A logit that is NaN counts as -inf, and a count row that is out of range as none.
Sampled Sample(ir::Value* logits, const SamplingInputs& inputs);

// The node's operands.
enum SampleOperand : uint8_t {
  kSampleLogits,
  kSampleReals,
  kSampleIntegers,
  kSampleLengths,
  kSampleCounts,
};

}  // namespace hvm::ops
