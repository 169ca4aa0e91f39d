// Turns convolutions into matmuls, so that one main loop serves both. The left operand is an
// "im2col", [N, spatial..., K], which fusion never stores: K runs over the kernel's positions and
// then the channels, which are adjacent in a channels-last input. Groups make a batched matmul,
// and so do the phases of a transposed convolution. A depthwise one has no sum over channels, and
// is left to a template of its own. Narrow groups on tensor cores become a "direct_conv", which is
// a "conv" whose input and result have their channels last.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"
#include "compiler/passes/options.h"

namespace hvm::passes {

// A GPU fetches 16 bytes of channels at a time, so there an input whose channels do not fill whole
// vectors is first copied with zeros added.
std::unique_ptr<ir::Graph> LowerConvolutions(const ir::Graph& graph, const Options& options);

}  // namespace hvm::passes
