// What ONNX Runtime's quantiser makes in its QOperator form, in terms of the standard operators.
// A quantised tensor is three inputs in a row: its levels, its scale and its zero point.
#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Value;

Value* RealInput(Call& call, int first) {
  return call.As("DequantizeLinear",
                 {call.Input(first), call.Input(first + 1), call.OptionalInput(first + 2)});
}

// With the scale and the zero point from input `first` on, and in the type of the levels `like`.
Value* Requantized(Call& call, Value* y, int first, const Value* like) {
  Value* zero_point = call.OptionalInput(first + 1);
  return call.As("QuantizeLinear",
                 {y, call.Input(first), zero_point ? zero_point : ops::ScalarLike(like, 0)});
}

Value* QUnary(Call& call, const char* op) {
  return Requantized(call, call.As(op, {RealInput(call, 0)}), 3, call.Input(0));
}

Value* QBinary(Call& call, const char* op) {
  return Requantized(call, call.As(op, {RealInput(call, 0), RealInput(call, 3)}), 6, call.Input(0));
}

Value* QPool(Call& call, const char* op) {
  const bool channels_last = call.Flag("channels_last");
  Value* x = RealInput(call, 0);
  Value* y = call.As(op, {channels_last ? ops::MoveAxis(x, x->rank() - 1, 1) : x});
  return Requantized(call, channels_last ? ops::MoveAxis(y, 1, y->rank() - 1) : y, 3,
                     call.Input(0));
}

Results QLinearSoftmax(Call& call) {
  Value* x = RealInput(call, 0);
  const int axis = call.Axis("axis", -1, x->rank());
  Value* y = call.Int("opset") >= 13
                 ? ops::SoftmaxAlong(x, axis)
                 : ops::Reshape(ops::SoftmaxAlong(ops::Flatten(x, axis), 1), x->shape());
  return Requantized(call, y, 3, call.Input(0));
}

Results QLinearConcat(Call& call) {
  Values parts;
  for (int first = 2; first < call.input_count(); first += 3)
    parts.push_back(RealInput(call, first));
  return Requantized(call, call.As("Concat", parts), 0, call.Input(2));
}

Results QLinearWhere(Call& call) {
  Value* y = ops::Where(call.Input(0), RealInput(call, 1), RealInput(call, 4));
  return Requantized(call, y, 7, call.Input(1));
}

// The sums are exact, as they are in ONNX Runtime.
Value* ScaledProduct(Call& call, const Values& operands, Value* scale, Value* addend = nullptr) {
  Value* sums = ops::AddIfAny(call.As("MatMulInteger", operands), addend);
  return ops::Mul(ops::Cast(sums, scale->dtype()), scale);
}

Results QGemm(Call& call) {
  const auto matrix = [&](int index, const char* flag) {
    RequireRank(call.Input(index), 2, "each matrix");
    return call.Flag(flag) ? ops::SwapAxes(call.Input(index), 0, 1) : call.Input(index);
  };
  const Values operands = {matrix(0, "transA"), matrix(3, "transB"), call.Input(2), call.Input(5)};
  Value* scale = ops::Scale(ops::Mul(call.Input(1), call.Input(4)), call.Float("alpha", 1));
  Value* y = ScaledProduct(call, operands, scale, call.OptionalInput(6));
  return call.OptionalInput(7) ? Requantized(call, y, 7, call.Input(0)) : y;
}

Results MatMulIntegerToFloat(Call& call) {
  const Values operands = {call.Input(0), call.Input(1), call.OptionalInput(4),
                           call.OptionalInput(5)};
  return ops::AddIfAny(ScaledProduct(call, operands, ops::Mul(call.Input(2), call.Input(3))),
                       call.OptionalInput(6));
}

Results DynamicQuantizeMatMul(Call& call) {
  const Values a = call.AllAs("DynamicQuantizeLinear", {call.Input(0)});
  const Values operands = {a[0], call.Input(1), a[2], call.OptionalInput(3)};
  return ops::AddIfAny(ScaledProduct(call, operands, ops::Mul(a[1], call.Input(2))),
                       call.OptionalInput(4));
}

Results QAttention(Call& call) {
  RequireRank(call.Input(1), 2, "weight");
  Value* x = call.As("DequantizeLinear", {call.Input(0), call.Input(3), call.OptionalInput(6)});
  Value* w = call.As("DequantizeLinear", {call.Input(1), call.Input(4), call.OptionalInput(7)});
  return call.AllAs("com.microsoft.Attention",
                    {x, w, call.Input(2), call.OptionalInput(5), call.OptionalInput(8)});
}

// The five tables are inputs 2 to 6, their scales 8 to 12, and their zero points 13 to 17.
Results QEmbedLayerNorm(Call& call) {
  Values inputs = {call.Input(0), call.OptionalInput(1)};
  for (int table = 2; table <= 6; ++table) {
    const Values parts = {call.OptionalInput(table), call.OptionalInput(table + 6),
                          call.OptionalInput(table + 11)};
    inputs.push_back(parts[0] ? call.As("DequantizeLinear", parts) : nullptr);
  }
  inputs.push_back(call.OptionalInput(7));
  return call.AllAs("com.microsoft.EmbedLayerNormalization", inputs);
}

Value* Standard(Call& call, const char* op) {
  return call.As(op, {call.Input(0), call.Input(1), call.OptionalInput(2)});
}

}  // namespace

Rows QOperatorRows() {
  return {
      {"com.microsoft.DequantizeLinear",
       [](Call& call) -> Results { return Standard(call, "DequantizeLinear"); }},
      {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
      {"com.microsoft.QAttention", QAttention},
      {"com.microsoft.QEmbedLayerNormalization", QEmbedLayerNorm},
      {"com.microsoft.QGemm", QGemm},
      {"com.microsoft.QLinearAdd", [](Call& call) -> Results { return QBinary(call, "Add"); }},
      {"com.microsoft.QLinearAveragePool",
       [](Call& call) -> Results { return QPool(call, "AveragePool"); }},
      {"com.microsoft.QLinearConcat", QLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](Call& call) -> Results { return QPool(call, "GlobalAveragePool"); }},
      {"com.microsoft.QLinearLeakyRelu",
       [](Call& call) -> Results { return QUnary(call, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", [](Call& call) -> Results { return QBinary(call, "Mul"); }},
      {"com.microsoft.QLinearSigmoid",
       [](Call& call) -> Results { return QUnary(call, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", QLinearSoftmax},
      {"com.microsoft.QLinearWhere", QLinearWhere},
      {"com.microsoft.QuantizeLinear",
       [](Call& call) -> Results { return Standard(call, "QuantizeLinear"); }},
  };
}

}  // namespace hvm::onnx
