// Operators on corresponding elements. Each broadcasts its operands inside its definition, so an
// operand's shape may be smaller than the result's. The operands of arithmetic have one type.
//
// A node's op is its function's name in snake case: "add", "less_equal", "is_nan".
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// Any elementwise operator, from the expression for one element.
using Formula = std::function<ir::Expr(const std::vector<ir::Expr>& elements)>;
ir::Value* Map(std::string op, const std::vector<ir::Value*>& operands, DType dtype,
               const Formula& formula, ir::Attributes attributes = {});
// The operator that is the scalar function `fn`, and is named after it: "floor", "shift_left".
ir::Value* Apply(ir::Fn fn, const std::vector<ir::Value*>& operands);

ir::Value* Add(ir::Value* a, ir::Value* b);
ir::Value* Sub(ir::Value* a, ir::Value* b);
ir::Value* Mul(ir::Value* a, ir::Value* b);
ir::Value* Div(ir::Value* a, ir::Value* b);  // Integers round towards zero.
ir::Value* Min(ir::Value* a, ir::Value* b);
ir::Value* Max(ir::Value* a, ir::Value* b);
// The exponent may have any type. A constant one of 2 or 3 multiplies, and the op is still "pow".
ir::Value* Pow(ir::Value* base, ir::Value* exponent);
// These give x itself for a null `addend`, and for a `factor` of 1.
ir::Value* AddIfAny(ir::Value* x, ir::Value* addend);
ir::Value* Scale(ir::Value* x, double factor);

ir::Value* Neg(ir::Value* x);
ir::Value* Abs(ir::Value* x);
ir::Value* Sqrt(ir::Value* x);
ir::Value* Reciprocal(ir::Value* x);
ir::Value* Exp(ir::Value* x);
ir::Value* Log(ir::Value* x);
ir::Value* Erf(ir::Value* x);
ir::Value* Tanh(ir::Value* x);

ir::Value* Relu(ir::Value* x);
ir::Value* Sigmoid(ir::Value* x);
ir::Value* Gelu(ir::Value* x);
ir::Value* GeluTanh(ir::Value* x);

// These give bool. "Greater" is Less with its operands swapped.
ir::Value* Equal(ir::Value* a, ir::Value* b);
ir::Value* Less(ir::Value* a, ir::Value* b);
ir::Value* LessEqual(ir::Value* a, ir::Value* b);
ir::Value* IsNan(ir::Value* x);

// Logical for bool, bitwise for integers.
ir::Value* Not(ir::Value* x);
ir::Value* And(ir::Value* a, ir::Value* b);
ir::Value* Or(ir::Value* a, ir::Value* b);

ir::Value* Where(ir::Value* condition, ir::Value* a, ir::Value* b);
// Returns x if it has that type. A cast to a two-byte float rounds, even when it is fused.
ir::Value* Cast(ir::Value* x, DType dtype);

}  // namespace hvm::ops
