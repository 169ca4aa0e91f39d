// Chooses the order of each value's axes in memory, for those that fusion goes on to store.
//
// A value follows its main operand, as strides do in PyTorch: a transpose moves nothing, so a
// lowered convolution's result and all that comes from it are channels-last. The axis that an
// anchor reads along is then made the contiguous one. Anchors' own results, constants and boundary
// values stay row-major.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::passes {

void ChooseLayouts(ir::Graph& graph);

}  // namespace hvm::passes
