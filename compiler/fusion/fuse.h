// Fusion decides which values are stored. It splits a graph into groups, each of which becomes one
// kernel: an anchor, the operators that compute its operands on the fly, and an epilogue that takes
// each element of its result to where it is stored.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::fusion {

enum class Anchor : uint8_t {
  kNone,  // Each element of the root is computed by its definition, reductions and all.
  kMatmul,
  kAttention,
  kPagedAttention,
  kSample,  // It reads its operands many times and has two results, so it has no neighbours.
  kRow,     // A softmax, a normalize, or a long reduction of adjacent elements.
  kCustom,  // A user's kernel: see compiler/ops/custom.h.
  kOpaque,  // No definition and no neighbours: control flow, for one.
};

struct Group {
  Anchor anchor = Anchor::kNone;
  const ir::Node* root = nullptr;
  std::vector<const ir::Node*> prologue;  // In graph order. Several groups may hold the same one.
  std::vector<const ir::Node*> epilogue;  // In graph order. The last one's result is stored.
  std::vector<const ir::Value*> inputs;   // The stored values and constants that it reads.
  std::vector<const ir::Value*> outputs;
  // The group that normalises an operand for this one alone. See fuse_norms.h.
  std::shared_ptr<const Group> norm;

  // Prologue, root and epilogue.
  std::vector<const ir::Node*> nodes() const;
};

// The groups, in an order that can be run. Every output of the graph must be the result of a node,
// and no two the same.
std::vector<Group> Fuse(const ir::Graph& graph);

}  // namespace hvm::fusion
