#include "compiler/fusion/offers.h"

#include <algorithm>
#include <map>

#include "compiler/ops/experts.h"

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

// The groups whose outputs no group has read yet, by each of those outputs.
class Unread {
 public:
  const Group* Find(const ir::Value* output, Anchor anchor) const {
    const auto found = groups_.find(output);
    return found != groups_.end() && found->second->anchor == anchor ? found->second : nullptr;
  }

  void Pass(const Group& group) {
    for (const ir::Value* input : group.inputs) {
      if (const auto found = groups_.find(input); found != groups_.end()) {
        for (const ir::Value* output : found->second->outputs) groups_.erase(output);
      }
    }
    for (const ir::Value* output : group.outputs) groups_[output] = &group;
  }

 private:
  std::map<const ir::Value*, const Group*> groups_;
};

bool FeedsRouter(const Group& matmul, const ir::Users& users) {
  const auto found = users.find(matmul.outputs.front());
  return found != users.end() && TraitsOf(*found->second.front()).anchor == Anchor::kRoute;
}

const Group* NormOfOperand(const Group& matmul, const Unread& unread, const ir::Users& users) {
  const ir::Value* operand = matmul.root->operands[0];
  const Group* norm = unread.Find(operand, Anchor::kNormalize);
  if (!matmul.root->operands[1]->constant || norm == nullptr) return nullptr;
  const bool suits =
      (users.at(operand).size() == 1 || FeedsRouter(matmul, users)) && norm->prologue.empty();
  return suits && CanBeAbsorbed(*norm, /*alike=*/true) ? norm : nullptr;
}

const Group* NormOfHeads(const Group& attention, const Unread& unread,
                         const std::vector<Group>& groups) {
  for (const ir::Value* input : attention.inputs) {
    const Group* norm = unread.Find(input, Anchor::kNormalize);
    if (norm == nullptr || !CanBeAbsorbed(*norm, /*alike=*/false)) continue;
    const auto reads = [&](const Group& group) { return std::ranges::count(group.inputs, input); };
    if (std::ranges::count_if(groups, reads) == 1) return norm;
  }
  return nullptr;
}

bool KeepsPlaces(const ir::Node* node) {
  bool keeps = true;
  ir::ForEachPart(node->compute->body, [&](const ir::Expr& part) {
    if (part->kind != ir::ExprNode::Kind::kLoad) return;
    keeps = keeps && part->position == node->compute->axes &&
            node->operands[part->operand]->shape() == node->result()->shape();
  });
  return keeps && !ir::IsBarrier(*node);
}

const Group* MatmulOfMixture(const Group& mix, const Unread& unread, const ir::Users& users) {
  const ir::Value* products = mix.root->operands[0];
  const Group* matmul = unread.Find(products, Anchor::kMatmul);
  const bool suits = matmul != nullptr && ops::IsGathered(*matmul->root) && !matmul->offer &&
                     matmul->outputs.size() == 1 && users.at(products).size() == 1 &&
                     !ir::IsOutput(*products) && std::ranges::all_of(matmul->epilogue, KeepsPlaces);
  return suits ? matmul : nullptr;
}

const Group* OfferTo(const Group& group, const Unread& unread, const ir::Users& users,
                     const std::vector<Group>& groups) {
  const ir::Node& root = *group.root;
  if (ops::IsGathered(root))
    return unread.Find(root.operands[ops::kGatheredExperts], Anchor::kRoute);
  if (root.op == "mix_experts") return MatmulOfMixture(group, unread, users);
  if (group.anchor == Anchor::kMatmul) return NormOfOperand(group, unread, users);
  return group.anchor == Anchor::kPagedAttention ? NormOfHeads(group, unread, groups) : nullptr;
}

}  // namespace

void MakeOffers(std::vector<Group>& groups, const ir::Users& users) {
  Unread unread;
  for (Group& group : groups) {
    const Group* offer = OfferTo(group, unread, users, groups);
    unread.Pass(group);
    if (offer == nullptr) continue;
    group.offer = std::make_shared<const Group>(*offer);
    group.shares_offer = users.at(offer->outputs.front()).size() > 1;
    const auto reads = [&](const ir::Value* value) {
      if (std::ranges::count(group.inputs, value) == 0) group.inputs.push_back(value);
    };
    std::ranges::for_each(offer->inputs, reads);
    std::ranges::for_each(offer->outputs, reads);
  }
}

}  // namespace hvm::fusion
