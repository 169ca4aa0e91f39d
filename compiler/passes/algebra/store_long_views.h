// A kernel reads through a chain of views by composing their index maps. Where those do not
// simplify, as with transposes and reshapes in turn, the index grows exponentially with the chain.
// This stores a value, through a "copy", before that matters.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> StoreLongViews(const ir::Graph& graph);

}  // namespace hvm::passes
