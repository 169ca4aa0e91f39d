#include "compiler/frontend/onnx/rows/attention.h"

#include <cmath>
#include <limits>

#include "compiler/frontend/onnx/operators.h"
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
using ir::Position;
using ir::Shape;
using ir::Value;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Value* AfterPast(Value* past, Value* current) {
  return past ? ops::Concat({past, current}, 2) : current;
}

Value* Sum(Value* a, Value* b) { return a ? ops::AddIfAny(a, b) : b; }

Value* PerSequence(Value* vector, const Value* q) {
  return ops::Reshape(vector, {q->dim(0), 1, 1, 1});
}

// A mask that is shorter than the keys hides the rest.
Value* MaskBias(Call& call, const Value* k) {
  Value* mask = call.OptionalInput(3);
  if (!mask) return nullptr;
  Value* bias = mask->dtype() == DType::kBool ? ops::BiasFrom(mask, kHidden, k->dtype())
                                              : ops::Cast(mask, k->dtype());
  if (call.opset() < 24 || bias->rank() == 0) return bias;
  call.graph().RequireLessEqual(bias->dim(-1), k->dim(2),
                                "the mask must not be longer than the keys");
  const Shape none(bias->rank(), 0);
  return ops::Pad(bias, none, ops::With(none, -1, k->dim(2) - bias->dim(-1)),
                  ops::ScalarLike(bias, kHidden));
}

// Hides the keys that are padding, or more than `left` before a query or `right` after it.
Value* WindowBias(Call& call, const Value* q, const Value* k, const Dim& past, int64_t right) {
  ir::Graph& graph = call.graph();
  Value* keys = ops::Iota(graph, k->dim(2));
  Value* queries = ops::Unsqueeze(ops::Iota(graph, q->dim(2), past), {1});
  Value* visible = nullptr;
  const auto keep = [&](Value* also) { visible = visible ? ops::And(visible, also) : also; };
  if (Value* lengths = call.OptionalInput(6)) {
    lengths = PerSequence(lengths, q);
    keep(ops::Less(keys, lengths));
    queries = ops::Add(queries, ops::Sub(lengths, ops::FromDim(graph, q->dim(2))));
  }
  if (const int64_t left = call.Int("left_window_size", -1); left >= 0) {
    keep(ops::LessEqual(ops::Sub(queries, keys), ops::FromDim(graph, left)));
  }
  if (right >= 0) keep(ops::LessEqual(ops::Sub(keys, queries), ops::FromDim(graph, right)));
  return visible ? ops::BiasFrom(visible, kHidden, q->dtype()) : nullptr;
}

Results Attention(Call& call) {
  const bool packed = call.Input(0)->rank() == 3;
  call.Ignore({"q_num_heads", "kv_num_heads"});
  const auto heads = [&](int index, const char* count) {
    Value* x = call.Input(index);
    RequireRank(x, packed ? 3 : 4, "each of Q, K and V");
    return packed ? ops::SplitHeads(x, call.Int(count)) : x;
  };
  Value* q = heads(0, "q_num_heads");
  Value* new_keys = heads(1, "kv_num_heads");
  Value* k = AfterPast(call.OptionalInput(4), new_keys);
  Value* v = AfterPast(call.OptionalInput(5), heads(2, "kv_num_heads"));
  const double scale = ReadScale(call, q);
  const double softcap = call.Float("softcap", 0);
  const int64_t exposed = call.Int("qk_matmul_output_mode", 0);
  const bool precise = call.Type("softmax_precision", DType::kF32) == DType::kF64;
  const bool fused = softcap <= 0 && !call.Wants(3) && !precise && v->dtype() == q->dtype();

  // The anchor's own causal mask ends at the last key.
  const bool causal = call.Flag("is_causal");
  const bool aligned = fused && causal && new_keys->dim(2) == q->dim(2) && !call.OptionalInput(6);
  int64_t right = call.Int("right_window_size", -1);
  if (causal) right = aligned ? -1 : 0;
  Value* mask = MaskBias(call, k);
  Value* bias = Sum(mask, WindowBias(call, q, k, k->dim(2) - new_keys->dim(2), right));
  const auto finish = [&](Value* y) { return packed ? ops::MergeHeads(y) : y; };
  if (fused) return {finish(ops::Attend(q, k, v, bias, scale, aligned)), k, v};

  const DType wide = precise ? DType::kF64 : ir::ComputeType(q->dtype());
  Values stages = {ops::Scores(ops::Cast(q, wide), ops::Cast(k, wide), scale)};
  stages.push_back(softcap > 0 ? ops::Scale(ops::Tanh(ops::Scale(stages[0], 1 / softcap)), softcap)
                               : stages[0]);
  stages.push_back(bias ? ops::Add(stages[1], ops::Cast(bias, wide)) : stages[1]);
  stages.push_back(ops::MaskedSoftmax(stages[2]));
  Value* y = ops::BroadcastMatmul(stages[3], ops::Cast(ops::RepeatHeads(v, 1, q->dim(1)), wide));
  return {finish(ops::Cast(y, q->dtype())), k, v, ops::Cast(stages.at(exposed), q->dtype())};
}

Results RotaryEmbedding(Call& call) {
  Value* input = call.Input(0);
  const int64_t heads = call.Int("num_heads", 0);
  Value* x = input->rank() == 3 ? ops::SplitHeads(input, heads) : input;
  RequireRank(x, 4, "X");
  const int64_t given = call.Int("rotary_embedding_dim", 0);
  const Dim rotated = given > 0 ? given : x->dim(3);
  const Dim half = rotated / 2;
  call.graph().RequireEqual(2 * half, rotated, "the rotated part of a head must have an even size");
  call.graph().RequireLessEqual(rotated, x->dim(3), "the rotated part must fit in a head");
  const auto table = [&](int index) {
    Value* positions = call.OptionalInput(3);
    Value* rows = positions ? ops::Gather(call.Input(index), positions, 0) : call.Input(index);
    return ops::Expand(rows, {x->dim(0), x->dim(2), half});
  };
  const bool interleaved = call.Flag("interleaved");
  const auto element = [&](const auto& in, const Position& at) {
    const Dim pair = interleaved ? at[3] / 2 : at[3] % half;
    const Dim second = interleaved ? at[3] % 2 : at[3] / half;
    const ir::Expr partner =
        in[0](ops::With(at, 3, at[3] + (1 - 2 * second) * (interleaved ? 1 : half)));
    const ir::Expr turn = ir::Select(ir::Equal(ir::Index(second), ir::Index(0)), -partner, partner);
    const Position angle = {at[0], at[2], pair};
    return ir::If(ir::InRange(at[3], rotated), in[0](at) * in[1](angle) + turn * in[2](angle),
                  in[0](at));
  };
  Value* y = call.graph().Define("rotary", {x, table(1), table(2)}, x->type, element);
  return input->rank() == 3 ? ops::MergeHeads(y) : y;
}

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
  bias = Sum(PaddingBias(call, mask, q, k), bias);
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
    parts.push_back(i > 0 ? AfterPast(call.OptionalInput(5 + i), x) : x);
  }
  return {
      FusedAttend(call, parts[0], parts[1], parts[2], call.OptionalInput(4), call.OptionalInput(5)),
      parts[1], parts[2]};
}

}  // namespace

double ReadScale(Call& call, const Value* q) {
  if (const double given = call.Float("scale", 0); given != 0) return given;
  const std::optional<int64_t> size = q->dim(-1).constant();
  if (!size) throw ir::GraphError("a head size that varies is not supported; fix it with --dim");
  return 1 / std::sqrt(static_cast<double>(*size));
}

Rows AttentionRows() {
  return {
      {"Attention", Attention, "With `softcap` or `qk_matmul_output`, the scores are stored."},
      {"RotaryEmbedding", RotaryEmbedding},
      {"com.microsoft.Attention", ProjectedAttention,
       "No `do_rotary`, shared past buffer or mask of rank 4."},
      {"com.microsoft.MultiHeadAttention", MultiHeadAttention,
       "No packed inputs or shared past buffer."},
  };
}

}  // namespace hvm::onnx
