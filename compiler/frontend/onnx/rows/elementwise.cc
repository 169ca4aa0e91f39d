#include "compiler/ops/elementwise.h"

#include <limits>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Expr;
using ir::Fn;
using ir::Value;
using Elements = std::vector<Expr>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Fn kFn>
Results Unary(Call& call) {
  return ops::Apply(kFn, {call.Input(0)});
}

template <Fn kFn>
Results Binary(Call& call) {
  return ops::Apply(kFn, {call.Input(0), call.Input(1)});
}

template <Fn kFn>
Results Swapped(Call& call) {
  return ops::Apply(kFn, {call.Input(1), call.Input(0)});
}

Value* Combine(Fn fn, const Values& inputs) {
  Value* result = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) result = ops::Apply(fn, {result, inputs[i]});
  return result;
}

template <Fn kFn>
Results Variadic(Call& call) {
  return Combine(kFn, call.Inputs());
}

Results Mean(Call& call) {
  Value* sum = Combine(Fn::kAdd, call.Inputs());
  return ops::Div(sum, ops::ScalarLike(sum, call.input_count()));
}

Results Pow(Call& call) { return ops::Pow(call.Input(0), call.Input(1)); }
Results Reciprocal(Call& call) { return ops::Reciprocal(call.Input(0)); }
Results IsNan(Call& call) { return ops::IsNan(call.Input(0)); }
Results Where(Call& call) { return ops::Where(call.Input(0), call.Input(1), call.Input(2)); }
Results Identity(Call& call) { return call.AnyInput(0); }

Results Sign(Call& call) {
  Value* x = call.Input(0);
  return ops::Map("sign", {x}, x->dtype(), [](const Elements& e) {
    const auto number = [&](double value) { return ir::Literal(value, e[0]->dtype); };
    const Expr below = IsUnsigned(e[0]->dtype) ? e[0] : number(-1);
    return ir::Select(ir::Less(number(0), e[0]), number(1),
                      ir::Select(ir::Less(e[0], number(0)), below, e[0]));
  });
}

Results Mod(Call& call) {
  Value* a = call.Input(0);
  Value* b = call.Input(1);
  Value* remainder = ops::Apply(Fn::kRem, {a, b});
  if (call.Flag("fmod") || IsUnsigned(a->dtype())) return remainder;
  return ops::Map("floor_mod", {remainder, b}, a->dtype(), [](const Elements& e) {
    const Expr zero = ir::Literal(0, e[0]->dtype);
    const Expr negative = ir::Less(e[1], zero);
    const Expr wrong_sign = ir::Select(negative, ir::Less(zero, e[0]), ir::Less(e[0], zero));
    const Expr result = ir::Select(wrong_sign, e[0] + e[1], e[0]);
    if (!IsFloat(zero->dtype)) return result;
    const Expr signed_zero = ir::Select(negative, ir::Float(-0.0, zero->dtype), zero);
    return ir::Select(ir::Equal(e[0], zero), signed_zero, result);
  });
}

Results BitShift(Call& call) {
  const bool left = call.Choice("direction", {"LEFT", "RIGHT"}) == 0;
  return ops::Apply(left ? Fn::kShiftLeft : Fn::kShiftRight, {call.Input(0), call.Input(1)});
}

Results IsInf(Call& call) {
  const Expr negative = ir::Bool(call.Flag("detect_negative", true));
  const Expr positive = ir::Bool(call.Flag("detect_positive", true));
  return ops::Map("is_inf", {call.Input(0)}, DType::kBool, [&](const Elements& e) {
    return (negative & ir::Equal(e[0], ir::Float(-kInfinity, e[0]->dtype))) |
           (positive & ir::Equal(e[0], ir::Float(kInfinity, e[0]->dtype)));
  });
}

Results Clip(Call& call) {
  Value* x = call.Input(0);
  // While the limits were attributes, their defaults were a float's extremes.
  const bool has_defaults = call.opset() < 11 && IsFloat(x->dtype()) && !IsHalf(x->dtype());
  const auto limit = [&](const char* name, int index, double fallback) {
    Value* given = call.OptionalInput(index);
    return call.Has(name) || (has_defaults && !given)
               ? ops::ScalarLike(x, call.Float(name, fallback))
               : given;
  };
  constexpr double kMost = std::numeric_limits<float>::max();
  if (Value* low = limit("min", 1, -kMost)) x = ops::Max(x, low);
  if (Value* high = limit("max", 2, kMost)) x = ops::Min(x, high);
  return x;
}

Value* CastTo(Call& call, DType dtype) {
  call.Ignore({"round_mode"});  // It concerns float8e8m0.
  RequireSaturation(call, dtype);
  return ops::Cast(call.Input(0), dtype);
}

Results Cast(Call& call) { return CastTo(call, call.Type("to")); }
Results CastLike(Call& call) { return CastTo(call, call.Input(1)->dtype()); }

Results BitCast(Call& call) {
  Value* x = call.Input(0);
  const DType dtype = call.Type("to");
  if (ByteSize(dtype) != ByteSize(x->dtype())) throw ir::GraphError("the widths must be equal");
  if (dtype != x->dtype() && (IsFloat(dtype) || IsFloat(x->dtype()))) {
    throw ir::GraphError("reinterpreting a float is not supported");
  }
  return ops::Cast(x, dtype);
}

Results Dropout(Call& call) {
  call.Ignore({"ratio", "seed"});
  Value* x = call.Input(0);
  Value* ratio = call.OptionalInput(1);
  if (Value* training = call.OptionalInput(2); training && ops::AsScalar(training) != 0) {
    Value* drops = ratio ? ops::And(training, ops::Cast(ratio, DType::kBool)) : training;
    call.graph().RequireEqual(DimsOf(drops, "training_mode").at(0), 0,
                              "random dropout is not supported; export the model in eval mode");
  }
  if (!call.Wants(1)) return x;
  const DType mask = call.opset() < 10 ? x->dtype() : DType::kBool;
  return {x, ops::Expand(ops::Scalar(call.graph(), 1, mask), x->shape())};
}

}  // namespace

Rows ElementwiseRows() {
  return {
      {"Abs", Unary<Fn::kAbs>},
      {"Acos", Unary<Fn::kAcos>},
      {"Acosh", Unary<Fn::kAcosh>},
      {"Add", Binary<Fn::kAdd>},
      {"And", Binary<Fn::kAnd>},
      {"Asin", Unary<Fn::kAsin>},
      {"Asinh", Unary<Fn::kAsinh>},
      {"Atan", Unary<Fn::kAtan>},
      {"Atanh", Unary<Fn::kAtanh>},
      {"BitCast", BitCast, "Not to or from floats."},
      {"BitShift", BitShift},
      {"BitwiseAnd", Binary<Fn::kAnd>},
      {"BitwiseNot", Unary<Fn::kNot>},
      {"BitwiseOr", Binary<Fn::kOr>},
      {"BitwiseXor", Binary<Fn::kXor>},
      {"Cast", Cast},
      {"CastLike", CastLike},
      {"Ceil", Unary<Fn::kCeil>},
      {"Clip", Clip},
      {"Cos", Unary<Fn::kCos>},
      {"Cosh", Unary<Fn::kCosh>},
      {"Div", Binary<Fn::kDiv>},
      {"Dropout", Dropout, "In training mode the ratio must be 0."},
      {"Equal", Binary<Fn::kEqual>},
      {"Erf", Unary<Fn::kErf>},
      {"Exp", Unary<Fn::kExp>},
      {"Expm1", Unary<Fn::kExpm1>},
      {"Floor", Unary<Fn::kFloor>},
      {"Greater", Swapped<Fn::kLess>},
      {"GreaterOrEqual", Swapped<Fn::kLessEqual>},
      {"Identity", Identity},
      {"IsInf", IsInf},
      {"IsNaN", IsNan},
      {"Less", Binary<Fn::kLess>},
      {"LessOrEqual", Binary<Fn::kLessEqual>},
      {"Log", Unary<Fn::kLog>},
      {"Log1p", Unary<Fn::kLog1p>},
      {"Max", Variadic<Fn::kMax>},
      {"Mean", Mean},
      {"Min", Variadic<Fn::kMin>},
      {"Mod", Mod},
      {"Mul", Binary<Fn::kMul>},
      {"Neg", Unary<Fn::kNeg>},
      {"Not", Unary<Fn::kNot>},
      {"Or", Binary<Fn::kOr>},
      {"Pow", Pow},
      {"Reciprocal", Reciprocal},
      {"Round", Unary<Fn::kRint>},
      {"Sign", Sign},
      {"Sin", Unary<Fn::kSin>},
      {"Sinh", Unary<Fn::kSinh>},
      {"Sqrt", Unary<Fn::kSqrt>},
      {"Sub", Binary<Fn::kSub>},
      {"Sum", Variadic<Fn::kAdd>},
      {"Tan", Unary<Fn::kTan>},
      {"Tanh", Unary<Fn::kTanh>},
      {"Where", Where},
      {"Xor", Binary<Fn::kXor>},
  };
}

}  // namespace hvm::onnx
