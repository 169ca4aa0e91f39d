// Each anchor reduced to the few flat indices that its templates work with, on either target.
#pragma once

#include <optional>

#include "compiler/fusion/fused.h"
#include "compiler/weights/channels.h"

namespace hvm::fusion {

// C[batch, m, n] = sum over k of A[batch, m, k] * B[batch, k, n]. A gathered matmul has one batch,
// and each row takes the B of its expert.
struct MatmulView {
  explicit MatmulView(const Fused& fused);

  // The most tiles of this height that a batch's rows can need. No two experts share one.
  ir::Dim RowTiles(int64_t height) const;

  ir::Dim batches, m, n, k;
  Reader a;  // At {batch, m, k}.
  Reader b;  // At {batch, k, n}.
  Writer c;  // At {batch, m, n} or, if the group is paired, {batch, m, n / 2}.
  // B, if it is a constant: [k, n] or [batch..., k, n]. A schedule repacks it as it likes.
  const ir::Value* weight = nullptr;
  std::optional<weights::Channels> quantized;  // The codes of its first matrix, if it has them.
  int64_t experts = 0;  // The matrices in the weight, if the matmul is gathered.
};

// That of the weight, if the group is a matmul by a quantised one.
std::optional<weights::Format> WeightFormatOf(const Group& group);

// The norm that a matmul may absorb, if its group has one.
struct NormView {
  explicit NormView(const Fused& fused);

  bool centers;
  double epsilon;
  Reader x;      // At {m, k}.
  Reader after;  // At {k}: the matmul's operand, in terms of kAnchorResult, the normalised x.
};

struct AttentionView {
  explicit AttentionView(const Fused& fused);

  ir::Dim batches, heads, queries, keys;
  int64_t head_size, value_size;
  double scale;
  bool causal;
  Reader q, k, v;  // At {batch, head, query or key, feature}.
  Reader bias;     // At {batch, head, query, key}. May be null.
  Reader spans;    // At {batch, head, query, 0 or 1}, as ops::Attention has them. May be null.
  Writer out;      // At {batch, head, query, feature}.
};

struct RowView {
  explicit RowView(const Fused& fused);

  enum class Kind : uint8_t { kSoftmax, kLogSoftmax, kLayerNorm, kRmsNorm, kReduce };

  Kind kind;
  DType dtype;  // The compute type: f32 or f64, or any number in a reduction.
  ir::Dim rows, columns;
  double epsilon = 0;             // Of a norm.
  ir::Fn combine = ir::Fn::kAdd;  // Of a reduction.
  Reader x;                       // At {row, column}.
  Writer y;                       // At {row, column}, or at {row} for a reduction.
};

}  // namespace hvm::fusion
