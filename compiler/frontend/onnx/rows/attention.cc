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
#include "compiler/ops/normalization.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Position;
using ir::Shape;
using ir::Value;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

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
  if (const int64_t left = call.WideInt("left_window_size", -1); left >= 0) {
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
  int64_t right = call.WideInt("right_window_size", -1);
  if (causal) right = aligned ? -1 : 0;
  Value* mask = MaskBias(call, k);
  Value* bias = AddBiases(mask, WindowBias(call, q, k, k->dim(2) - new_keys->dim(2), right));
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

Results FlexAttention(Call& call) {
  Value* q = call.Input(0);
  const DType wide = ir::ComputeType(call.Type("softmax_precision", q->dtype()));
  const auto widened = [&](int index) {
    RequireRank(call.Input(index), 4, "each of Q, K and V");
    return ops::Cast(call.Input(index), wide);
  };
  const auto modified = [&](const char* name, Value* x) {
    if (!call.Has(name)) return x;
    Value* argument = ops::Cast(x, call.Type("softmax_precision", wide));
    return ops::Cast(call.Import(call.Subgraph(name), {argument}).at(0), wide);
  };
  Value* queries = widened(0);
  Value* scores = modified("score_mod", ops::Scores(queries, widened(1), ReadScale(call, q)));
  Value* weights = modified("prob_mod", ops::SoftmaxAlong(scores, -1));
  return ops::Cast(ops::BroadcastMatmul(weights, ops::RepeatHeads(widened(2), 1, q->dim(1))),
                   q->dtype());
}

Results RotaryEmbedding(Call& call) {
  Value* input = call.Input(0);
  const int64_t heads = call.Int("num_heads", 0);
  Value* x = input->rank() == 3 ? ops::SplitHeads(input, heads) : input;
  RequireRank(x, 4, "X");
  const int64_t given = call.Int("rotary_embedding_dim", 0);
  const auto table = [&](int index) {
    Value* positions = call.OptionalInput(3);
    return positions ? ops::Gather(call.Input(index), positions, 0) : call.Input(index);
  };
  Value* y = Rotate(x, table(1), table(2), given > 0 ? given : x->dim(3), call.Flag("interleaved"));
  return input->rank() == 3 ? ops::MergeHeads(y) : y;
}

}  // namespace

double ReadScale(Call& call, const Value* q) {
  if (const double given = call.Float("scale", 0); given != 0) return given;
  const std::optional<int64_t> size = q->dim(-1).constant();
  if (!size) throw ir::GraphError("a head size that varies is not supported; fix it with --dim");
  return 1 / std::sqrt(static_cast<double>(*size));
}

Value* AfterPast(Value* past, Value* current) {
  return past ? ops::Concat({past, current}, 2) : current;
}

Value* Rotate(Value* x, Value* cos, Value* sin, const Dim& rotated, bool interleaved) {
  const Dim half = rotated / 2;
  x->graph->RequireEqual(2 * half, rotated, "the rotated part of a head must have an even size");
  x->graph->RequireLessEqual(rotated, x->dim(3), "the rotated part must fit in a head");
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
  const Shape angles = {x->dim(0), x->dim(2), half};
  return x->graph->Define("rotary", {x, ops::Expand(cos, angles), ops::Expand(sin, angles)},
                          x->type, element);
}

Value* AddBiases(Value* a, Value* b) { return a ? ops::AddIfAny(a, b) : b; }

Value* PerSequence(Value* vector, const Value* q) {
  return ops::Reshape(vector, {q->dim(0), 1, 1, 1});
}

Rows AttentionRows() {
  return {
      {"Attention", Attention, "With `softcap` or `qk_matmul_output`, the scores are stored."},
      {"RotaryEmbedding", RotaryEmbedding},
      {"ai.onnx.preview.FlexAttention", FlexAttention, "The scores are stored."},
  };
}

}  // namespace hvm::onnx
