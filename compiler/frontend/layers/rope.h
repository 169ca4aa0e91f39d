// Rotary position embeddings (RoPE).
#pragma once

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

// f32[T, cosine or signed sine, head size], from i32[T]. `parameters` has the form of
// rope_parameters or rope_scaling, and may be null. Its rope_theta overrides `base`.
ir::Value* RopeAngles(const Json& config, const Json& parameters, const Json& base,
                      ir::Value* positions);
// For a model whose layers all share them.
ir::Value* RopeAngles(const Json& config, ir::Value* positions);

// x is [T, heads, head size]. Feature d pairs with the one half a head away.
ir::Value* Rotate(ir::Value* x, ir::Value* angles);

}  // namespace hvm::hf
