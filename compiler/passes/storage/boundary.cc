#include "compiler/passes/storage/boundary.h"

#include <algorithm>
#include <map>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Value;

class Stager {
 public:
  Stager(const ir::Graph& graph, DType dtype) : boundary_(BoundaryValues(graph)), dtype_(dtype) {}

  Value* operator()(const ir::Node& node, ir::Rewriter& rewriter) {
    if (std::ranges::count(TraitsOf(node).roles, ir::Access::kCopied, &ir::Role::access) == 0) {
      return nullptr;
    }
    if (node.result()->dtype() == dtype_ ||
        ir::ComputeType(node.result()->dtype()) != DType::kF32) {
      return nullptr;
    }
    std::vector<Value*> operands;
    for (const Value* operand : node.operands) {
      const bool is_copied = RoleOf(node, operands.size()).access == ir::Access::kCopied;
      operands.push_back(is_copied ? Staged(operand, rewriter) : rewriter(operand));
    }
    return rewriter.Clone(node, operands).front();
  }

 private:
  // The boundary value that `value` is or views, or null.
  const Value* Origin(const Value* value) const {
    if (boundary_.contains(value)) return value;
    return IsPaddedView(value) ? Origin(value->producer->operands[0]) : nullptr;
  }

  // The copy comes after the views that select from the origin, and before any that repeat it.
  Value* Staged(const Value* value, ir::Rewriter& rewriter) {
    const Value* origin = Origin(value);
    if (origin == nullptr) return rewriter(value);
    Value*& staged = staged_[value];
    if (staged != nullptr) return staged;
    if (value->constant) return staged = rewriter.graph().AddConstant(value->constant, value->name);
    if (Typical(ElementCount(value->shape())) <= Typical(ElementCount(origin->shape()))) {
      return staged = ops::Copy(rewriter(value));
    }
    const ir::Node& view = *value->producer;
    return staged = rewriter.Clone(view, {Staged(view.operands[0], rewriter)}).front();
  }

  std::set<const Value*> boundary_;
  DType dtype_;
  std::map<const Value*, Value*> staged_;
};

}  // namespace

std::set<const Value*> BoundaryValues(const ir::Graph& graph) {
  std::set<const Value*> values(graph.inputs().begin(), graph.inputs().end());
  for (const ir::Output& output : graph.outputs()) values.insert(output.value);
  for (const auto& node : graph.nodes()) {
    if (!IsControl(*node)) continue;
    values.insert(node->operands.begin(), node->operands.end());
    values.insert(node->results.begin(), node->results.end());
  }
  return values;
}

std::unique_ptr<ir::Graph> SeparateOutputs(const ir::Graph& graph) {
  std::set<const Value*> taken;
  return Rewrite(graph, nullptr, [&](Value* value) {
    return value->producer != nullptr && taken.insert(value).second ? value : ops::Copy(value);
  });
}

std::unique_ptr<ir::Graph> StageOperands(const ir::Graph& graph, DType dtype) {
  return Rewrite(graph, Stager(graph, dtype));
}

}  // namespace hvm::passes
