// What the lowerings of ordinary and transposed convolutions both do to their operands.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::passes {

// Whether the order of the elements of x in memory is not the compiler's to choose.
bool HasFixedLayout(const ir::Value* x);

// x with zeros added at the end of `axis`.
ir::Value* PadToMultiple(ir::Value* x, int axis, int64_t multiple);

}  // namespace hvm::passes
