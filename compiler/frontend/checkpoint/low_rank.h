// Merges a low-rank update into a weight.
#pragma once

#include "compiler/ir/constant.h"

namespace hvm::hf {

// The pending f32 value of weight + scale * b * a, from b[outputs, rank] and a[rank, inputs]. The
// weight is [outputs, inputs] or, if `transposed`, [inputs, outputs].
ir::ConstantPtr AddLowRank(const ir::ConstantPtr& weight, const ir::ConstantPtr& b,
                           const ir::ConstantPtr& a, double scale, bool transposed);

}  // namespace hvm::hf
