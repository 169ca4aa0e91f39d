#include "compiler/ops/normalization.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Fn;
using ir::Value;

Value* Exponentiate(Value* x, int axis, bool log) {
  if (x->dtype() != DType::kF64) {
    Value* rows = MoveAxis(x, axis, -1);
    return MoveAxis(log ? LogSoftmax(rows) : Softmax(rows), -1, axis);
  }
  Value* shifted = Sub(x, Reduce(Fn::kMax, x, {axis}, /*keep=*/true));
  Value* powers = Exp(shifted);
  Value* sum = Reduce(Fn::kAdd, powers, {axis}, /*keep=*/true);
  return log ? Sub(shifted, Log(sum)) : Div(powers, sum);
}

Value* NormalizeFrom(Value* x, int first_axis, double epsilon, bool center) {
  Value* rows = MergeFrom(x, first_axis);
  if (x->dtype() != DType::kF64) return Reshape(Normalize(rows, epsilon, center), x->shape());
  if (center) rows = Sub(rows, Mean(rows, {-1}, /*keep=*/true));
  Value* variance = Mean(Mul(rows, rows), {-1}, /*keep=*/true);
  return Reshape(Div(rows, Sqrt(Add(variance, ScalarLike(x, epsilon)))), x->shape());
}

}  // namespace

Value* SoftmaxAlong(Value* x, int axis) { return Exponentiate(x, axis, /*log=*/false); }
Value* LogSoftmaxAlong(Value* x, int axis) { return Exponentiate(x, axis, /*log=*/true); }

Value* Standardize(Value* x, int first_axis, double epsilon) {
  return NormalizeFrom(x, first_axis, epsilon, /*center=*/true);
}

Value* DivideByRms(Value* x, int first_axis, double epsilon) {
  return NormalizeFrom(x, first_axis, epsilon, /*center=*/false);
}

Moments MomentsOf(Value* x, const std::vector<int64_t>& axes) {
  Value* mean = Mean(x, axes, /*keep=*/true);
  Value* deviation = Sub(x, mean);
  return {mean, Mean(Mul(deviation, deviation), axes, /*keep=*/true)};
}

}  // namespace hvm::ops
