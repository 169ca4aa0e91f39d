// NumPy's broadcasting over symbolic sizes.
//
// Sizes that are equal as expressions cost nothing. Where two differ and one may be 1 at run time,
// that operand's stride along the axis is a symbolic 0 or 1, and a guard admits what NumPy does,
// except that one symbol that is 1 does not stretch to another that is 0.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::ops {

// The shape of the result. Adds guards to `graph`.
ir::Shape BroadcastShapes(ir::Graph& graph, const ir::Shape& a, const ir::Shape& b);
// Adds the guards under which `from` broadcasts to exactly `to`.
void RequireBroadcastable(ir::Graph& graph, const ir::Shape& from, const ir::Shape& to);
// The position in an operand of shape `from` that is seen at `at` in a result of shape `to`.
ir::Position BroadcastPosition(const ir::Position& at, const ir::Shape& from, const ir::Shape& to);

}  // namespace hvm::ops
