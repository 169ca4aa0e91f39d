#include "compiler/ops/integer_products.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Value;

// Between the range of a signed byte and that of an unsigned one.
constexpr int kByteShift = 128;

Value* Widened(Value* x) { return Cast(x, DType::kI32); }

// The same numbers, with levels of `dtype`, and an i32 zero point unless that is known to be 0.
Levels Shifted(const Levels& x, DType dtype) {
  const DType own = x.levels->dtype();
  if (own != DType::kU8 && own != DType::kI8) {
    throw ir::GraphError(
        absl::StrCat("levels must be u8 or i8, not ", ir::ToString(x.levels->type)));
  }
  Levels moved = {x.levels, x.zero_point ? Widened(x.zero_point) : nullptr};
  if (own != dtype) {
    Value* shift =
        Scalar(*x.levels->graph, own == DType::kI8 ? kByteShift : -kByteShift, DType::kI32);
    moved = {Cast(Add(Widened(x.levels), shift), dtype), AddIfAny(shift, moved.zero_point)};
  }
  if (moved.zero_point && moved.zero_point->constant) {
    const auto is_zero = [](const ir::Expr& one) { return ir::AsNumber(one) == 0.0; };
    if (std::ranges::all_of(moved.zero_point->constant->Elements(), is_zero))
      moved.zero_point = nullptr;
  }
  return moved;
}

Value* Centred(const Levels& x) {
  return x.zero_point ? Sub(Widened(x.levels), Widened(x.zero_point)) : Widened(x.levels);
}

Value* SumAlong(Value* x, const std::vector<int64_t>& axes) {
  return Reduce(ir::Fn::kAdd, x, axes, /*keep=*/true);
}

bool IsUniformAlong(const Levels& x, int axis) {
  return !x.zero_point || x.zero_point->rank() < -axis || x.zero_point->dim(axis) == 1;
}

}  // namespace

// (a - p)(b - q) = ab - p(b - q) - aq.
Value* IntegerMatmul(const Levels& a, const Levels& b) {
  if (a.levels->rank() < 2 || b.levels->rank() < 2 || !IsUniformAlong(a, -1) ||
      !IsUniformAlong(b, -2)) {
    return BroadcastMatmul(Centred(a), Centred(b));
  }
  const Levels left = Shifted(a, DType::kU8);
  const Levels right = Shifted(b, DType::kI8);
  Value* sums = BroadcastMatmul(left.levels, right.levels);
  if (left.zero_point) sums = Sub(sums, Mul(left.zero_point, SumAlong(Centred(right), {-2})));
  if (right.zero_point)
    sums = Sub(sums, Mul(SumAlong(Widened(left.levels), {-1}), right.zero_point));
  return sums;
}

Value* IntegerConv(const Levels& x, const Levels& w, const Window& window, int64_t groups) {
  const ir::Shape filter = Part(w.levels->shape(), 1);
  if (groups > 1 && filter[0] == 1 &&
      ir::ProveLessEqual(ir::ElementCount(filter), kExactInFloats / 2)) {
    // With one channel to a group there is no matmul, and floats have the depthwise templates.
    return WholeSums(
        Conv(Cast(Centred(x), DType::kF32), Cast(Centred(w), DType::kF32), window, groups));
  }
  if (x.zero_point && ir::ElementCount(x.zero_point->shape()) != 1) {
    return Conv(Centred(x), Centred(w), window, groups);
  }
  const Levels image = Shifted(x, DType::kU8);
  const Levels filters = Shifted(w, DType::kI8);
  const Padded input = image.zero_point
                           ? PadForWindow(image.levels, window, Cast(image.zero_point, DType::kU8))
                           : Padded{image.levels, window};
  Value* sums = Conv(input.x, filters.levels, input.window, groups);
  const ir::Dim& count = w.levels->dim(0);
  const auto per_filter = [&](Value* each) {
    return PerChannel(Expand(Reshape(each, {ir::ElementCount(each->shape())}), {count}), sums);
  };
  if (image.zero_point) {
    Value* totals = SumAlong(Centred(filters), AxesFrom(1, w.levels->rank()));
    sums = Sub(sums, Mul(image.zero_point, per_filter(totals)));
  }
  if (filters.zero_point) {
    Value* ones = Expand(ScalarLike(filters.levels, 1), Join({groups}, filter));
    Value* totals =
        View("repeat", Conv(input.x, ones, input.window, groups), sums->shape(),
             [&](const ir::Position& at) { return With(at, 1, at[1] / (count / groups)); });
    sums = Sub(sums, Mul(totals, per_filter(filters.zero_point)));
  }
  return sums;
}

Value* WholeSums(Value* sums) {
  return Map("whole_sums", {sums}, DType::kI32,
             [](const auto& x) { return ir::Cast(x[0], DType::kI32); });
}

}  // namespace hvm::ops
