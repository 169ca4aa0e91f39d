// ONNX Runtime's attention operators.
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/rows/attention.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/heads.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Shape;
using ir::Value;

// ONNX Runtime's masks: the length of each sequence, those and then their starts, or ones for the
// keys that each sequence or each query sees.
Value* PaddingBias(Call& call, Value* mask, const Value* q, const Value* k) {
  const double hidden = call.Float("mask_filter_value", -10000);
  if (!mask) return nullptr;
  if (mask->rank() > 3) throw ir::GraphError("a mask of rank 4 is not supported");
  if (mask->rank() > 1) {
    Value* visible = ops::Less(ops::ScalarLike(mask, 0), mask);
    return ops::BiasFrom(ops::Unsqueeze(visible, mask->rank() == 2 ? Integers{1, 2} : Integers{1}),
                         hidden, q->dtype());
  }
  const Dim& batch = q->dim(0);
  const bool has_starts = mask->dim(0) == 2 * batch;
  mask = ops::Reshape(ops::Cast(mask, DType::kI64), {has_starts ? 2 * batch : batch});
  Value* keys = ops::Iota(call.graph(), k->dim(2));
  Value* visible = ops::Less(keys, PerSequence(ops::Slice(mask, 0, 0, batch), q));
  if (has_starts)
    visible =
        ops::And(visible, ops::LessEqual(PerSequence(ops::Slice(mask, 0, batch, batch), q), keys));
  return ops::BiasFrom(visible, hidden, q->dtype());
}

Value* FusedAttend(Call& call, Value* q, Value* k, Value* v, Value* mask, Value* bias) {
  bias = AddBiases(PaddingBias(call, mask, q, k), bias);
  return ops::MergeHeads(
      ops::Attend(q, k, v, bias, ReadScale(call, q), call.Flag("unidirectional")));
}

Results ProjectedAttention(Call& call) {
  if (call.Flag("do_rotary") || call.Flag("past_present_share_buffer")) {
    throw ir::GraphError("do_rotary and past_present_share_buffer are not supported");
  }
  RequireRank(call.Input(0), 3, "input");
  Value* projected =
      ops::AddIfAny(ops::BroadcastMatmul(call.Input(0), call.Input(1)), call.OptionalInput(2));
  const Integers given = call.Ints("qkv_hidden_sizes");
  const Shape widths =
      given.empty() ? Shape(3, projected->dim(2) / 3) : Shape(given.begin(), given.end());
  call.graph().RequireEqual(widths.at(0) + widths.at(1) + widths.at(2), projected->dim(2),
                            "the weights must hold those of Q, K and V");
  Value* past = call.OptionalInput(4);
  Values parts;
  Dim start = 0;
  for (int i = 0; i < 3; ++i) {
    Value* part =
        ops::SplitHeads(ops::Slice(projected, 2, start, widths[i]), call.Int("num_heads"));
    parts.push_back(past && i > 0
                        ? AfterPast(ops::Gather(past, ops::FromDim(call.graph(), i - 1), 0), part)
                        : part);
    start = start + widths[i];
  }
  Value* y =
      FusedAttend(call, parts[0], parts[1], parts[2], call.OptionalInput(3), call.OptionalInput(5));
  if (!call.Wants(1)) return y;
  return {y, ops::Concat({ops::Unsqueeze(parts[1], {0}), ops::Unsqueeze(parts[2], {0})}, 0)};
}

// The operator does not say how a causal mask lines up otherwise. A lone query sees every key.
void RequireDiagonal(const Value* q, const Value* new_keys) {
  q->graph->RequireEqual((q->dim(2) - 1) * (new_keys->dim(2) - q->dim(2)), 0,
                         "unidirectional attention needs one query, or as many as new keys");
}

Results MultiHeadAttention(Call& call) {
  Value* bias = call.OptionalInput(3);
  Values parts;
  Dim start = 0;
  for (int i = 0; i < 3; ++i) {
    Value* x = call.OptionalInput(i);
    if (!x || x->rank() == 5)
      throw ir::GraphError("packed queries, keys and values are not supported");
    // Keys and values that come as heads have had their bias added.
    if (i == 0 || x->rank() != 4) {
      RequireRank(x, 3, "each of query, key and value");
      if (bias) {
        call.graph().RequireLessEqual(start + x->dim(2), bias->dim(0), "the bias is too short");
        x = ops::Add(x, ops::Slice(bias, 0, start, x->dim(2)));
      }
      start = start + x->dim(2);
      x = ops::SplitHeads(x, call.Int("num_heads"));
    }
    if (i == 1 && call.Flag("unidirectional")) RequireDiagonal(parts[0], x);
    parts.push_back(i > 0 ? AfterPast(call.OptionalInput(5 + i), x) : x);
  }
  return {
      FusedAttend(call, parts[0], parts[1], parts[2], call.OptionalInput(4), call.OptionalInput(5)),
      parts[1], parts[2]};
}

}  // namespace

Rows FusedAttentionRows() {
  return {
      {"com.microsoft.Attention", ProjectedAttention,
       "No `do_rotary`, shared past buffer or mask of rank 4."},
      {"com.microsoft.MultiHeadAttention", MultiHeadAttention,
       "No packed inputs or shared past buffer."},
  };
}

}  // namespace hvm::onnx
