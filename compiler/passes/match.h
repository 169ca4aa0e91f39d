// What passes ask of a value when they look for a pattern.
#pragma once

#include <optional>
#include <string_view>

#include "compiler/ir/graph.h"
#include "compiler/ir/traits.h"

namespace hvm::passes {

// The node that computes `value` if it is an `op`, else null.
const ir::Node* ProducedBy(const ir::Value* value, std::string_view op);
// The one node that reads `value`, or null if there are more or none, or it is an output.
const ir::Node* SoleUser(const ir::Users& users, const ir::Value* value);

// Whether each element of `value` is an element of its producer's one operand. A barrier is not.
bool IsView(const ir::Value* value);
// A view, or what is one but for the zeros of its padding, as an "im2col" is.
bool IsPaddedView(const ir::Value* value);

// `value` with one operand of its producer replaced by another of the same type.
ir::Value* WithOperand(const ir::Value* value, int index, ir::Value* operand);

// `value` as a constant if its operands all are, even where ir::Fold thinks that it grows too much.
ir::Value* ForceFold(ir::Value* value);

// A binary operator, one of whose operands is a single number and does not broadcast the other.
struct WithNumber {
  ir::Value* operand;
  double number;
};
// The number may be on either side of an "add" or a "mul", and is on the right of anything else.
std::optional<WithNumber> MatchWithNumber(const ir::Value* value, std::string_view op);
// value = operand * number, by a "mul" or a "div" of floats.
std::optional<WithNumber> MatchScaled(const ir::Value* value);

}  // namespace hvm::passes
