// Merges matmuls of one tensor by constant weights, such as those for q, k and v, into one matmul
// and one bias, followed by slices. Only those whose results are read through views are merged:
// any other would lose the epilogue that it has by itself.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> MergeMatmuls(const ir::Graph& graph);

}  // namespace hvm::passes
