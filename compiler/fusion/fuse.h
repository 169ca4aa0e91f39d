// Fusion decides which values are stored. It splits a graph into groups, each of which becomes one
// kernel: an anchor, the operators that compute its operands on the fly, and an epilogue that takes
// each element of its result to where it is stored.
#pragma once

#include <memory>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/traits.h"

namespace hvm::fusion {

using ir::Anchor;

struct Group {
  Anchor anchor = Anchor::kNone;
  const ir::Node* root = nullptr;
  std::vector<const ir::Node*> prologue;  // Several groups may hold the same one.
  std::vector<const ir::Node*> epilogue;
  std::vector<const ir::Value*> inputs;  // The stored values and constants that it reads.
  // The results of its last node and, before them, any that it stores on the way there.
  std::vector<const ir::Value*> outputs;
  // A group whose output it reads, and whose work it may do itself. See offers.h.
  std::shared_ptr<const Group> offer;
  bool shares_offer = false;  // Whether later groups read its output too.

  // Prologue, root and epilogue, in an order that can be run.
  std::vector<const ir::Node*> nodes() const;
};

// The groups, in an order that can be run. Every output of the graph must be the result of a node,
// and no two the same.
std::vector<Group> Fuse(const ir::Graph& graph);
// Those of every function, and of the regions within them.
std::vector<Group> FuseAll(const ir::Module& module);

}  // namespace hvm::fusion
