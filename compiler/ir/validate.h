// What every graph must satisfy, as a check that can be run after any pass.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::ir {

// Throws GraphError, naming the node, unless in `graph` and its regions: each value belongs to the
// graph and is defined before it is used; each definition has its result's type, loads its operands
// at their types and ranks, and uses only variables in scope; each storage fits its value; and
// state is used as state.h says.
void Validate(const Graph& graph);

}  // namespace hvm::ir
