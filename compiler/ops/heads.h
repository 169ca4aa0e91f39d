// Attention over heads [B, H, S, D] of any size and float type, and the views that lead to it.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::ops {

// From [B, S, H * D], and back.
ir::Value* SplitHeads(ir::Value* x, const ir::Dim& heads);
ir::Value* MergeHeads(ir::Value* x);
// With each entry along `axis` repeated in place, so that there are `heads`.
ir::Value* RepeatHeads(ir::Value* x, int axis, const ir::Dim& heads);

// scale * q k'. The keys may have fewer heads.
ir::Value* Scores(ir::Value* q, ir::Value* k, double scale);
// Softmax along the last axis, but a row that is all -inf gives 0.
ir::Value* MaskedSoftmax(ir::Value* scores);
// 0 where `visible`, else `hidden`.
ir::Value* BiasFrom(ir::Value* visible, double hidden, DType dtype);
// [Sq, Sk]: hides from query i the keys after i + Sk - Sq.
ir::Value* CausalBias(const ir::Value* q, const ir::Value* k);

// As the "attention" anchor, which it uses where it can. The keys and values may have fewer heads,
// and the bias broadcasts.
ir::Value* Attend(ir::Value* q, ir::Value* k, ir::Value* v, ir::Value* bias, double scale,
                  bool causal);

}  // namespace hvm::ops
