// Sums of products, as views around the "matmul" anchor.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// NumPy's matmul: batch axes broadcast, and either operand may be a vector.
ir::Value* BroadcastMatmul(ir::Value* a, ir::Value* b);

// NumPy's einsum. The operands are contracted from left to right.
ir::Value* Einsum(const std::string& equation, const std::vector<ir::Value*>& operands);

}  // namespace hvm::ops
