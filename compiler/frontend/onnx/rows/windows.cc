#include "compiler/frontend/onnx/rows/windows.h"

#include <algorithm>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Shape;
using ir::Value;

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad ReadAutoPad(Call& call) {
  if (call.String("auto_pad", "").empty()) return AutoPad::kExplicit;
  return static_cast<AutoPad>(
      call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

Integers PerAxis(Call& call, const char* name, const Integers& fallback) {
  Integers values = call.Ints(name);
  if (values.empty()) return fallback;
  if (values.size() == fallback.size()) return values;
  throw ir::GraphError(std::string("'") + name + "' must have " + std::to_string(fallback.size()) +
                       " entries");
}

ops::Window ExplicitWindow(Call& call, const Value* x, const Value* weights) {
  if (x->rank() < 3) RequireRank(x, 3, "X");
  const int axes = x->rank() - 2;
  Integers kernel(axes);
  if (weights) {
    RequireRank(weights, x->rank(), "W");
    kernel = ir::StaticShape(ops::Part(weights->shape(), 2)).value_or(kernel);
  }
  const Integers pads = PerAxis(call, "pads", Integers(2 * static_cast<size_t>(axes), 0));
  return {.kernel = PerAxis(call, "kernel_shape", kernel),
          .strides = PerAxis(call, "strides", Integers(axes, 1)),
          .dilations = PerAxis(call, "dilations", Integers(axes, 1)),
          .pads_before = {pads.begin(), pads.begin() + axes},
          .pads_after = {pads.begin() + axes, pads.end()}};
}

// An odd total leaves the extra element at the end, if `upper`.
void SharePadding(ops::Window& window, int axis, const Dim& total, bool upper) {
  window.pads_before[axis] = upper ? total / 2 : total - total / 2;
  window.pads_after[axis] = total - window.pads_before[axis];
}

Value* AddBias(Value* y, Value* bias) { return bias ? ops::Add(y, ops::PerChannel(bias, y)) : y; }

Results Conv(Call& call) {
  Value* x = call.Input(0);
  Value* w = call.Input(1);
  return AddBias(ops::Conv(x, w, ReadWindow(call, x, w), call.Int("group", 1)),
                 call.OptionalInput(2));
}

Results ConvTranspose(Call& call) {
  Value* x = call.Input(0);
  Value* w = call.Input(1);
  ops::Window window = ExplicitWindow(call, x, w);
  const int axes = x->rank() - 2;
  const AutoPad auto_pad = ReadAutoPad(call);
  const Integers extra = PerAxis(call, "output_padding", Integers(axes, 0));
  const Integers wanted = call.Ints("output_shape");
  if (!wanted.empty() && wanted.size() < axes) throw ir::GraphError("'output_shape' is too short");
  for (int axis = 0; axis < axes; ++axis) {
    const Dim& size = x->dim(axis + 2);
    const Dim full = (size - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    if (!wanted.empty() || auto_pad >= AutoPad::kSameUpper) {
      const Dim total = full - (wanted.empty() ? size * window.strides[axis]
                                               : wanted[wanted.size() - axes + axis]);
      SharePadding(window, axis, ir::Max(total, 0), auto_pad == AutoPad::kSameUpper);
      window.pads_after[axis] = total - window.pads_before[axis];
    }
    window.pads_after[axis] = window.pads_after[axis] - extra[axis];
  }
  return AddBias(ops::ConvTranspose(x, w, window, call.Int("group", 1)), call.OptionalInput(2));
}

Results MaxPool(Call& call) {
  Value* x = call.Input(0);
  const ops::Window window = ReadWindow(call, x, nullptr);
  const bool column_major = call.Flag("storage_order");
  return {ops::MaxPool(x, window),
          call.Wants(1) ? ops::MaxPoolIndices(x, window, column_major) : nullptr};
}

Results AveragePool(Call& call) {
  Value* x = call.Input(0);
  return ops::AveragePool(x, ReadWindow(call, x, nullptr), call.Flag("count_include_pad"));
}

Results LpPool(Call& call) {
  Value* x = call.Input(0);
  Value* wide = ops::Cast(x, ir::ComputeType(x->dtype()));
  const double p = static_cast<double>(call.Int("p", 2));
  Value* powers = ops::Pow(ops::Abs(wide), ops::ScalarLike(wide, p));
  Value* sum = ops::SumPool(powers, ReadWindow(call, x, nullptr));
  return ops::Cast(ops::Pow(sum, ops::ScalarLike(sum, 1 / p)), x->dtype());
}

}  // namespace

ops::Window ReadWindow(Call& call, const Value* x, const Value* weights) {
  ops::Window window = ExplicitWindow(call, x, weights);
  const AutoPad auto_pad = ReadAutoPad(call);
  window.ceil_mode = call.Flag("ceil_mode") && auto_pad < AutoPad::kSameUpper;
  if (auto_pad == AutoPad::kExplicit) return window;
  for (int axis = 0; axis < x->rank() - 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim& size = x->dim(axis + 2);
    const Dim needed = (ir::CeilDiv(size, stride) - 1) * stride + window.span(axis) - size;
    SharePadding(window, axis, auto_pad == AutoPad::kValid ? 0 : ir::Max(needed, 0),
                 auto_pad == AutoPad::kSameUpper);
  }
  return window;
}

Rows WindowRows() {
  return {
      {"AveragePool", AveragePool}, {"Conv", Conv},       {"ConvTranspose", ConvTranspose},
      {"LpPool", LpPool},           {"MaxPool", MaxPool},
  };
}

}  // namespace hvm::onnx
