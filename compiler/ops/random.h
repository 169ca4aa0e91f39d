// Random numbers. Each is a hash of a key and of its place in the tensor, so it can be fused and
// computed in any order like any other element. Only the key is drawn as the model runs.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// "draw": a u64 scalar that is new each time. The keys follow from the executor's seed or, if it is
// given, from `seed` instead.
ir::Value* DrawKey(ir::Graph& graph, std::optional<uint64_t> seed);

// In [0, 1), and standard normal. `type` is f32 or f64.
ir::Value* Uniform(ir::Value* key, const ir::TensorType& type);
ir::Value* Normal(ir::Value* key, const ir::TensorType& type);

}  // namespace hvm::ops
