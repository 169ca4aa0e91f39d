#include "compiler/ir/rewrite.h"

#include <utility>

#include "compiler/ir/fold.h"
#include "compiler/ir/traits.h"

namespace hvm::ir {

Value* Rewriter::operator()(const Value* old) {
  if (old->constant && !values_.contains(old)) {
    values_[old] = graph_.AddConstant(old->constant, old->name);
  }
  return values_.at(old);
}

void Rewriter::Replace(const Value* old, Value* value) {
  if (value->type != old->type) {
    throw GraphError("a rewrite replaced '" + old->name + "', which is " + ToString(old->type) +
                     ", by a value of type " + ToString(value->type));
  }
  if (value->name.empty()) value->name = old->name;
  values_[old] = value;
}

std::vector<Value*> Rewriter::Clone(const Node& node) {
  std::vector<Value*> operands;
  for (const Value* operand : node.operands) operands.push_back((*this)(operand));
  return Clone(node, std::move(operands));
}

std::vector<Value*> Rewriter::Clone(const Node& node, std::vector<Value*> operands) {
  if (node.compute && !operands.empty() && !IsBarrier(node)) {
    if (Value* folded = Fold(graph_, node.result()->type, *node.compute, operands)) return {folded};
  }
  std::vector<TensorType> types;
  for (const Value* result : node.results) types.push_back(result->type);
  Node copy = node;
  copy.operands = std::move(operands);
  copy.results.clear();
  Node* added = graph_.AddNode(std::move(copy), types);
  added->sources = node.sources;
  for (size_t i = 0; i < types.size(); ++i) added->results[i]->elements = node.results[i]->elements;
  return added->results;
}

std::unique_ptr<Graph> Rewrite(const Graph& graph, const NodeRewrite& rewrite,
                               const std::function<Value*(Value*)>& rewrite_output) {
  auto result = std::make_unique<Graph>(graph.name());
  Rewriter rewriter(*result);
  for (const Value* input : graph.inputs()) {
    rewriter.Replace(input, result->AddInput(input->name, input->type));
  }
  for (const Guard& guard : graph.guards()) {
    if (guard.relation == Guard::Relation::kEqual) {
      result->RequireEqual(guard.a, guard.b, guard.message);
    } else {
      result->RequireLessEqual(guard.a, guard.b, guard.message);
    }
  }
  for (const auto& node : graph.nodes()) {
    result->SetSources(node->sources);
    Value* replacement = rewrite ? rewrite(*node, rewriter) : nullptr;
    const std::vector<Value*> values =
        replacement != nullptr ? std::vector{replacement} : rewriter.Clone(*node);
    for (size_t i = 0; i < node->results.size(); ++i) {
      rewriter.Replace(node->results[i], values.at(i));
    }
  }
  result->SetSources({});
  for (const Output& output : graph.outputs()) {
    Value* value = rewriter(output.value);
    result->AddOutput(output.name, rewrite_output ? rewrite_output(value) : value);
  }
  result->Prune();
  return result;
}

std::unique_ptr<Graph> RewriteValues(const Graph& graph,
                                     const std::function<Value*(Value*)>& rule) {
  return Rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> Value* {
    if (node.results.size() != 1) return nullptr;
    Value* value = rewriter.Clone(node).front();
    Value* better = value->producer != nullptr ? rule(value) : nullptr;
    return better != nullptr ? better : value;
  });
}

}  // namespace hvm::ir
