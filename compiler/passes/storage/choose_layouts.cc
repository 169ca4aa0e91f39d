#include "compiler/passes/storage/choose_layouts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "compiler/passes/match.h"
#include "compiler/passes/storage/boundary.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;
using Order = std::vector<int>;

std::vector<ir::Expr> Loads(const Node& node) {
  std::vector<ir::Expr> loads;
  ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    if (part->kind == ir::ExprNode::Kind::kLoad) loads.push_back(part);
  });
  return loads;
}

// The axis of a view's operand that the first step along `axis` of its result moves on.
std::optional<int> SourceAxis(const Node& view, int axis) {
  const std::vector<ir::Expr> loads = Loads(view);
  if (loads.empty()) return std::nullopt;
  const ir::Position& position = loads.front()->position;
  const std::vector<ir::Dim> variable = {view.compute->axes[axis]};
  for (int from = static_cast<int>(position.size()) - 1; from >= 0; --from) {
    if (Substitute(position[from], variable, {0}) != Substitute(position[from], variable, {1})) {
      return from;
    }
  }
  return std::nullopt;
}

// The axis that an anchor reads each value along, directly or through views.
std::map<const Value*, int> FindReadAxes(const ir::Graph& graph) {
  std::map<const Value*, int> axes;
  for (const auto& node : std::views::reverse(graph.nodes())) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const Value* operand = node->operands[i];
      if (RoleOf(*node, i).in_rows && operand->dim(-1) != 1) {
        axes.emplace(operand, operand->rank() - 1);
      }
    }
    if (!node->compute || !axes.contains(node->result()) || !IsPaddedView(node->result())) continue;
    if (const auto axis = SourceAxis(*node, axes.at(node->result()))) {
      axes.emplace(node->operands[0], *axis);
    }
  }
  return axes;
}

// Whether `load` picks its place along `axis` by a computed index, as a resize or a gather does.
bool LooksUp(const Node& node, const ir::Expr& load, size_t axis) {
  const ir::Position& axes = node.compute->axes;
  if (load->position.size() != axes.size() || load->position[axis].constant()) return false;
  return std::ranges::none_of(axes, [&](const ir::Dim& other) {
    return !other.constant() && Mentions(load->position[axis], other);
  });
}

// For each axis of the result, how far into the operand's memory order `load` last uses it.
std::vector<std::optional<int>> Depths(const Node& node, const ir::Expr& load) {
  const Order& order = node.operands[load->operand]->storage.order;
  std::vector<std::optional<int>> depths;
  for (const ir::Dim& axis : node.compute->axes) {
    const size_t own = depths.size();
    depths.emplace_back();
    if (!axis.constant() && LooksUp(node, load, own)) {
      depths.back() = static_cast<int>(std::ranges::find(order, own) - order.begin());
    }
    for (int depth = 0; depth < std::ssize(order) && !axis.constant(); ++depth) {
      if (Mentions(load->position[order[depth]], axis)) depths.back() = depth;
    }
  }
  return depths;
}

// The main operand is the one that varies along the most axes. Of equals it is the one computed
// last, in whose kernel the node is likeliest to run.
Order FollowOperand(const Node& node, const std::map<const Value*, int>& times) {
  std::vector<std::optional<int>> depths(node.compute->axes.size());
  std::pair<int64_t, int> best = {0, 0};
  for (const ir::Expr& load : Loads(node)) {
    const Value* operand = node.operands[load->operand];
    if (operand->constant) continue;
    auto candidate = Depths(node, load);
    const std::pair<int64_t, int> merit = {
        std::ranges::count_if(candidate, [](const auto& depth) { return depth.has_value(); }),
        times.contains(operand) ? times.at(operand) : 0};
    if (merit <= best) continue;
    best = merit;
    depths = std::move(candidate);
  }
  // An axis that the operand does not have stays behind the one before it.
  for (size_t axis = 1; axis < depths.size(); ++axis) {
    if (!depths[axis]) depths[axis] = depths[axis - 1];
  }
  Order order = ir::Storage::RowMajor(node.result()->type).order;
  std::ranges::stable_sort(order, {}, [&](int axis) { return depths[axis]; });
  return order;
}

// Whether `order` differs from row-major only in axes of size 1.
bool IsRowMajor(Order order, const Value& value) {
  std::erase_if(order, [&](int axis) { return value.dim(axis) == 1; });
  return std::ranges::is_sorted(order);
}

}  // namespace

void ChooseLayouts(ir::Graph& graph) {
  const std::set<const Value*> boundary = BoundaryValues(graph);
  const std::map<const Value*, int> read_axes = FindReadAxes(graph);
  std::map<const Value*, int> times;
  for (const auto& node : graph.nodes()) {
    for (const Value* result : node->results) times.emplace(result, times.size() + 1);
    if (!node->compute || TraitsOf(*node).writes_rows || boundary.contains(node->result())) {
      continue;
    }
    Value& value = *node->result();
    Order order = FollowOperand(*node, times);
    if (const auto read = read_axes.find(&value); read != read_axes.end()) {
      std::erase(order, read->second);
      order.push_back(read->second);
    }
    if (!IsRowMajor(order, value)) value.storage.order = std::move(order);
  }
}

const Order& ProducedLayouts::Of(const Value* value) {
  for (const auto& nodes = value->graph->nodes(); nodes_seen_ < nodes.size(); ++nodes_seen_) {
    const Node& node = *nodes[nodes_seen_];
    for (const Value* result : node.results) times_.emplace(result, times_.size() + 1);
    if (!node.compute || TraitsOf(node).writes_rows) continue;
    node.result()->storage.order = FollowOperand(node, times_);
  }
  return value->storage.order;
}

}  // namespace hvm::passes
