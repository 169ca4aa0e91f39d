#include "compiler/fusion/norms.h"

#include <algorithm>
#include <map>

namespace hvm::fusion {
namespace {

// Whether `node` makes each element from the norm's at that place, with the help of weights. With
// `alike`, it must also do the same to each row.
bool Weighs(const ir::Node& node, const Group& norm, bool alike) {
  const ir::Position& axes = node.compute->axes;
  const auto depends_on_row = [&](const ir::Dim& index) {
    return alike && std::any_of(axes.begin(), axes.end() - 1, [&](const ir::Dim& axis) {
             return axis != 0 && ir::Mentions(index, axis);
           });
  };
  if (node.result()->shape() != norm.root->result()->shape()) return false;
  bool weighs = !ir::Contains(node.compute->body, ir::ExprNode::Kind::kBind);
  ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    if (part->kind != ir::ExprNode::Kind::kLoad) {
      weighs = weighs && !depends_on_row(part->dim);
    } else if (const ir::Value* operand = node.operands[part->operand]; operand->constant) {
      weighs = weighs && std::ranges::none_of(part->position, depends_on_row);
    } else {
      const bool made = operand->producer == norm.root ||
                        std::ranges::count(norm.epilogue, operand->producer) != 0;
      weighs = weighs && made && part->position == axes;
    }
  });
  return weighs;
}

bool CanBeAbsorbed(const Group& norm, bool alike) {
  return norm.outputs.size() == 1 && !ir::IsOutput(*norm.outputs.front()) &&
         !ir::IsBarrier(*norm.nodes().back()) &&
         ir::ComputeType(norm.root->result()->dtype()) == DType::kF32 &&
         std::ranges::all_of(norm.epilogue,
                             [&](const ir::Node* node) { return Weighs(*node, norm, alike); });
}

using Norms = std::map<const ir::Value*, const Group*>;  // By their outputs.

const Group* NormOfOperand(const Group& matmul, const Norms& norms, const ir::Users& users) {
  const auto found = norms.find(matmul.root->operands[0]);
  if (!matmul.root->operands[1]->constant || found == norms.end()) return nullptr;
  const auto& [output, norm] = *found;
  const bool suits = users.at(output).size() == 1 && norm->prologue.empty();
  return suits && CanBeAbsorbed(*norm, /*alike=*/true) ? norm : nullptr;
}

const Group* NormOfHeads(const Group& attention, const Norms& norms,
                         const std::vector<Group>& groups) {
  for (const ir::Value* input : attention.inputs) {
    const auto found = norms.find(input);
    if (found == norms.end() || !CanBeAbsorbed(*found->second, /*alike=*/false)) continue;
    const auto reads = [&](const Group& group) { return std::ranges::count(group.inputs, input); };
    if (std::ranges::count_if(groups, reads) == 1) return found->second;
  }
  return nullptr;
}

}  // namespace

void OfferNorms(std::vector<Group>& groups, const ir::Users& users) {
  Norms norms;
  for (Group& group : groups) {
    if (group.anchor == Anchor::kNormalize) norms[group.outputs.front()] = &group;
    const Group* norm = nullptr;
    if (group.anchor == Anchor::kMatmul) norm = NormOfOperand(group, norms, users);
    if (group.anchor == Anchor::kPagedAttention) norm = NormOfHeads(group, norms, groups);
    if (norm == nullptr) continue;
    group.norm = std::make_shared<const Group>(*norm);
    for (const ir::Value* input : norm->inputs) {
      if (std::ranges::count(group.inputs, input) == 0) group.inputs.push_back(input);
    }
  }
}

}  // namespace hvm::fusion
