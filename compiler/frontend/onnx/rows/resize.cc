#include "compiler/ops/resize.h"

#include <utility>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Fn;
using ir::Shape;
using ir::Value;
using ops::Interpolation;
using ops::Resampling;

// Before opset 13 an input that is not meant is given as an empty tensor.
Value* FilledInput(Call& call, int index) {
  Value* value = call.OptionalInput(index);
  return value && ir::ElementCount(value->shape()) != 0 ? value : nullptr;
}

// The sizes of the axes that change, and their scales unless those are the ratios of the sizes.
struct Target {
  Shape sizes;
  Value* scales = nullptr;
};

Value* Reals(ir::Graph& graph, const Shape& sizes) {
  return ops::Cast(ops::FromDims(graph, sizes), DType::kF32);
}

Target ByScales(const Shape& from, Value* scales) {
  Value* scaled = ops::Mul(Reals(*scales->graph, from), scales);
  return {SizesOf(ops::Apply(Fn::kFloor, {scaled}), "size"), scales};
}

Target BySizes(Call& call, const Shape& from) {
  const int policy =
      call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return {call.Sizes(3, "sizes")};
  Value* before = Reals(call.graph(), from);
  Value* ratios = ops::Div(ops::Cast(call.Input(3), DType::kF32), before);
  Value* scale = ops::Reduce(policy == 1 ? Fn::kMin : Fn::kMax, ratios, {0}, /*keep=*/true);
  Value* rounded = ops::Add(ops::Mul(before, scale), ops::ScalarLike(scale, 0.5));
  return {SizesOf(rounded, "size"), ops::Expand(scale, before->shape())};
}

// ONNX leaves the rounding open. ONNX Runtime truncates a plain linear blend, and rounds others.
Value* ToIntegers(Value* blend, DType dtype, const Resampling& resampling) {
  const bool truncates =
      resampling.interpolation == Interpolation::kLinear && !resampling.antialias;
  return ops::Map("round", {blend}, dtype, [&](const auto& e) {
    const auto number = [&](double value) { return ir::Float(value, e[0]->dtype); };
    // A blend of equal numbers may fall just short of them.
    const ir::Expr steps = number(1024);
    return ir::Cast(truncates ? ir::Call(Fn::kRint, {e[0] * steps}) / steps
                              : ir::Call(Fn::kFloor, {e[0] + number(0.5)}),
                    dtype);
  });
}

Value* Resample(Value* x, const Integers& axes, const Target& target, Value* roi,
                Resampling resampling) {
  const int64_t count = std::ssize(axes);
  if (std::ssize(target.sizes) != count) throw ir::GraphError("each axis needs a size or a scale");
  // As in ONNX Runtime and PyTorch, a scale that is too near 1 to change any size changes nothing.
  resampling.copies = ir::Bool(roi == nullptr);
  for (int64_t i = 0; i < count; ++i) {
    const ir::Dim& from = x->dim(ops::ResolveAxis(axes[i], x->rank()));
    resampling.copies = resampling.copies & ir::Equal(ir::Index(from), ir::Index(target.sizes[i]));
  }
  if (ir::AsNumber(resampling.copies) == 1) return x;

  const DType dtype = x->dtype();
  const bool blends_integers =
      !IsFloat(dtype) && resampling.interpolation != Interpolation::kNearest;
  if (blends_integers) x = ops::Cast(x, ByteSize(dtype) == 1 ? DType::kF32 : DType::kF64);
  for (int64_t i = 0; i < count; ++i) {
    Value* scale = target.scales;
    if (scale) scale = ops::Reshape(ops::Slice(ops::Reshape(scale, {count}), 0, i, 1), {});
    Value* region = roi ? ops::Slice(ops::Reshape(roi, {2 * count}), 0, i, 2, count) : nullptr;
    x = ops::ResizeAxis(x, ops::ResolveAxis(axes[i], x->rank()), target.sizes[i], scale, region,
                        resampling);
  }
  return blends_integers ? ToIntegers(x, dtype, resampling) : x;
}

Interpolation ReadInterpolation(Call& call) {
  return static_cast<Interpolation>(call.Choice("mode", {"nearest", "linear", "cubic"}));
}

Results Upsample(Call& call) {
  Value* x = call.Input(0);
  Value* scales = call.OptionalInput(1);
  if (!scales) {
    std::vector<ir::Expr> elements;
    for (const double scale : call.Floats("scales")) elements.push_back(ir::Float(scale));
    const ir::TensorType type = {DType::kF32, {std::ssize(elements)}};
    scales = call.graph().AddElements(type, std::move(elements));
  }
  return Resample(x, ops::AxesFrom(0, x->rank()), ByScales(x->shape(), scales), nullptr,
                  {ReadInterpolation(call), Resampling::Mapping::kAsymmetric,
                   Resampling::Rounding::kUpIfShrinking});
}

Results Resize(Call& call) {
  if (call.opset() < 11) return Upsample(call);
  const Resampling resampling = {
      .interpolation = ReadInterpolation(call),
      .mapping = static_cast<Resampling::Mapping>(
          call.Choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
      .rounding = static_cast<Resampling::Rounding>(call.Choice(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      .cubic_coefficient = call.Float("cubic_coeff_a", ops::kCubicCoefficient),
      .antialias = call.Flag("antialias"),
      .exclude_outside = call.Flag("exclude_outside"),
      .outside = call.Float("extrapolation_value", 0)};
  Value* x = call.Input(0);
  const Integers axes = call.Ints("axes", ops::AxesFrom(0, x->rank()));
  Shape from;
  for (const int64_t axis : axes) from.push_back(x->dim(ops::ResolveAxis(axis, x->rank())));

  call.Ignore({"keep_aspect_ratio_policy"});  // It concerns only `sizes`.
  const bool crops = call.OptionalInput(1) && resampling.mapping == Resampling::Mapping::kCrop;
  if (!crops && resampling.mapping == Resampling::Mapping::kCrop)
    throw ir::GraphError("'roi' is missing");
  Value* scales = FilledInput(call, 2);
  const Target target =
      FilledInput(call, 3) || !scales ? BySizes(call, from) : ByScales(from, scales);
  Value* roi = crops ? ops::Cast(call.Input(1), DType::kF32) : nullptr;
  return Resample(x, axes, target, roi, resampling);
}

}  // namespace

Rows ResizeRows() {
  return {
      {"Resize", Resize},
      {"Upsample", Upsample},
  };
}

}  // namespace hvm::onnx
