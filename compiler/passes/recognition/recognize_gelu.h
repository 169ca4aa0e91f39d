// Turns a spelled-out GELU, in its erf or its tanh form, into one operator. The arithmetic is
// compared as a polynomial, so its order and grouping do not matter.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> RecognizeGelu(const ir::Graph& graph);

}  // namespace hvm::passes
