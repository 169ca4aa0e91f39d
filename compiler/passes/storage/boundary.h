// Values that the caller or the bytecode sees are stored as they are declared. Where a kernel needs
// one in another form, or an output has no kernel of its own, a "copy" stands between them.
#pragma once

#include <memory>
#include <set>

#include "compiler/ir/graph.h"

namespace hvm::passes {

// The graph's inputs and outputs, and the operands and results of control flow.
std::set<const ir::Value*> BoundaryValues(const ir::Graph& graph);

// Makes each output the result of a node, and no two the same.
std::unique_ptr<ir::Graph> SeparateOutputs(const ir::Graph& graph);

// Tensor cores fetch their operands without converting them. This copies each boundary value that
// a matmul or an attention multiplies and that is no `dtype`, so that the copy can be stored as
// one.
std::unique_ptr<ir::Graph> StageOperands(const ir::Graph& graph, DType dtype);

}  // namespace hvm::passes
