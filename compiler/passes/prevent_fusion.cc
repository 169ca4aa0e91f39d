#include "compiler/passes/prevent_fusion.h"

#include <set>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/passes/match.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> PreventFusion(const ir::Graph& graph) {
  const ir::Users users = FindUsers(graph);
  std::set<const ir::Node*> postponed;  // Views whose results are stored for their operands.
  return Rewrite(graph, [&](const ir::Node& node, ir::Rewriter& rewriter) -> ir::Value* {
    if (node.results.size() != 1 || IsControl(node) || IsBarrier(node)) return nullptr;
    const ir::Value* value = node.result();
    if (value->elements || (IsPaddedView(value) && !postponed.contains(&node))) return nullptr;
    // What the source model knows of a convolution is not its matmul, but a view of that.
    const ir::Node* user = SoleUser(users, value);
    if (value->name.empty() && user != nullptr && !IsControl(*user) && IsView(user->result()) &&
        ElementCount(user->result()->shape()) == ElementCount(value->shape())) {
      postponed.insert(user);
      return nullptr;
    }
    return ops::Copy(rewriter.Clone(node).front());
  });
}

}  // namespace hvm::passes
