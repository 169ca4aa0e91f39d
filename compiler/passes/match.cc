#include "compiler/passes/match.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/constants.h"

namespace hvm::passes {

const ir::Node* ProducedBy(const ir::Value* value, std::string_view op) {
  return value->producer != nullptr && value->producer->op == op ? value->producer : nullptr;
}

const ir::Node* SoleUser(const ir::Users& users, const ir::Value* value) {
  const auto found = users.find(value);
  if (found == users.end() || found->second.size() != 1 || IsOutput(*value)) return nullptr;
  return found->second.front();
}

bool IsView(const ir::Value* value) {
  const ir::Node* node = value->producer;
  return node != nullptr && node->compute && !IsBarrier(*node) && node->operands.size() == 1 &&
         node->compute->body->kind == ir::ExprNode::Kind::kLoad &&
         node->operands[0]->dtype() == value->dtype();
}

bool IsPaddedView(const ir::Value* value) {
  return IsView(value) || (value->producer != nullptr &&
                           TraitsOf(*value->producer).motion == ir::Motion::kPaddedView);
}

ir::Value* WithOperand(const ir::Value* value, int index, ir::Value* operand) {
  std::vector<ir::Value*> operands = value->producer->operands;
  operands.at(index) = operand;
  return ir::Rewriter(*value->graph).Clone(*value->producer, operands).front();
}

ir::Value* ForceFold(ir::Value* value) {
  const ir::Node* node = value->producer;
  if (node == nullptr) return value;
  std::vector<ir::ConstantPtr> constants;
  for (const ir::Value* operand : node->operands) {
    if (!operand->constant) return value;
    constants.push_back(operand->constant);
  }
  return value->graph->AddConstant(Evaluate(value->type, *node->compute, std::move(constants)));
}

std::optional<WithNumber> MatchWithNumber(const ir::Value* value, std::string_view op) {
  const ir::Node* node = ProducedBy(value, op);
  if (node == nullptr || node->operands.size() != 2) return std::nullopt;
  const int sides = TraitsOf(*node).commutes ? 2 : 1;
  for (int side = 0; side < sides; ++side) {
    ir::Value* operand = node->operands[side];
    const std::optional<double> number = ops::AsScalar(node->operands[1 - side]);
    if (number && operand->type == value->type) return WithNumber{operand, *number};
  }
  return std::nullopt;
}

std::optional<WithNumber> MatchScaled(const ir::Value* value) {
  if (!IsFloat(value->dtype())) return std::nullopt;
  if (const auto quotient = MatchWithNumber(value, "div")) {
    return WithNumber{quotient->operand, 1 / quotient->number};
  }
  return MatchWithNumber(value, "mul");
}

}  // namespace hvm::passes
