// A gated MLP often makes its gate and its value in one matmul, as the two halves of the columns.
// This interleaves the weight's columns, so that the matmul's epilogue holds each pair and computes
// the gate, and the result that is twice as wide is never stored.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> PairGates(const ir::Graph& graph);

}  // namespace hvm::passes
