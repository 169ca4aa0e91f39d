#include "compiler/ops/normalization.h"

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Fn;
using ir::Shape;
using ir::Value;

constexpr double kEpsilon = 1e-5;
constexpr double kFusedEpsilon = 1e-12;

Value* Widen(Value* x) { return ops::Cast(x, ir::ComputeType(x->dtype())); }

Value* InverseRoot(Value* variance, double epsilon) {
  return ops::Reciprocal(ops::Sqrt(ops::Add(variance, ops::ScalarLike(variance, epsilon))));
}

Value* Affine(Value* x, Value* scale, Value* bias) {
  return ops::AddIfAny(ops::Mul(ops::Cast(x, scale->dtype()), scale), bias);
}

Value* HardmaxAlong(Value* x, int axis) {
  Value* winner = ops::ArgReduce(Fn::kMax, x, axis, /*keep=*/true, /*last=*/false);
  Value* places = ops::Reshape(ops::Iota(*x->graph, x->dim(axis)),
                               ops::With(Shape(x->rank(), 1), axis, x->dim(axis)));
  return ops::Cast(ops::Equal(places, winner), x->dtype());
}

// Before opset 13 these work on all the axes from theirs on.
template <Value* (*kAlong)(Value*, int)>
Results AlongAxis(Call& call) {
  Value* x = call.Input(0);
  if (call.opset() >= 13) return kAlong(x, call.Axis("axis", -1, x->rank()));
  Value* rows = ops::MergeFrom(x, call.Axis("axis", 1, x->rank()));
  return ops::Reshape(kAlong(rows, rows->rank() - 1), x->shape());
}

Results LayerNorm(Call& call) {
  Value* x = call.Input(0);
  const int axis = call.Axis("axis", -1, x->rank());
  const double epsilon = call.Float("epsilon", kEpsilon);
  const DType stash = call.Type("stash_type", DType::kF32);
  Value* y = Affine(ops::Standardize(x, axis, epsilon), call.Input(1), call.OptionalInput(2));
  if (!call.Wants(1) && !call.Wants(2)) return y;
  const ops::Moments moments = ops::MomentsOf(Widen(x), ops::AxesFrom(axis, x->rank()));
  return {y, ops::Cast(moments.mean, stash),
          ops::Cast(InverseRoot(moments.variance, epsilon), stash)};
}

Results RmsNorm(Call& call) {
  call.Ignore({"stash_type"});
  Value* x = call.Input(0);
  Value* normal =
      ops::DivideByRms(x, call.Axis("axis", -1, x->rank()), call.Float("epsilon", kEpsilon));
  return Affine(normal, call.Input(1), nullptr);
}

Results InstanceNorm(Call& call) {
  Value* x = call.Input(0);
  return Affine(ops::Standardize(x, 2, call.Float("epsilon", kEpsilon)),
                ops::PerChannel(call.Input(1), x), ops::PerChannel(call.Input(2), x));
}

Results GroupNorm(Call& call) {
  call.Ignore({"stash_type"});
  Value* x = call.Input(0);
  const int64_t groups = call.Int("num_groups");
  const Dim length = x->dim(1) / groups * ir::ElementCount(ops::Part(x->shape(), 2));
  Value* y = ops::Standardize(ops::Reshape(x, {x->dim(0), groups, length}), 2,
                              call.Float("epsilon", kEpsilon));
  // Before opset 21 the scale and the bias have an entry for each group, not for each channel.
  if (call.opset() >= 21 || call.Input(1)->shape() != Shape{groups})
    y = ops::Reshape(y, x->shape());
  return ops::Reshape(
      Affine(y, ops::PerChannel(call.Input(1), y), ops::PerChannel(call.Input(2), y)), x->shape());
}

Results BatchNorm(Call& call) {
  if (!call.Flag("spatial", true)) throw ir::GraphError("spatial=0 is not supported");
  Value* x = call.Input(0);
  const double momentum = call.Float("momentum", 0.9);
  const auto parameter = [&](int index) {
    return ops::Cast(ops::PerChannel(call.Input(index), x), ir::ComputeType(x->dtype()));
  };
  ops::Moments moments = {parameter(3), parameter(4)};
  Values results = {nullptr};
  if (call.Flag("training_mode")) {
    Integers axes = ops::AxesFrom(1, x->rank());
    axes.at(0) = 0;
    moments = ops::MomentsOf(Widen(x), axes);
    for (const auto& [index, current] : {std::pair{3, moments.mean}, {4, moments.variance}}) {
      Value* running =
          ops::Add(ops::Scale(parameter(index), momentum), ops::Scale(current, 1 - momentum));
      results.push_back(ops::Cast(ops::Reshape(running, {x->dim(1)}), call.Input(index)->dtype()));
    }
  }
  Value* scale =
      ops::Mul(parameter(1), InverseRoot(moments.variance, call.Float("epsilon", kEpsilon)));
  Value* shift = ops::Sub(parameter(2), ops::Mul(moments.mean, scale));
  results[0] = Affine(x, ops::Cast(scale, x->dtype()), ops::Cast(shift, x->dtype()));
  return results;
}

Results MeanVarianceNorm(Call& call) {
  Value* x = Widen(call.Input(0));
  Integers axes = call.Ints("axes", {0, 2, 3});
  if (axes.empty()) axes = ops::AxesFrom(0, x->rank());
  const ops::Moments moments = ops::MomentsOf(x, axes);
  Value* spread =
      ops::Add(ops::Sqrt(moments.variance), ops::ScalarLike(x, call.Float("epsilon", 1e-9)));
  return ops::Cast(ops::Div(ops::Sub(x, moments.mean), spread), call.Input(0)->dtype());
}

Results LpNorm(Call& call) {
  Value* x = Widen(call.Input(0));
  const int64_t p = call.Int("p", 2);
  if (p != 1 && p != 2) throw ir::GraphError("'p' must be 1 or 2");
  Value* sum = ops::Reduce(Fn::kAdd, p == 1 ? ops::Abs(x) : ops::Mul(x, x), {call.Int("axis", -1)},
                           /*keep=*/true);
  Value* zero = ops::ScalarLike(x, 0);
  Value* quotient = ops::Div(x, p == 1 ? sum : ops::Sqrt(sum));
  return ops::Cast(ops::Where(ops::Equal(sum, zero), zero, quotient), call.Input(0)->dtype());
}

Results Lrn(Call& call) {
  Value* x = Widen(call.Input(0));
  const int64_t size = call.Int("size");
  const Shape plane = {x->dim(0), 1, x->dim(1), ir::ElementCount(ops::Part(x->shape(), 2))};
  const ops::Window across_channels = {.kernel = {size, 1},
                                       .strides = {1, 1},
                                       .dilations = {1, 1},
                                       .pads_before = {(size - 1) / 2, 0},
                                       .pads_after = {size / 2, 0}};
  Value* sum = ops::SumPool(ops::Reshape(ops::Mul(x, x), plane), across_channels);
  Value* base = ops::Add(ops::Scale(sum, call.Float("alpha", 1e-4) / static_cast<double>(size)),
                         ops::ScalarLike(x, call.Float("bias", 1)));
  Value* divisor = ops::Pow(base, ops::ScalarLike(x, call.Float("beta", 0.75)));
  return ops::Cast(ops::Div(x, ops::Reshape(divisor, x->shape())), call.Input(0)->dtype());
}

Results SkipLayerNorm(Call& call) {
  Value* sum = ops::Add(ops::AddIfAny(call.Input(0), call.OptionalInput(4)), call.Input(1));
  Value* normal = ops::Standardize(sum, -1, call.Float("epsilon", kFusedEpsilon));
  return {Affine(normal, call.Input(2), call.OptionalInput(3)), nullptr, nullptr, sum};
}

Results SkipRmsNorm(Call& call) {
  Value* sum = ops::Add(ops::AddIfAny(call.Input(0), call.OptionalInput(3)), call.Input(1));
  Value* normal = ops::DivideByRms(sum, -1, call.Float("epsilon", kFusedEpsilon));
  return {Affine(normal, call.Input(2), nullptr), nullptr, nullptr, sum};
}

Results EmbedLayerNorm(Call& call) {
  call.Ignore({"mask_index_type"});
  Value* ids = call.Input(0);
  RequireRank(ids, 2, "input_ids");
  Value* positions = call.OptionalInput(8);
  if (!positions) positions = ops::Iota(call.graph(), ids->dim(1));
  Value* sum = ops::Gather(call.Input(2), ids, 0);
  sum = ops::Add(sum, ops::Gather(call.Input(3), positions, 0));
  if (Value* segments = call.OptionalInput(4))
    sum = ops::Add(sum, ops::Gather(segments, call.Input(1), 0));
  Value* normal = ops::Standardize(sum, -1, call.Float("epsilon", kFusedEpsilon));

  Value* mask = call.OptionalInput(7);
  Value* lengths = mask ? ops::Reduce(Fn::kAdd, mask, {1}, /*keep=*/false)
                        : ops::Expand(ops::Scalar(call.graph(), 0, DType::kI32), {ids->dim(0)});
  return {Affine(normal, call.Input(5), call.Input(6)), lengths, sum};
}

}  // namespace

Rows NormalizationRows() {
  return {
      {"BatchNormalization", BatchNorm, "Training mode from opset 14 only."},
      {"GroupNormalization", GroupNorm},
      {"Hardmax", AlongAxis<HardmaxAlong>},
      {"InstanceNormalization", InstanceNorm},
      {"LRN", Lrn},
      {"LayerNormalization", LayerNorm},
      {"LogSoftmax", AlongAxis<ops::LogSoftmaxAlong>},
      {"LpNormalization", LpNorm},
      {"MeanVarianceNormalization", MeanVarianceNorm},
      {"RMSNormalization", RmsNorm},
      {"SimplifiedLayerNormalization", RmsNorm, "No `inv_std_var` output."},
      {"Softmax", AlongAxis<ops::SoftmaxAlong>},
      {"com.microsoft.EmbedLayerNormalization", EmbedLayerNorm},
      {"com.microsoft.SkipLayerNormalization", SkipLayerNorm, "No `mean` or `inv_std_var` output."},
      {"com.microsoft.SkipSimplifiedLayerNormalization", SkipRmsNorm,
       "No `mean` or `inv_std_var` output."},
  };
}

}  // namespace hvm::onnx
