#include "compiler/ir/state.h"

#include <algorithm>

#include "compiler/ir/traits.h"

namespace hvm::ir {

bool WritesState(const Node& node) { return TraitsOf(node).effect == Effect::kWritesState; }

std::set<const Value*> StateOf(const Graph& graph) {
  std::set<const Value*> state;
  for (const auto& node : graph.nodes()) {
    if (!WritesState(*node)) continue;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (RoleOf(*node, i).is_state) state.insert(node->operands[i]);
    }
  }
  return state;
}

void ValidateState(const Graph& graph) {
  const std::set<const Value*> state = StateOf(graph);
  for (const Value* value : state) {
    if (std::ranges::count(graph.inputs(), value) == 0 || IsOutput(*value)) {
      throw GraphError("the state '" + value->name + "' must be an input, and no output");
    }
  }
  for (const auto& node : graph.nodes()) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!state.contains(node->operands[i]) || RoleOf(*node, i).is_state) continue;
      throw GraphError(node->op + " reads the state '" + node->operands[i]->name +
                       "', which only the operators that write it may");
    }
    for (const auto& region : node->regions) {
      if (!StateOf(*region).empty()) throw GraphError("state is written inside " + node->op);
    }
  }
}

}  // namespace hvm::ir
