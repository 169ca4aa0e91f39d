// Calls and casts, folded where the result is known exactly. What is left, such as the exponential
// of a literal, is folded by Evaluate or by the kernel's compiler.
#include <array>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/dim_extent.h"
#include "compiler/ir/expr.h"
#include "compiler/ir/graph.h"

namespace hvm::ir {
namespace {

using Kind = ExprNode::Kind;
using Folded = std::optional<Expr>;

bool IsComparison(Fn fn) { return fn == Fn::kEqual || fn == Fn::kLess || fn == Fn::kLessEqual; }

bool IsDefined(Fn fn, DType dtype) {
  if (fn == Fn::kNot || (fn >= Fn::kAnd && fn <= Fn::kXor)) return !IsFloat(dtype);
  if (fn == Fn::kShiftLeft || fn == Fn::kShiftRight) return IsInteger(dtype);
  if (fn >= Fn::kFloor && fn <= Fn::kRoundToF8E4M3) return IsFloat(dtype);
  const bool is_arithmetic = fn == Fn::kNeg || fn == Fn::kAbs || (fn >= Fn::kAdd && fn <= Fn::kPow);
  return !is_arithmetic || dtype != DType::kBool;
}

// An index, or a literal that is one in all but type.
std::optional<Dim> AsInteger(const Expr& expr) {
  if (expr->kind == Kind::kIndex) return expr->dim;
  const bool fits = expr->kind == Kind::kLiteral && !IsFloat(expr->dtype) &&
                    (expr->dtype != DType::kU64 || expr->integer >= 0);
  return fits ? std::optional<Dim>(expr->integer) : std::nullopt;
}

Folded Decide(bool proved, bool refuted) {
  return proved || refuted ? Folded(Bool(proved)) : std::nullopt;
}

Folded FoldIntegers(Fn fn, DType dtype, const Dim& a, const Dim& b) {
  // What may wrap round stays a call, so that nothing is proved of it.
  const auto result = [=](const Dim& dim) -> Folded {
    if (MayWrap(dim)) return std::nullopt;
    return dim.constant() ? Integer(dim.offset(), dtype) : Index(dim);
  };
  // C's division truncates. With a negative divisor it is left to the kernel.
  const bool divisible = BoundsOf(b).min > 0 || (BoundsOf(b).min == 0 && !b.constant());
  const bool positive = ProveLessEqual(0, a);
  const bool negative = BoundsOf(a).max <= 0 && BoundsOf(a).min > -kUnbounded;
  const bool known = a.constant() && b.constant();
  // clang-format off
  switch (fn) {
    case Fn::kNeg: return result(-a);
    case Fn::kAbs: if (positive || negative) return result(positive ? a : -a); break;
    case Fn::kAdd: return result(a + b);
    case Fn::kSub: return result(a - b);
    case Fn::kMul: return result(a * b);
    case Fn::kDiv: if (divisible && (positive || negative)) return result(positive ? a / b : -(-a / b)); break;
    case Fn::kRem: if (divisible && (positive || negative)) return result(positive ? a % b : -(-a % b)); break;
    case Fn::kMin: return result(Min(a, b));
    case Fn::kMax: return result(Max(a, b));
    case Fn::kNot: if (known) return result(dtype == DType::kBool ? 1 - a : -1 - a); break;
    case Fn::kAnd: if (known) return result(a.offset() & b.offset()); break;
    case Fn::kOr: if (known) return result(a.offset() | b.offset()); break;
    case Fn::kXor: if (known) return result(a.offset() ^ b.offset()); break;
    case Fn::kEqual: return Decide(a == b, ProveLess(a, b) || ProveLess(b, a));
    case Fn::kLess: return Decide(ProveLess(a, b), ProveLessEqual(b, a));
    case Fn::kLessEqual: return Decide(ProveLessEqual(a, b), ProveLess(b, a));
    default: break;
  }
  // clang-format on
  return std::nullopt;
}

// Each of these, done in f64 and rounded to f32, gives what f32 arithmetic does.
Folded FoldReals(Fn fn, DType dtype, double a, double b) {
  // clang-format off
  switch (fn) {
    case Fn::kNeg: return Float(-a, dtype);
    case Fn::kAbs: return Float(std::abs(a), dtype);
    case Fn::kFloor: return Float(std::floor(a), dtype);
    case Fn::kCeil: return Float(std::ceil(a), dtype);
    case Fn::kRint: return Float(std::rint(a), dtype);
    case Fn::kSqrt: return Float(std::sqrt(a), dtype);
    case Fn::kRoundToF16: return Float(F16ToFloat(FloatToF16(static_cast<float>(a))));
    case Fn::kRoundToBF16: return Float(BF16ToFloat(FloatToBF16(static_cast<float>(a))));
    case Fn::kRoundToF8E4M3: return Float(F8E4M3ToFloat(FloatToF8E4M3(static_cast<float>(a))));
    case Fn::kAdd: return Float(a + b, dtype);
    case Fn::kSub: return Float(a - b, dtype);
    case Fn::kMul: return Float(a * b, dtype);
    case Fn::kDiv: return Float(a / b, dtype);
    case Fn::kMin: return Float(a < b || std::isnan(a) ? a : b, dtype);
    case Fn::kMax: return Float(a > b || std::isnan(a) ? a : b, dtype);
    case Fn::kEqual: return Bool(a == b);
    case Fn::kLess: return Bool(a < b);
    case Fn::kLessEqual: return Bool(a <= b);
    default: return std::nullopt;
  }
  // clang-format on
}

// Where one operand leaves the other as it is, or decides alone.
Folded FoldNeutral(Fn fn, const Expr& a, const Expr& b) {
  const std::optional<double> x = AsNumber(a);
  const std::optional<double> y = AsNumber(b);
  if (a->dtype == DType::kBool && (fn == Fn::kAnd || fn == Fn::kOr) && (x || y)) {
    const bool neutral = (x ? *x != 0 : y != 0.0) == (fn == Fn::kAnd);
    return neutral == x.has_value() ? b : a;
  }
  if ((fn == Fn::kMul || fn == Fn::kDiv) && y == 1.0) return a;
  if (fn == Fn::kMul && x == 1.0) return b;
  return std::nullopt;
}

Folded FoldCall(Fn fn, const std::vector<Expr>& args) {
  if (fn == Fn::kSelect) {
    if (const std::optional<double> known = AsNumber(args[0])) return args[*known != 0 ? 1 : 2];
    return args[1].get() == args[2].get() ? Folded(args[1]) : std::nullopt;
  }
  const Expr& a = args.front();
  const Expr& b = args.back();
  if (const auto x = AsInteger(a), y = AsInteger(b); x && y) {
    return FoldIntegers(fn, a->dtype, *x, *y);
  }
  if (IsFloat(a->dtype) && a->kind == Kind::kLiteral && b->kind == Kind::kLiteral) {
    return FoldReals(fn, a->dtype, a->real, b->real);
  }
  return args.size() == 2 ? FoldNeutral(fn, a, b) : std::nullopt;
}

Expr Saturated(double value, DType dtype) {
  if (dtype == DType::kBool) return Bool(value != 0);
  if (std::isnan(value)) return Integer(0, dtype);
  const int bits = (8 * ByteSize(dtype)) - (IsSigned(dtype) ? 1 : 0);
  const auto highest = static_cast<int64_t>(~uint64_t{0} >> (64 - bits));
  const double limit = std::ldexp(1, bits);
  if (value >= limit) return Integer(highest, dtype);
  if (value <= (IsSigned(dtype) ? -limit : 0)) return Integer(~highest, dtype);
  return Integer(
      value < 0 ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value)),
      dtype);
}

}  // namespace

const char* Name(Fn fn) {
  static constexpr std::array kNames = {
      "Neg",         "Abs",           "Not",   "Draw",  "Floor",     "Ceil",  "Rint",
      "Sqrt",        "Exp",           "Expm1", "Log",   "Log1p",     "Erf",   "NormalCdf",
      "Sigmoid",     "Sin",           "Cos",   "Tan",   "Asin",      "Acos",  "Atan",
      "Sinh",        "Cosh",          "Tanh",  "Asinh", "Acosh",     "Atanh", "RoundToF16",
      "RoundToBF16", "RoundToF8E4M3", "Cast",  "Add",   "Sub",       "Mul",   "Div",
      "Rem",         "Pow",           "Min",   "Max",   "And",       "Or",    "Xor",
      "ShiftLeft",   "ShiftRight",    "Equal", "Less",  "LessEqual", "Select"};
  static_assert(kNames.size() == static_cast<size_t>(Fn::kSelect) + 1);
  return kNames.at(static_cast<size_t>(fn));
}

void RequireDefined(Fn fn, DType dtype) {
  if (IsDefined(fn, dtype)) return;
  throw GraphError(absl::StrCat(Name(fn), " is not defined on ", Name(dtype)));
}

Expr Call(Fn fn, std::vector<Expr> args) {
  const DType dtype = args.back()->dtype;
  if (args.size() > 1 && args[args.size() - 2]->dtype != dtype) {
    throw std::logic_error(
        absl::StrCat(Name(fn), " of ", Name(args[args.size() - 2]->dtype), " and ", Name(dtype)));
  }
  if (Folded folded = FoldCall(fn, args)) return *std::move(folded);
  RequireDefined(fn, dtype);
  return Expr({.kind = Kind::kCall,
               .dtype = IsComparison(fn) ? DType::kBool : dtype,
               .args = std::move(args),
               .fn = fn});
}

Expr Cast(const Expr& value, DType dtype) {
  if (value->dtype == dtype) return value;
  if (dtype == DType::kF8E4M3) return Call(Fn::kRoundToF8E4M3, {Cast(value, DType::kF32)});
  if (IsHalf(dtype)) {
    return Call(dtype == DType::kF16 ? Fn::kRoundToF16 : Fn::kRoundToBF16,
                {Cast(value, DType::kF32)});
  }
  if (const std::optional<double> number = AsNumber(value)) {
    if (IsFloat(dtype)) return Float(*number, dtype);
    if (IsFloat(value->dtype)) return Saturated(*number, dtype);
    return Integer(value->kind == Kind::kIndex ? value->dim.offset() : value->integer, dtype);
  }
  if (value->kind == Kind::kIndex && dtype == DType::kBool) return !Equal(value, Index(0));
  return Expr({.kind = Kind::kCall, .dtype = dtype, .args = {value}, .fn = Fn::kCast});
}

}  // namespace hvm::ir
