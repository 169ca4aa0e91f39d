// What the attention operators share.
#pragma once

#include "compiler/frontend/onnx/call.h"

namespace hvm::onnx {

// `scale`, which by default is 1 / sqrt of the size of q's last axis.
double ReadScale(Call& call, const ir::Value* q);
// Keys or values [B, H, S, D] after those of `past`, which may be null.
ir::Value* AfterPast(ir::Value* past, ir::Value* current);
// RoPE on the first `rotated` elements of each head of x [B, H, S, D]. The tables broadcast to
// [B, S, rotated / 2].
ir::Value* Rotate(ir::Value* x, ir::Value* cos, ir::Value* sin, const ir::Dim& rotated,
                  bool interleaved);
// Either may be null, and so may the result.
ir::Value* AddBiases(ir::Value* a, ir::Value* b);
// A vector with an entry for each sequence of q, as [B, 1, 1, 1].
ir::Value* PerSequence(ir::Value* vector, const ir::Value* q);

}  // namespace hvm::onnx
