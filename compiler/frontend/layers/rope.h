// Rotary position embeddings (RoPE).
#pragma once

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

// f32[T, cosine or signed sine, rotated features], from i32[T], for layers that all share them.
// Only a family that may be `partial` takes a partial_rotary_factor.
ir::Value* RopeAngles(const Json& config, ir::Value* positions, bool partial = false);

// By one entry of rope_parameters, for a family whose layers have several.
ir::Value* RopeAnglesOf(const Json& config, const Json& parameters, ir::Value* positions);

struct RopePair {
  ir::Value* global;  // For full attention.
  ir::Value* local;   // For a sliding window.
};
// rope_theta and rope_scaling are for the global layers alone.
RopePair RopeAnglesByLayerType(const Json& config, const Json& local_base, ir::Value* positions);

// rope_scaling, or else rope_parameters. It may be null.
Json RopeParameters(const Json& config);

// The longest sequence throughout which the angles hold. Past its original context, LongRoPE
// changes those of the earlier tokens too, which a KV cache cannot follow.
int64_t RopeContext(const Json& config);

// x is [T, heads, head size]. Of its first features, as many as there are angles, each pairs with
// the one half that count away. The rest are left as they are.
ir::Value* Rotate(ir::Value* x, ir::Value* angles);

}  // namespace hvm::hf
