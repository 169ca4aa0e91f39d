// The operators that kernels are built around. Each has a schedule of its own on every target, and
// takes its neighbours into its kernel. Other operators need only their definitions.
#pragma once

#include <optional>
#include <string>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// "matmul": [..., M, K] x [K, N], or [B..., M, K] x [B..., K, N] with the same B. It has a
// definition too, by which integers and f64 are multiplied. For u8 by i8 it is a "byte_matmul".
ir::Value* Matmul(ir::Value* a, ir::Value* b);
// What products of the two are summed in: their one type, or i32 for u8 by i8. Nothing otherwise.
std::optional<DType> SumType(const ir::Value* a, const ir::Value* b);

// "softmax" and "log_softmax" along the last axis. A row that is all -inf gives NaN.
ir::Value* Softmax(ir::Value* x);
ir::Value* LogSoftmax(ir::Value* x);

// "normalize" along the last axis: (x - mean) / sqrt(variance + epsilon) or, without `center`,
// x / sqrt(mean(x * x) + epsilon). Attributes: "epsilon" (double) and "center" (int64_t).
ir::Value* Normalize(ir::Value* x, double epsilon, bool center);

// "group_normalize": Normalize with `center`, where a row is `width` neighbouring
// channels at all the positions of x [images, positions, channels]. Attributes: "epsilon", "width".
ir::Value* GroupNormalize(ir::Value* x, int64_t width, double epsilon);
// Whether a block's threads can hold a group of so many channels side by side.
bool IsGroupWidth(int64_t width);

// "attention": softmax(scale * q k' + bias) v, in f32, f16 or bf16. A row that is all -inf gives 0.
//   q [B, H, Sq, D]   k [B, H, Sk, D]   v [B, H, Sk, Dv]   bias [B, H, Sq, Sk], or null
// D and Dv are constants of at most kMaxHeadSize. Shared heads and broadcast masks are views. With
// `causal`, query i sees the keys up to i + Sk - Sq. Attributes: "scale" and "causal".
// A pass may add the operand i32 [B, H, Sq, 2]: how many keys there are from the first that the
// bias does not hide, and how many up to the last.
inline constexpr int kMaxHeadSize = 256;
// A bias of this or less, beside one of 0, hides its key whatever the scores. It takes in -1e9,
// also as bf16 rounds it, where f32 has steps of 64; and in an f16 model, the lowest f16.
constexpr double HidingMask(DType dtype) { return dtype == DType::kF16 ? -65504 : -0.99e9; }
ir::Value* Attention(ir::Value* q, ir::Value* k, ir::Value* v, ir::Value* bias, double scale,
                     bool causal);

// "copy": x, stored. Nothing is fused across it, though what computes x may be fused into it.
ir::Value* Copy(ir::Value* x);

// Throws, or adds guards, unless an anchor's operand `x`, which is `what`, has this type.
void RequireType(const ir::Value* x, const ir::TensorType& type, const std::string& what);

}  // namespace hvm::ops
