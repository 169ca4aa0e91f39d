#include "compiler/ops/elementwise.h"

#include <cctype>
#include <cmath>
#include <numbers>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/broadcast.h"
#include "compiler/ops/constants.h"

namespace hvm::ops {
namespace {

using ir::Expr;
using ir::Fn;
using ir::Value;
using Elements = std::vector<Expr>;

std::string SnakeCase(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (std::isupper(letter) && !result.empty()) result += '_';
    result += static_cast<char>(std::tolower(letter));
  }
  return result;
}

void RequireOneType(const Value* a, const Value* b) {
  if (a->dtype() == b->dtype()) return;
  throw ir::GraphError(absl::StrCat("the operands ", ir::ToString(a->type), " and ",
                                    ir::ToString(b->type), " must have one element type"));
}

bool IsComparison(Fn fn) { return fn >= Fn::kEqual && fn <= Fn::kLessEqual; }
bool IsRounding(Fn fn) { return fn >= Fn::kFloor && fn <= Fn::kRint; }
bool IsTranscendental(Fn fn) { return fn >= Fn::kSqrt && fn <= Fn::kAtanh; }

Expr Number(double value, const Expr& like) { return ir::Literal(value, like->dtype); }

}  // namespace

Value* Map(std::string op, const std::vector<Value*>& operands, DType dtype, const Formula& formula,
           ir::Attributes attributes) {
  ir::Graph& graph = *operands.front()->graph;
  ir::Shape shape = operands.front()->shape();
  for (const Value* operand : operands) shape = BroadcastShapes(graph, shape, operand->shape());
  const auto element = [&](const std::vector<ir::Operand>& in, const ir::Position& at) {
    Elements elements;
    for (size_t i = 0; i < in.size(); ++i) {
      elements.push_back(in[i](BroadcastPosition(at, operands[i]->shape(), shape)));
    }
    return formula(elements);
  };
  return graph.Define(std::move(op), operands, {dtype, shape}, element, std::move(attributes));
}

Value* Apply(Fn fn, const std::vector<Value*>& operands) {
  Value* first = operands.front();
  for (const Value* operand : operands) RequireOneType(first, operand);
  if (!IsFloat(first->dtype())) {
    if (IsRounding(fn)) return first;
    if (IsTranscendental(fn)) return Cast(Apply(fn, {Cast(first, DType::kF64)}), first->dtype());
  }
  return Map(SnakeCase(ir::Name(fn)), operands, IsComparison(fn) ? DType::kBool : first->dtype(),
             [&](const Elements& x) { return ir::Call(fn, x); });
}

Value* Add(Value* a, Value* b) { return Apply(Fn::kAdd, {a, b}); }
Value* Sub(Value* a, Value* b) { return Apply(Fn::kSub, {a, b}); }
Value* Mul(Value* a, Value* b) { return Apply(Fn::kMul, {a, b}); }
Value* Div(Value* a, Value* b) { return Apply(Fn::kDiv, {a, b}); }
Value* Min(Value* a, Value* b) { return Apply(Fn::kMin, {a, b}); }
Value* Max(Value* a, Value* b) { return Apply(Fn::kMax, {a, b}); }
Value* Neg(Value* x) { return Apply(Fn::kNeg, {x}); }
Value* Abs(Value* x) { return Apply(Fn::kAbs, {x}); }
Value* Sqrt(Value* x) { return Apply(Fn::kSqrt, {x}); }
Value* Exp(Value* x) { return Apply(Fn::kExp, {x}); }
Value* Log(Value* x) { return Apply(Fn::kLog, {x}); }
Value* Erf(Value* x) { return Apply(Fn::kErf, {x}); }
Value* Tanh(Value* x) { return Apply(Fn::kTanh, {x}); }
Value* Equal(Value* a, Value* b) { return Apply(Fn::kEqual, {a, b}); }
Value* Less(Value* a, Value* b) { return Apply(Fn::kLess, {a, b}); }
Value* LessEqual(Value* a, Value* b) { return Apply(Fn::kLessEqual, {a, b}); }
Value* Not(Value* x) { return Apply(Fn::kNot, {x}); }
Value* And(Value* a, Value* b) { return Apply(Fn::kAnd, {a, b}); }
Value* Or(Value* a, Value* b) { return Apply(Fn::kOr, {a, b}); }

Value* AddIfAny(Value* x, Value* addend) { return addend ? Add(x, addend) : x; }

Value* Scale(Value* x, double factor) {
  if (factor == 1) return x;
  if (IsFloat(x->dtype()) && !IsHalf(x->dtype())) return Mul(x, ScalarLike(x, factor));
  // The factor may not be a number of x's type.
  return Map("scale", {x}, x->dtype(), [&](const Elements& e) {
    const Expr real = IsFloat(e[0]->dtype) ? e[0] : ir::Cast(e[0], DType::kF64);
    return ir::Cast(real * Number(factor, real), e[0]->dtype);
  });
}

Value* Pow(Value* base, Value* exponent) {
  const std::optional<double> known = AsScalar(exponent);
  return Map("pow", {base, exponent}, base->dtype(), [&](const Elements& x) {
    if (known == 2) return x[0] * x[0];
    if (known == 3) return x[0] * x[0] * x[0];
    const bool mixed = !IsFloat(base->dtype()) && IsFloat(exponent->dtype());
    // A float would round a large exponent, and lose whether it is odd.
    const bool is_long = IsFloat(base->dtype()) && !IsFloat(exponent->dtype()) &&
                         ByteSize(exponent->dtype()) > 2 && !(known && std::abs(*known) <= 0x1p24);
    const DType dtype = mixed || is_long ? DType::kF64 : x[0]->dtype;
    return ir::Cast(ir::Call(Fn::kPow, {ir::Cast(x[0], dtype), ir::Cast(x[1], dtype)}),
                    x[0]->dtype);
  });
}

Value* Reciprocal(Value* x) {
  return Map("reciprocal", {x}, x->dtype(),
             [](const Elements& e) { return Number(1, e[0]) / e[0]; });
}

Value* Relu(Value* x) {
  return Map("relu", {x}, x->dtype(),
             [](const Elements& e) { return ir::Call(Fn::kMax, {e[0], Number(0, e[0])}); });
}

Value* Sigmoid(Value* x) { return Apply(Fn::kSigmoid, {x}); }

Value* Gelu(Value* x) {
  return Map("gelu", {x}, x->dtype(), [](const Elements& elements) {
    return elements[0] * ir::Call(Fn::kNormalCdf, {elements[0]});
  });
}

Value* GeluTanh(Value* x) {
  return Map("gelu_tanh", {x}, x->dtype(), [](const Elements& elements) {
    const Expr& e = elements[0];
    // (1 + tanh(u)) / 2 is sigmoid(2 u).
    constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Expr factor = Number(kScale, e) + Number(kScale * 0.044715, e) * (e * e);
    return e * ir::Call(Fn::kSigmoid, {e * factor});
  });
}

Value* IsNan(Value* x) {
  return Map("is_nan", {x}, DType::kBool, [](const Elements& e) { return !ir::Equal(e[0], e[0]); });
}

Value* Where(Value* condition, Value* a, Value* b) {
  RequireOneType(a, b);
  return Map("where", {Cast(condition, DType::kBool), a, b}, a->dtype(),
             [](const Elements& e) { return ir::Select(e[0], e[1], e[2]); });
}

Value* Cast(Value* x, DType dtype) {
  if (x->dtype() == dtype) return x;
  return Map("cast", {x}, dtype, [&](const Elements& e) { return ir::Cast(e[0], dtype); });
}

}  // namespace hvm::ops
