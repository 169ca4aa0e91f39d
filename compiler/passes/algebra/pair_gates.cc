#include "compiler/passes/algebra/pair_gates.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/traits.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;

// The most operators that are followed from the halves to where they meet.
constexpr int kMaxGateNodes = 12;

// 0 or 1, if `node` takes the first or the second half of its operand's columns.
std::optional<int> HalfTaken(const Node& node) {
  if (!node.compute || !IsView(node.result()) || node.result()->rank() == 0) return std::nullopt;
  const ir::Dim half = node.result()->dim(-1);
  if (ops::With(node.result()->shape(), -1, 2 * half) != node.operands[0]->shape()) {
    return std::nullopt;
  }
  const ir::Position& at = node.compute->axes;
  for (const int side : {0, 1}) {
    if (node.compute->body->position == ops::With(at, -1, at.back() + side * half)) return side;
  }
  return std::nullopt;
}

// Whether each element of the result comes from the same one of `x`.
bool MapsInPlace(const Node& node, const Value* x) {
  if (!node.compute || IsBarrier(node) || node.result()->shape() != x->shape()) return false;
  bool in_place = !Contains(node.compute->body, ir::ExprNode::Kind::kReduce);
  ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    if (part->kind != ir::ExprNode::Kind::kLoad || node.operands[part->operand] != x) return;
    in_place = in_place && part->position == node.compute->axes;
  });
  return in_place;
}

class Pairing {
 public:
  explicit Pairing(const ir::Graph& graph) : users_(FindUsers(graph)) {
    for (const auto& node : graph.nodes()) order_.emplace(node.get(), order_.size());
    for (const auto& node : graph.nodes()) {
      if (node->op == "matmul") Match(*node);
    }
  }

  Value* operator()(const Node& node, ir::Rewriter& rewriter) {
    const auto found = node.operands.empty() ? gates_.end() : gates_.find(node.operands[0]);
    if (found == gates_.end()) return nullptr;
    auto& [matmul, bias, paired] = found->second;
    if (paired == nullptr) {
      rewriter.graph().SetSources(matmul->sources);
      paired =
          ops::Matmul(rewriter(matmul->operands[0]), Interleaved(rewriter(matmul->operands[1])));
      if (bias != nullptr) paired = ops::Add(paired, Interleaved(rewriter(bias)));
      rewriter.graph().SetSources(node.sources);
    }
    return ops::Slice(paired, -1, HalfTaken(node).value(), node.result()->dim(-1), 2);
  }

 private:
  struct Gate {
    const Node* matmul;
    const Value* bias = nullptr;
    Value* paired = nullptr;  // In the new graph.
  };

  void Match(const Node& matmul) {
    const Value* weight = matmul.operands[1];
    if (!weight->constant || weight->rank() != 2 || SoleUser(users_, weight) == nullptr ||
        ir::ComputeType(weight->dtype()) != DType::kF32 || !ProveMultiple(weight->dim(1), 8)) {
      return;
    }
    Gate gate{&matmul};
    const Value* whole = matmul.result();
    if (const Node* add = SoleUser(users_, whole); add != nullptr && add->op == "add") {
      gate.bias = add->operands[add->operands[0] == whole ? 1 : 0];
      if (!gate.bias->constant || gate.bias->shape() != ir::Shape{weight->dim(1)}) return;
      whole = add->result();
    }
    if (IsOutput(*whole) || !users_.contains(whole)) return;
    const std::vector<Node*>& halves = users_.at(whole);
    if (halves.size() != 2) return;
    const std::optional<int> first = HalfTaken(*halves[0]);
    if (first && HalfTaken(*halves[1]) == 1 - *first && Meet(halves)) gates_.emplace(whole, gate);
  }

  // Whether all that is made of these comes down to one value, element by element.
  bool Meet(const std::vector<Node*>& halves) const {
    std::map<size_t, const Node*> waiting;
    for (const Node* half : halves) waiting.emplace(order_.at(half), half);
    for (int taken = 0; waiting.size() > 1 && taken < kMaxGateNodes; ++taken) {
      const Value* value = waiting.extract(waiting.begin()).mapped()->result();
      if (IsOutput(*value) || !users_.contains(value)) return false;
      for (const Node* user : users_.at(value)) {
        if (!MapsInPlace(*user, value)) return false;
        waiting.emplace(order_.at(user), user);
      }
    }
    return waiting.size() == 1;
  }

  static Value* Interleaved(Value* constant) {
    const ir::Dim half = constant->dim(-1) / 2;
    Value* pairs =
        ops::View("interleave", constant, constant->shape(), [&](const ir::Position& at) {
          return ops::With(at, -1, at.back() % 2 * half + at.back() / 2);
        });
    pairs->name = constant->name;
    return pairs;
  }

  ir::Users users_;
  std::map<const Node*, size_t> order_;
  std::map<const Value*, Gate> gates_;  // By the value that is cut in half.
};

}  // namespace

std::unique_ptr<ir::Graph> PairGates(const ir::Graph& graph) {
  return Rewrite(graph, Pairing(graph));
}

}  // namespace hvm::passes
