// The rewrites between a front end and fusion, in order.
#pragma once

#include <functional>
#include <memory>

#include "compiler/ir/graph.h"
#include "compiler/passes/options.h"

namespace hvm::passes {

// For narrowing down a fault.
struct Debugging {
  bool fuses = true;
  std::function<void(const char* pass, const ir::Graph& result)> after_pass;  // May be null.
};

// A graph that computes what `graph` does and is ready for Fuse, as are its regions. Its inputs and
// outputs, and the operands and results of nodes that have regions or define symbols, are stored
// row-major in their own types. Throws ir::GraphError, perhaps only when a constant is read.
std::unique_ptr<ir::Graph> Optimize(const ir::Graph& graph, const Options& options,
                                    const Debugging& debugging = {});
// Likewise each function, which `after_pass` first sees as it came, after "import".
ir::Module Optimize(const ir::Module& module, const Options& options, const Debugging& debugging);

}  // namespace hvm::passes
