// Rotary position embeddings.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

struct Rotary {
  std::vector<float> frequencies;  // In radians a position, for each pair of features.
  double amplitude = 1;

  // `scaling` is rope_parameters or rope_scaling, and may be null. It may override `base`.
  static Rotary FromConfig(const Json& config, const Json& scaling, const Json& base,
                           int64_t head_size);

  // f32[T, cosine or signed sine, head size], from i32[T].
  ir::Value* Turns(ir::Value* positions) const;
};

// x is [T, heads, head size]. Feature d pairs with the one half a head away.
ir::Value* Rotate(ir::Value* x, ir::Value* turns);

}  // namespace hvm::hf
