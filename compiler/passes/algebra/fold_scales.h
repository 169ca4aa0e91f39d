// Folds constant per-channel arithmetic after a convolution or a matmul, such as a batch norm, into
// its weight. One addition of a bias is left.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> FoldScales(const ir::Graph& graph);

}  // namespace hvm::passes
