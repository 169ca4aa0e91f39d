// State is an input of a function that its nodes write in place, such as a KV cache.
//
// A write is an ordered effect. A node that writes state is never dropped or merged with an equal
// one, and such nodes run in the graph's order. Nothing else may read state, since fusion would
// move that read across the writes.
#pragma once

#include <set>

#include "compiler/ir/graph.h"

namespace hvm::ir {

bool WritesState(const Node& node);

// The values that the graph's nodes write.
std::set<const Value*> StateOf(const Graph& graph);

// Throws GraphError unless each is an input that only its writers use, and no region writes any.
void ValidateState(const Graph& graph);

}  // namespace hvm::ir
