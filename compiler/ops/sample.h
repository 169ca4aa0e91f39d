// Choosing a token from each row of logits on the device.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// schema/step.h gives the columns and the rules.
struct SamplingInputs {
  ir::Value* reals;        // f32[B, kRealColumns]
  ir::Value* integers;     // i32[B, kIntegerColumns]
  ir::Value* lengths;      // i32[B]. The position of the token that is drawn.
  ir::Value* counts;       // i32[S, V]. An input of the graph, which is written in place.
  ir::Value* bias_tokens;  // i32[N]
  ir::Value* bias_values;  // f32[N]
  // Both or neither.
  ir::Value* mask_rows = nullptr;  // i32[B]
  ir::Value* masks = nullptr;      // i32[M, MaskWords(V)]
};

struct Sampled {
  ir::Value* tokens;             // i32[B]
  ir::Value* log_probabilities;  // f32[B]
};

// "sample", from `logits`, which are f32[B, V] with a constant V. A token is below V whatever the
// inputs. A logit that is NaN is never chosen, and makes the log-probability NaN. A count row, a
// mask row or a bias that is out of range counts as none.
Sampled Sample(ir::Value* logits, const SamplingInputs& inputs);

// The node's operands.
enum SampleOperand : uint8_t {
  kSampleLogits,
  kSampleReals,
  kSampleIntegers,
  kSampleLengths,
  kSampleCounts,
  kSampleBiasTokens,
  kSampleBiasValues,
  kSampleMaskRows,  // These two may be absent.
  kSampleMasks,
};

}  // namespace hvm::ops
