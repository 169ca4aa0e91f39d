// A recurrent layer comes both as a loop, which launches several kernels for each step, and as one
// "recurrence". This keeps the latter where the target's tensor cores take it, and else the loop.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"
#include "compiler/passes/options.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> ChooseRecurrences(const ir::Graph& graph, const Options& options);

}  // namespace hvm::passes
