// Computes once what a graph computes several times, as when an exporter builds the same mask in
// each layer. Small constants with equal elements become one, too.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> ShareSubexpressions(const ir::Graph& graph);

}  // namespace hvm::passes
