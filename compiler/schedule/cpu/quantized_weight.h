// A quantised weight in the form that quantized_product.hpp reads.
#pragma once

#include "compiler/codegen/problem_writer.h"
#include "compiler/fusion/anchor_views.h"

namespace hvm::schedule::cpu {

// Gives the problem its `Format`, and the weight as `quantized`, in panels of `width` channels.
void AddQuantizedWeight(codegen::ProblemWriter& problem, const fusion::MatmulView& view, int width);

}  // namespace hvm::schedule::cpu
