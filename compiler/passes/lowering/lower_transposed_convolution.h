// A transposed convolution of stride s is s ordinary ones along each axis, one for each phase of
// the result, and each with every s-th tap. The phases are a matmul's batch, whose epilogue
// interleaves them. Where they all read the same inputs, as when the kernel is the stride, they are
// its columns.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::passes {

// The result as [N, spatial..., M], or null if it is better left to its definition. The target
// loads `lanes` channels at a time.
ir::Value* LowerTransposedConvolution(const ir::Node& conv, int lanes);

}  // namespace hvm::passes
