// Scalar expressions: what one element of a tensor is, in terms of its operands' elements.
//
// Expressions are immutable and share their parts. None has a two-byte float type: those load as
// f32 and are rounded when stored, or by an explicit kRoundToF16. The builders fold constants and
// arithmetic on indices.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/dim.h"
#include "compiler/ir/shape.h"
#include "schema/dtype.h"

namespace hvm::ir {

// Both operands of a binary function have one type. Integers wrap round.
// clang-format off
enum class Fn : uint8_t {
  kNeg, kAbs,
  kNot,  // Logical for bool, bitwise for integers, as are kAnd, kOr and kXor.
  // A u64 that is new each time: the executor's seed under the mask that is given, plus a multiple
  // of the number of its draws so far. Only for the one element of a node that is stored.
  kDraw,
  kFloor, kCeil, kRint, kSqrt, kExp, kExpm1, kLog, kLog1p, kErf,
  kNormalCdf,  // (1 + erf(x / sqrt(2))) / 2, with an error that is small beside 1.
  kSigmoid,    // 1 / (1 + exp(-x)).
  kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh,
  kRoundToF16, kRoundToBF16, kRoundToF8E4M3,  // From f32 to f32.
  kCast,                      // Floats truncate and saturate to integers; NaN gives 0.
  kAdd, kSub, kMul,
  kDiv, kRem,  // As in C, but an integer divided by 0 gives 0.
  kPow,
  kMin, kMax,  // NaN if either is.
  kAnd, kOr, kXor,
  kShiftLeft, kShiftRight,  // By the width or more: all the bits are shifted out.
  kEqual, kLess, kLessEqual,
  kSelect,
};
// clang-format on

// "Add": the name of the function in kernels.
const char* Name(Fn fn);
// Throws a GraphError if neither kernels nor folding can apply `fn` to this type.
void RequireDefined(Fn fn, DType dtype);

constexpr DType ComputeType(DType dtype) { return IsNarrowFloat(dtype) ? DType::kF32 : dtype; }

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  explicit Expr(ExprNode node);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  const ExprNode* get() const { return node_.get(); }

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  enum class Kind : uint8_t {
    kLiteral,  // `real` if the type is a float, else `integer`. Never i64: that is a kIndex.
    kIndex,    // The value of `dim`, as i64.
    kLoad,     // The element of `operand` at `position`.
    kCall,     // fn(args...).
    kIf,       // args[0] ? args[1] : args[2], where the side not taken reads and reports nothing.
    kReduce,   // args[0] combined by `fn` over each value of the variable `dim`.
    kBind,     // args[1] with the variable `dim` set to args[0], an i64 that comes from data.
  };

  Kind kind;
  DType dtype;
  std::vector<Expr> args;
  Fn fn = Fn::kAdd;
  double real = 0;
  int64_t integer = 0;
  Dim dim;
  int operand = 0;
  Position position;
  std::string message;  // What a kBind reports.
};

Expr Float(double value, DType dtype = DType::kF32);
Expr Integer(int64_t value, DType dtype = DType::kI64);
Expr Bool(bool value);
// `value` in whatever type.
Expr Literal(double value, DType dtype);
Expr Index(Dim dim);
Expr Load(int operand, DType dtype, Position position);
Expr Call(Fn fn, std::vector<Expr> args);
// To a two-byte float type, this rounds and gives f32.
Expr Cast(const Expr& value, DType dtype);
// Evaluates both sides, so both must be safe. If does not.
Expr Select(const Expr& condition, const Expr& a, const Expr& b);
Expr If(const Expr& condition, const Expr& a, const Expr& b);
// `combine` is kAdd, kMul, kMin or kMax. Over no values the result is Identity(combine).
Expr Reduce(Fn combine, const Dim& extent, const std::function<Expr(const Dim&)>& term);
Expr Identity(Fn combine, DType dtype);
// Uses an integer from data as an index. One outside [0, extent) is clamped, and fails the run with
// `message`, unless that is empty.
Expr Bind(const Expr& index, const Dim& extent, std::string message,
          const std::function<Expr(const Dim&)>& body);

Expr operator-(const Expr& a);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr Equal(const Expr& a, const Expr& b);
Expr Less(const Expr& a, const Expr& b);
Expr LessEqual(const Expr& a, const Expr& b);
// 0 <= index < extent.
Expr InRange(const Dim& index, const Dim& extent);

// The value of a literal or a constant index.
std::optional<double> AsNumber(const Expr& expr);

// Rebuilds `expr` with `values` in place of `variables` and, if `load` is given, with its result in
// place of each load. It sees the position after substitution.
using LoadRewrite = std::function<Expr(int operand, DType dtype, const Position& position)>;
Expr Substitute(const Expr& expr, const std::vector<Dim>& variables, const std::vector<Dim>& values,
                const LoadRewrite& load = nullptr);
// Visits each distinct part once, operands first.
void ForEachPart(const Expr& expr, const std::function<void(const Expr&)>& visit);
bool Contains(const Expr& expr, ExprNode::Kind kind);

std::string ToString(const Expr& expr);

// An operator's definition: the result's element at `axes`.
struct Compute {
  Position axes;  // From NewPosition.
  Expr body;
};

}  // namespace hvm::ir
