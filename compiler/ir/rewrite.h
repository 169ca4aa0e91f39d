// Passes do not edit a graph: they build another from it, node by node. What they do not replace
// keeps its order, names, sources, guards and regions, and is folded again if it now can be.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ir {

// Copies values and nodes into a graph.
class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }
  // What `old` has become. It must be a constant, or have been replaced.
  Value* operator()(const Value* old);
  void Replace(const Value* old, Value* value);
  // Adds `node` on what its operands have become, or on `operands`, and returns its results.
  std::vector<Value*> Clone(const Node& node);
  std::vector<Value*> Clone(const Node& node, std::vector<Value*> operands);

 private:
  Graph& graph_;
  std::map<const Value*, Value*> values_;
};

// Is given a node of the old graph. Returns a value of the new graph, of the same type, to stand
// for its one result, or null to keep the node.
using NodeRewrite = std::function<Value*(const Node& node, Rewriter& rewriter)>;

// The result is pruned, and shares the regions of `graph`, which `rewrite` does not see into.
// `rewrite_output`, if given, sees each output's new value in turn and says what to return instead.
std::unique_ptr<Graph> Rewrite(const Graph& graph, const NodeRewrite& rewrite,
                               const std::function<Value*(Value*)>& rewrite_output = nullptr);

// The same, for a rule that need not know who uses a value. It is given each node's one result in
// the new graph, where all that leads to it has been rewritten, and returns a better one or null.
std::unique_ptr<Graph> RewriteValues(const Graph& graph, const std::function<Value*(Value*)>& rule);

}  // namespace hvm::ir
