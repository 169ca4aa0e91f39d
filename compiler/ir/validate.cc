#include "compiler/ir/validate.h"

#include <algorithm>
#include <set>
#include <string>

#include "compiler/ir/state.h"

namespace hvm::ir {
namespace {

void Check(bool condition, const std::string& where, const char* problem) {
  if (!condition) throw GraphError("invalid graph: " + where + " " + problem);
}

void CheckStorage(const Value& value, const std::string& where) {
  const Storage& storage = value.storage;
  Check(storage.dtype == value.dtype() || (IsFloat(storage.dtype) && IsFloat(value.dtype())), where,
        "has a value stored in a type of another kind");
  Check(std::ranges::is_permutation(storage.order, Storage::RowMajor(value.type).order), where,
        "has a value whose storage order is no permutation of its axes");
}

void CheckDefinition(const Node& node, const std::string& where) {
  Check(node.results.size() == 1, where, "has a definition, but not one result");
  const auto& [axes, body] = *node.compute;
  Check(axes.size() == node.result()->shape().size(), where, "is defined at another rank");
  Check(body->dtype == ComputeType(node.result()->dtype()), where, "is defined in another type");

  std::set<Dim, DimOrder> variables(axes.begin(), axes.end());
  Position indices;
  ForEachPart(body, [&](const Expr& part) {
    using Kind = ExprNode::Kind;
    if (part->kind == Kind::kReduce || part->kind == Kind::kBind) variables.insert(part->dim);
    if (part->kind == Kind::kIndex) indices.push_back(part->dim);
    if (part->kind != Kind::kLoad) return;
    Check(part->operand >= 0 && part->operand < std::ssize(node.operands), where,
          "loads an operand that it does not have");
    const Value& operand = *node.operands[part->operand];
    Check(part->dtype == ComputeType(operand.dtype()), where, "loads an operand in another type");
    Check(part->position.size() == operand.shape().size(), where, "loads at another rank");
    indices.insert(indices.end(), part->position.begin(), part->position.end());
  });
  for (const Dim& index : indices) {
    ForEachLeaf(index, [&](const Dim& leaf) {
      Check(leaf.atom()->kind != Atom::Kind::kVariable || variables.contains(leaf), where,
            "uses a variable that is not its own");
    });
  }
}

}  // namespace

void Validate(const Graph& graph) {
  std::set<const Value*> defined(graph.inputs().begin(), graph.inputs().end());
  const auto check_use = [&](const Value* value, const std::string& where) {
    Check(value->graph == &graph, where, "uses a value of another graph");
    Check(value->constant || defined.contains(value), where, "uses a value before it is defined");
    Check(!value->constant || value->constant->type() == value->type, where,
          "uses a constant whose data has another type");
    CheckStorage(*value, where);
  };
  for (const auto& node : graph.nodes()) {
    const std::string where =
        node->op + (node->sources.empty() ? "" : " (from '" + node->sources.front() + "')");
    for (const Value* operand : node->operands) check_use(operand, where);
    for (const Value* result : node->results) {
      Check(result->producer == node.get() && defined.insert(result).second, where,
            "has a result that is defined elsewhere");
      CheckStorage(*result, where);
    }
    if (node->compute) CheckDefinition(*node, where);
    for (const auto& region : node->regions) Validate(*region);
  }
  for (const Output& output : graph.outputs()) {
    check_use(output.value, "output '" + output.name + "'");
  }
  ValidateState(graph);
}

}  // namespace hvm::ir
