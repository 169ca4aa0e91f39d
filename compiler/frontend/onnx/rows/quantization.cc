#include <algorithm>
#include <array>
#include <optional>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/rows/windows.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/integer_products.h"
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
  Value* level = ops::Cast(real, DType::kF32);
  if (!IsFloat(dtype)) level = ops::Apply(Fn::kRint, {level});
  if (zero_point) level = ops::Add(level, ops::Cast(zero_point, DType::kF32));
  if (dtype != DType::kU8 && dtype != DType::kI8) return ops::Cast(level, dtype);
  // Saturating first, in words, lets a CPU do that on whole vectors.
  const int lowest = dtype == DType::kU8 ? 0 : INT8_MIN;
  return ops::Map("to_byte", {level}, dtype, [&](const auto& x) {
    const ir::Expr raised =
        ir::Call(Fn::kMax, {ir::Cast(x[0], DType::kI32), ir::Integer(lowest, DType::kI32)});
    return ir::Cast(ir::Call(Fn::kMin, {raised, ir::Integer(lowest + UINT8_MAX, DType::kI32)}),
                    dtype);
  });
}

Value* Centred(Value* levels, Value* zero_point) {
  const DType dtype = IsFloat(levels->dtype()) ? DType::kF32 : DType::kI32;
  Value* wide = ops::Cast(levels, dtype);
  return zero_point ? ops::Sub(wide, ops::Cast(zero_point, dtype)) : wide;
}

Value* SpreadAsAsked(Call& call, Value* parameter, const Value* x) {
  return Spread(parameter, x, call.Int("axis", 1), call.Int("block_size", 0));
}

Results Quantize(Call& call) {
  Value* x = call.Input(0);
  Value* scale = SpreadAsAsked(call, call.Input(1), x);
  Value* zero_point = SpreadAsAsked(call, call.OptionalInput(2), x);
  const DType precision = call.Type("precision", scale->dtype());
  const DType real = IsFloat(precision) ? precision : DType::kF32;
  const DType dtype = call.Type("output_dtype", zero_point ? zero_point->dtype() : DType::kU8);
  RequireSaturation(call, dtype);
  return ToLevels(ops::Div(ops::Cast(x, real), ops::Cast(scale, real)), zero_point, dtype);
}

// The codes of an input that is a constant of four bits or of fp8.
std::optional<weights::Codes> NarrowCodes(Call& call, int index) {
  if (auto codes = call.FourBitInput(index)) return codes;
  const Value* x = call.OptionalInput(index);
  if (!x || !x->constant || x->dtype() != DType::kF8E4M3) return std::nullopt;
  return weights::Codes{weights::kE4M3, x->constant};
}

// Such a matrix keeps its codes, for a matmul to read. Null unless all else is constant too.
Value* PackedMatrix(Call& call, const weights::Codes& codes, Value* zero_point, DType dtype) {
  const Shape& shape = codes.bytes->type().shape;
  if (shape.size() != 2 || codes.bytes->count() == 0) return nullptr;
  Value* scale = call.Input(1);
  const int64_t along = call.Int("axis", 1);
  const int64_t block_size = call.Int("block_size", 0);
  std::array<int64_t, 2> block = {shape[0].offset(), shape[1].offset()};
  if (ir::ElementCount(scale->shape()) != 1) {
    if (block_size > 0) block = {1, 1};
    block.at(ops::ResolveAxis(along, 2)) = std::max<int64_t>(block_size, 1);
  }
  const Shape blocks = {ir::CeilDiv(shape[0], block[0]), ir::CeilDiv(shape[1], block[1])};
  const ir::ConstantPtr scales = ops::Reshape(scale, blocks)->constant;
  const ir::ConstantPtr zeros = zero_point ? ops::Reshape(zero_point, blocks)->constant : nullptr;
  if (!scales || (zero_point && !zeros) || ir::ComputeType(scale->dtype()) != DType::kF32 ||
      ir::ComputeType(dtype) != DType::kF32) {
    return nullptr;
  }
  return call.graph().AddConstant(weights::Dequantized(dtype, {codes, block, scales, zeros}));
}

Results Dequantize(Call& call) {
  const DType dtype = call.Type("output_dtype", call.Input(1)->dtype());
  const auto values = [&](const weights::Codes& codes) {
    return call.graph().AddConstant(ValuesOf(codes));
  };
  const std::optional<weights::Codes> codes = NarrowCodes(call, 0);
  const std::optional<weights::Codes> zeros = NarrowCodes(call, 2);
  Value* zero_point = zeros ? values(*zeros) : call.OptionalInput(2);
  if (codes && zero_point && (!zeros || zeros->code != codes->code)) {
    throw ir::GraphError("the zero point must be a constant of the input's type");
  }
  if (Value* packed = codes ? PackedMatrix(call, *codes, zero_point, dtype) : nullptr)
    return packed;
  Value* x = codes ? values(*codes) : call.Input(0);
  Value* levels = ops::Cast(Centred(x, SpreadAsAsked(call, zero_point, x)), DType::kF32);
  Value* scale = ops::Cast(SpreadAsAsked(call, call.Input(1), x), DType::kF32);
  return ops::Cast(ops::Mul(levels, scale), dtype);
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
  return ops::IntegerMatmul({a, a->rank() > 1 ? PerRow(a_zero) : a_zero}, {b, b_zero});
}

Value* IntegerConv(Call& call, Value* x, Value* x_zero, Value* w, Value* w_zero) {
  return ops::IntegerConv({x, Spread(x_zero, x, 1)}, {w, Spread(w_zero, w, 0)},
                          ReadWindow(call, x, w), call.Int("group", 1));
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
  return {
      {"ConvInteger", ConvInteger},
      {"DequantizeLinear", Dequantize},
      {"DynamicQuantizeLinear", DynamicQuantize},
      {"MatMulInteger", MatMulInteger},
      {"QLinearConv", QLinearConv},
      {"QLinearMatMul", QLinearMatMul},
      {"QuantizeLinear", Quantize},
  };
}

}  // namespace hvm::onnx
