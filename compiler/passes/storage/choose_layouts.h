// Chooses the order of each value's axes in memory, for those that fusion goes on to store.
//
// A value follows its main operand, as strides do in PyTorch: a transpose moves nothing, so a
// lowered convolution's result and all that comes from it are channels-last. The axis that an
// anchor reads along is then made the contiguous one. Anchors' own results, constants and boundary
// values stay row-major.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::passes {

void ChooseLayouts(ir::Graph& graph);

// For a pass that is still building a graph: how a value would lie if no reader had a say.
class ProducedLayouts {
 public:
  // It leaves its findings in the values' storage, which the next rebuilding forgets.
  const std::vector<int>& Of(const ir::Value* value);

 private:
  size_t nodes_seen_ = 0;
  std::map<const ir::Value*, int> times_;
};

}  // namespace hvm::passes
