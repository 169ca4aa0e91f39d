// Evaluates an operator at compile time where it can be: lazily on constants, and at once on small
// tensors of symbols, so that a model's arithmetic on shapes never reaches a kernel.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ir {

// The value of `compute`, or null if it has to be a node. A constant is not made much larger than
// its operands: a kernel makes a broadcast or a fill faster than it reads one.
Value* Fold(Graph& graph, const TensorType& type, const Compute& compute,
            const std::vector<Value*>& operands);

// The elements of a small value that is known at compile time.
std::optional<std::vector<Expr>> KnownElements(const Value& value);

}  // namespace hvm::ir
