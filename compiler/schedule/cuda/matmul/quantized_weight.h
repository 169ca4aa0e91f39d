// A quantised weight in the form that quantized_block.cuh reads.
#pragma once

#include "compiler/codegen/problem_writer.h"
#include "compiler/fusion/anchor_views.h"

namespace hvm::schedule::cuda {

inline constexpr int kPanelWidth = 16;

// Gives the problem its `Format` and its `weight`. `half` is the type that the kernel unpacks to.
void AddQuantizedWeight(codegen::ProblemWriter& problem, const fusion::MatmulView& view,
                        DType half);

}  // namespace hvm::schedule::cuda
