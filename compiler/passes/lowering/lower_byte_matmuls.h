// A GPU's matmul templates multiply floats. A "byte_matmul" becomes a batch of float ones, each
// over so short a part of K that its sums are exact, and the parts are added as integers.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> LowerByteMatmuls(const ir::Graph& graph);

}  // namespace hvm::passes
