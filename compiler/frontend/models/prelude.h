// What a family's file is written with.
#pragma once

#include "compiler/frontend/family.h"
#include "compiler/frontend/layers/activation.h"
#include "compiler/frontend/layers/attention.h"
#include "compiler/frontend/layers/experts.h"
#include "compiler/frontend/layers/linear.h"
#include "compiler/frontend/layers/mlp.h"
#include "compiler/frontend/layers/norm.h"
#include "compiler/frontend/layers/rope.h"
#include "compiler/ops/elementwise.h"

namespace hvm::hf {

using ir::Value;
using ops::Add;

// A decoder's body, from its layers and its last norm.
template <Value* (*Trunk)(const Module&, Step&)>
Value* WithLmHead(const Module& model, Step& step) {
  return LmHead(model, Trunk(model, step));
}

}  // namespace hvm::hf
