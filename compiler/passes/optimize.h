// The rewrites between a front end and fusion, in order.
#pragma once

#include <memory>
#include <optional>

#include "compiler/ir/graph.h"

namespace hvm::passes {

struct Options {
  std::optional<DType> dtype;  // What to store floats in: f32, f16 or bf16. By default, their own.
  bool gpu = false;
};

// A graph that computes what `graph` does and is ready for Fuse, as are its regions. Its inputs and
// outputs, and the operands and results of nodes that have regions or define symbols, are stored
// row-major in their own types. Throws ir::GraphError, perhaps only when a constant is read.
std::unique_ptr<ir::Graph> Optimize(const ir::Graph& graph, const Options& options);

}  // namespace hvm::passes
