// Group and instance norms are defined on rows of [N, C, spatial...], but a convolution's result
// has its channels last. Where that is so, the norm becomes a "group_normalize", which takes the
// image as it lies, so that neither the convolution before it nor the one after needs a
// transposition.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> NormalizeChannelsLast(const ir::Graph& graph);

}  // namespace hvm::passes
