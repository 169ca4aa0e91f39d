#include "compiler/passes/algebra/share_subexpressions.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/state.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Expr;
using ir::Value;

constexpr int64_t kMaxComparedElements = 64;

// Compares definitions up to the names of their variables.
class Comparison {
 public:
  Comparison(ir::Position left, ir::Position right)
      : left_(std::move(left)), right_(std::move(right)) {}

  bool Same(const Expr& a, const Expr& b) {
    if (!seen_.emplace(a.get(), b.get()).second) return true;
    if (a->kind != b->kind || a->dtype != b->dtype || a->fn != b->fn || a->operand != b->operand ||
        a->integer != b->integer || a->message.empty() != b->message.empty() ||
        std::bit_cast<uint64_t>(a->real) != std::bit_cast<uint64_t>(b->real)) {
      return false;
    }
    if (a->kind == ir::ExprNode::Kind::kReduce || a->kind == ir::ExprNode::Kind::kBind) {
      if (!Same(a->dim.atom()->a, b->dim.atom()->a)) return false;
      left_.push_back(a->dim);
      right_.push_back(b->dim);
    }
    const auto same = [&](const auto& x, const auto& y) { return Same(x, y); };
    return Same(a->dim, b->dim) && std::ranges::equal(a->position, b->position, same) &&
           std::ranges::equal(a->args, b->args, same);
  }

 private:
  bool Same(const ir::Dim& a, const ir::Dim& b) const { return a == Substitute(b, right_, left_); }

  ir::Position left_;
  ir::Position right_;
  std::set<std::pair<const ir::ExprNode*, const ir::ExprNode*>> seen_;
};

// Given that they have the same op and operands.
bool ComputeTheSame(const ir::Node& a, const ir::Node& b) {
  if (a.result()->type != b.result()->type || a.attributes != b.attributes) return false;
  if (!a.compute || !b.compute) return !a.compute && !b.compute;
  return Comparison(a.compute->axes, b.compute->axes).Same(a.compute->body, b.compute->body);
}

class Sharing {
 public:
  Value* operator()(const ir::Node& node, ir::Rewriter& rewriter) {
    if (node.results.size() != 1 || IsControl(node) || WritesState(node)) return nullptr;
    std::vector<Value*> operands;
    for (const Value* operand : node.operands) operands.push_back(Canonical(rewriter(operand)));
    std::vector<const ir::Node*>& candidates = nodes_[{node.op, operands}];
    for (const ir::Node* earlier : candidates) {
      if (ComputeTheSame(*earlier, node)) return rewriter(earlier->result());
    }
    candidates.push_back(&node);
    return rewriter.Clone(node, std::move(operands)).front();
  }

 private:
  Value* Canonical(Value* value) {
    if (!value->constant) return value;
    if (value->constant->count() > kMaxComparedElements) {
      return large_.emplace(value->constant.get(), value).first->second;
    }
    const ir::Bytes bytes = value->constant->Read();
    std::string key = ToString(value->type);
    for (const std::byte byte : bytes.span) key += static_cast<char>(byte);
    return small_.emplace(std::move(key), value).first->second;
  }

  std::map<std::pair<std::string, std::vector<Value*>>, std::vector<const ir::Node*>> nodes_;
  std::map<const ir::Constant*, Value*> large_;
  std::map<std::string, Value*> small_;
};

}  // namespace

std::unique_ptr<ir::Graph> ShareSubexpressions(const ir::Graph& graph) {
  return Rewrite(graph, Sharing());
}

}  // namespace hvm::passes
