// Elementwise functions that have no weights.
#pragma once

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

using Activation = ir::Value* (*)(ir::Value*);
// By its name in config.json.
Activation FindActivation(const Json& name);
ir::Value* Silu(ir::Value* x);

// The factor is not rounded to x's type, unless it is `rounded_to` one.
ir::Value* Scale(ir::Value* x, double factor, DType rounded_to = DType::kF32);

// cap * tanh(x / cap), or x if the cap is null or 0.
ir::Value* SoftCap(ir::Value* x, const Json& cap);

}  // namespace hvm::hf
