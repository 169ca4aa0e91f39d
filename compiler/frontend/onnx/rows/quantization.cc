#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/rows/windows.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;

// A scale or a zero point, made to broadcast against x: it has one entry, one for each index along
// `axis`, or one for each block of them.
Value* Spread(Value* parameter, const Value* x, int64_t along, int64_t block_size = 0) {
  if (!parameter) return nullptr;
  if (ir::ElementCount(parameter->shape()) == 1) return ops::Reshape(parameter, {});
  const int axis = ops::ResolveAxis(along, x->rank());
  if (block_size <= 0)
    return ops::Reshape(parameter, ops::With(Shape(x->rank(), 1), axis, x->dim(axis)));
  const Shape blocks = ops::With(x->shape(), axis, ir::CeilDiv(x->dim(axis), block_size));
  return ops::View("repeat", ops::Reshape(parameter, blocks), x->shape(),
                   [&](const Position& at) { return ops::With(at, axis, at[axis] / block_size); });
}

// Rounds half to even. The cast saturates.
Value* ToLevels(Value* real, Value* zero_point, DType dtype) {
  Value* level = ops::Apply(Fn::kRint, {ops::Cast(real, DType::kF32)});
  return ops::Cast(zero_point ? ops::Add(level, ops::Cast(zero_point, DType::kF32)) : level, dtype);
}

Value* Centred(Value* levels, Value* zero_point) {
  Value* wide = ops::Cast(levels, DType::kI32);
  return zero_point ? ops::Sub(wide, ops::Cast(zero_point, DType::kI32)) : wide;
}

Value* Parameter(Call& call, int index) {
  return Spread(call.OptionalInput(index), call.Input(0), call.Int("axis", 1),
                call.Int("block_size", 0));
}

Results Quantize(Call& call) {
  call.Ignore({"saturate"});  // It concerns floats of one byte.
  const DType precision = call.Type("precision", call.Input(1)->dtype());
  const DType real = IsFloat(precision) ? precision : DType::kF32;
  Value* zero_point = Parameter(call, 2);
  const DType dtype = call.Type("output_dtype", zero_point ? zero_point->dtype() : DType::kU8);
  Value* scaled = ops::Div(ops::Cast(call.Input(0), real), ops::Cast(Parameter(call, 1), real));
  return ToLevels(scaled, zero_point, dtype);
}

Results Dequantize(Call& call) {
  const DType dtype = call.Type("output_dtype", call.Input(1)->dtype());
  Value* levels = ops::Cast(Centred(call.Input(0), Parameter(call, 2)), DType::kF32);
  return ops::Cast(ops::Mul(levels, ops::Cast(Parameter(call, 1), DType::kF32)), dtype);
}

Results DynamicQuantize(Call& call) {
  Value* x = call.Input(0);
  Value* zero = ops::ScalarLike(x, 0);
  const Integers axes = ops::AxesFrom(0, x->rank());
  Value* low = ops::Min(ops::Reduce(Fn::kMin, x, axes, /*keep=*/false), zero);
  Value* high = ops::Max(ops::Reduce(Fn::kMax, x, axes, /*keep=*/false), zero);
  Value* step = ops::Div(ops::Sub(high, low), ops::ScalarLike(x, 255));
  Value* scale = ops::Where(ops::Equal(low, high), ops::ScalarLike(x, 1), step);
  Value* zero_point = ToLevels(ops::Div(ops::Neg(low), scale), nullptr, DType::kU8);
  return {ToLevels(ops::Div(x, scale), zero_point, DType::kU8), scale, zero_point};
}

// A vector for the left matrix has an entry for each row.
Value* PerRow(Value* parameter) {
  return parameter && parameter->rank() == 1 ? ops::Unsqueeze(parameter, {1}) : parameter;
}

Value* IntegerProduct(Value* a, Value* a_zero, Value* b, Value* b_zero) {
  Value* left = Centred(a, a->rank() > 1 ? PerRow(a_zero) : a_zero);
  return ops::BroadcastMatmul(left, Centred(b, b_zero));
}

Value* IntegerConv(Call& call, Value* x, Value* x_zero, Value* w, Value* w_zero) {
  Value* input = Centred(x, Spread(x_zero, x, 1));
  return ops::Conv(input, Centred(w, Spread(w_zero, w, 0)), ReadWindow(call, x, w),
                   call.Int("group", 1));
}

// The two QLinear operators both have the result's scale and zero point as inputs 6 and 7.
Value* Requantize(Call& call, Value* sums, Value* left_scale, Value* right_scale) {
  const auto real = [](Value* x) { return ops::Cast(x, DType::kF32); };
  Value* factor = ops::Div(ops::Mul(real(left_scale), real(right_scale)), real(call.Input(6)));
  return ToLevels(ops::Mul(real(sums), factor), call.Input(7), call.Input(7)->dtype());
}

Results MatMulInteger(Call& call) {
  return IntegerProduct(call.Input(0), call.OptionalInput(2), call.Input(1), call.OptionalInput(3));
}

Results QLinearMatMul(Call& call) {
  Value* sums = IntegerProduct(call.Input(0), call.Input(2), call.Input(3), call.Input(5));
  return Requantize(call, sums, sums->rank() > 1 ? PerRow(call.Input(1)) : call.Input(1),
                    call.Input(4));
}

Results ConvInteger(Call& call) {
  return IntegerConv(call, call.Input(0), call.OptionalInput(2), call.Input(1),
                     call.OptionalInput(3));
}

Results QLinearConv(Call& call) {
  Value* sums = IntegerConv(call, call.Input(0), call.Input(2), call.Input(3), call.Input(5));
  return Requantize(call, AddBias(sums, call.OptionalInput(8)), call.Input(1),
                    Spread(call.Input(4), sums, 1));
}

}  // namespace

Rows QuantizationRows() {
  constexpr const char* kWide = "Multiplies in 32-bit integers, without tensor cores.";
  return {
      {"ConvInteger", ConvInteger, kWide},
      {"DequantizeLinear", Dequantize},
      {"DynamicQuantizeLinear", DynamicQuantize},
      {"MatMulInteger", MatMulInteger, kWide},
      {"QLinearConv", QLinearConv, kWide},
      {"QLinearMatMul", QLinearMatMul, kWide},
      {"QuantizeLinear", Quantize},
  };
}

}  // namespace hvm::onnx
