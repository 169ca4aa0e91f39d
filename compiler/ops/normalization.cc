#include "compiler/ops/normalization.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Value;

Value* NormalizeFrom(Value* x, int first_axis, double epsilon, bool center) {
  return Reshape(Normalize(MergeFrom(x, first_axis), epsilon, center), x->shape());
}

}  // namespace

Value* SoftmaxAlong(Value* x, int axis) {
  return MoveAxis(Softmax(MoveAxis(x, axis, -1)), -1, axis);
}
Value* LogSoftmaxAlong(Value* x, int axis) {
  return MoveAxis(LogSoftmax(MoveAxis(x, axis, -1)), -1, axis);
}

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
