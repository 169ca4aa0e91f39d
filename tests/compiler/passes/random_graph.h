// Small random graphs, for comparing compiled code with the reference.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::test {

// Adds a few operators, with inputs and outputs of their own, to `graph`. Their sizes are constants
// and expressions of `symbols`, and are valid for any values of those. Every operator is continuous
// in its floats and of moderate gain, so that rounding cannot grow into a large difference.
void AddRandomGraph(ir::Graph& graph, const ir::Shape& symbols, uint32_t seed);

}  // namespace hvm::test
