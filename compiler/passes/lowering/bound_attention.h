// A mask of padding, or a band round the diagonal, hides whole tiles of keys. This gives attention
// the span of keys that each query can see, so that its kernel passes over the rest. The spans come
// from the mask's values: at compile time if it is a constant, and else once for all the layers.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> BoundAttention(const ir::Graph& graph);

}  // namespace hvm::passes
