#include "compiler/passes/algebra/store_long_views.h"

#include <map>

#include "compiler/ir/dim_extent.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/traits.h"
#include "compiler/ops/anchors.h"

namespace hvm::passes {
namespace {

// Well above what a model's heads, windows and pixel shuffles come to.
constexpr int64_t kMaxIndexParts = 512;

class Chains {
 public:
  ir::Value* operator()(ir::Value* value) {
    const ir::Node& node = *value->producer;
    if (!node.compute || value->elements || ir::IsBarrier(node) ||
        ir::Contains(node.compute->body, ir::ExprNode::Kind::kReduce)) {
      return nullptr;
    }
    ir::Dim longest;
    ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
      if (part->kind != ir::ExprNode::Kind::kLoad) return;
      const ir::Dim offset = OffsetBehind(node.operands[part->operand], part->position);
      if (ir::CountParts(offset) > ir::CountParts(longest)) longest = offset;
    });
    if (ir::CountParts(longest) > kMaxIndexParts) return ops::Copy(value);
    offsets_.emplace(value, longest);
    return nullptr;
  }

 private:
  ir::Dim OffsetBehind(const ir::Value* value, const ir::Position& position) const {
    const auto found = offsets_.find(value);
    if (found == offsets_.end()) return ir::Flatten(position, value->shape());
    return ir::Substitute(found->second, value->producer->compute->axes, position);
  }

  // For each value that may be computed on the fly, the longest index by which one of its elements
  // would read memory.
  std::map<const ir::Value*, ir::Dim> offsets_;
};

}  // namespace

std::unique_ptr<ir::Graph> StoreLongViews(const ir::Graph& graph) {
  return RewriteValues(graph, Chains());
}

}  // namespace hvm::passes
