#include "compiler/fusion/epilogue.h"

#include <algorithm>

namespace hvm::fusion {
namespace {

using Kind = ir::ExprNode::Kind;

constexpr size_t kMaxEpilogue = 48;
constexpr size_t kMaxOutputs = 4;
// With a multiple of this many columns, no template is left with a single one at an edge.
constexpr int64_t kPairedColumns = 4;

// Inverts a load whose indices are the result's axes in some order.
std::optional<ir::Position> Invert(const ir::Node& node, const ir::ExprNode& load,
                                   const ir::Position& from) {
  const ir::Value& operand = *node.operands[load.operand];
  const ir::Position& axes = node.compute->axes;
  ir::Position to = axes;
  int unmatched = static_cast<int>(std::ranges::count_if(axes, [](auto& i) { return i != 0; }));
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.dim(axis) == 1) continue;
    const auto match =
        static_cast<int>(std::ranges::find(axes, load.position[axis]) - axes.begin());
    if (match == std::ssize(axes) || to[match] != axes[match] ||
        node.result()->dim(match) != operand.dim(axis)) {
      return std::nullopt;
    }
    to[match] = from[axis];
    --unmatched;
  }
  return unmatched == 0 ? std::optional(to) : std::nullopt;
}

// Whether neighbours along the root's last axis are stored side by side in `value`.
bool KeepsRows(const ir::Value& value, const ir::Position& position, const ir::Position& origin) {
  if (origin.empty() || origin.back() == 0) return true;
  const std::vector<int>& order = value.storage.order;
  const auto inner =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return value.dim(axis) != 1; });
  return inner == order.rend() || ir::Mentions(position[*inner], origin.back());
}

// Whether the nodes that wait are the two sides of `value`, and its pairs are those of `root`.
bool SplitsPairs(const std::map<int, const ir::Node*>& waiting, const ir::Node& root,
                 const ir::Value& value, const Trace& trace) {
  if (waiting.size() != 2 || value.rank() == 0) return false;
  int sides = 0;
  for (const auto& [place, node] : waiting) {
    const std::optional<int> side = SideOfPairs(*node);
    if (side && node->operands[0] == &value) sides |= 1 << *side;
  }
  return sides == 3 && trace.at(&value).back() == trace.at(root.result()).back() &&
         ir::ProveMultiple(root.result()->dim(-1), kPairedColumns);
}

bool ReadsInPlace(const ir::Node& node, const std::set<const ir::Value*>& held) {
  bool in_place = true;
  ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    if (part->kind != Kind::kLoad || !held.contains(node.operands[part->operand])) return;
    in_place = in_place && part->position == node.compute->axes &&
               node.operands[part->operand]->shape() == node.result()->shape();
  });
  return in_place;
}

bool LoadsAnyOf(const ir::Node& node, const std::set<const ir::Value*>& values) {
  bool found = false;
  ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    found = found || (part->kind == Kind::kLoad && values.contains(node.operands[part->operand]));
  });
  return found;
}

template <typename T>
void AppendIfNew(T item, std::vector<T>& list) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// `host` with the work of `follower`, if its kernel can do that.
std::optional<Group> Joined(Group host, const Group& follower) {
  const ir::Value* output = follower.outputs.front();
  if (!ir::TraitsOf(*host.root).takes_epilogue || host.root->results.size() != 1 ||
      host.outputs.size() == kMaxOutputs ||
      host.outputs.front()->storage.order != output->storage.order) {
    return std::nullopt;
  }
  std::set<const ir::Value*> held(host.outputs.begin(), host.outputs.end());
  for (const ir::Value* input : follower.inputs) {
    if (!held.contains(input)) {
      AppendIfNew(input, host.inputs);
    } else if (ir::IsBarrier(*input->producer)) {
      return std::nullopt;
    }
  }
  for (const ir::Node* node : follower.nodes()) {
    if (!ReadsInPlace(*node, held)) return std::nullopt;
    const bool follows = LoadsAnyOf(*node, held);
    if (follows) held.insert(node->result());
    AppendIfNew(node, follows ? host.epilogue : host.prologue);
  }
  host.outputs.push_back(output);
  if (!held.contains(output) || host.epilogue.size() > kMaxEpilogue) return std::nullopt;
  return host;
}

}  // namespace

std::optional<int> SideOfPairs(const ir::Node& node) {
  if (!IsView(node) || node.result()->rank() == 0) return std::nullopt;
  ir::Shape shape = node.result()->shape();
  shape.back() = 2 * shape.back();
  if (shape != node.operands[0]->shape()) return std::nullopt;
  ir::Position at = node.compute->axes;
  at.back() = 2 * at.back();
  if (node.compute->body->position == at) return 0;
  at.back() = at.back() + 1;
  return node.compute->body->position == at ? std::optional(1) : std::nullopt;
}

ir::Position PairOf(ir::Position position) {
  position.back() = position.back() / 2;
  return position;
}

bool IsView(const ir::Node& node) {
  return node.compute && node.compute->body->kind == Kind::kLoad && !ir::IsBarrier(node);
}

std::optional<ir::Position> Follow(const ir::Node& node, const Trace& trace) {
  if (ir::TraitsOf(node).motion == ir::Motion::kReshape) {
    const ir::Value* from = node.operands.front();
    return ir::Reposition(trace.at(from), from->shape(), node.result()->shape());
  }
  std::optional<ir::Position> position;
  bool consistent = true;
  ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    if (part->kind != Kind::kLoad) return;
    const auto traced = trace.find(node.operands[part->operand]);
    if (traced == trace.end()) return;
    const std::optional<ir::Position> inverse = Invert(node, *part, traced->second);
    consistent = consistent && inverse && (!position || position == inverse);
    position = inverse;
  });
  return consistent ? position : std::nullopt;
}

std::vector<const ir::Node*> FindEpilogue(const Group& group, const ir::Users& users,
                                          const std::map<const ir::Node*, int>& order,
                                          const std::set<const ir::Node*>& free) {
  const ir::Node& root = *group.root;
  const bool holds_pairs = group.anchor == Anchor::kMatmul;
  const ir::Position origin = ir::NewPosition(root.result()->shape());
  Trace trace = {{root.result(), origin}};
  std::map<int, const ir::Node*> sides;
  std::map<int, const ir::Node*> waiting;  // The users of traced values that are not yet taken.
  std::vector<const ir::Node*> run;
  size_t length = 0;
  for (const ir::Node* last = &root; run.size() < kMaxEpilogue;) {
    if (ir::IsBarrier(*last) || ir::IsOutput(*last->result())) break;
    if (const auto found = users.find(last->result()); found != users.end()) {
      for (const ir::Node* user : found->second) waiting.emplace(order.at(user), user);
    }
    if (waiting.empty()) break;
    if (holds_pairs && SplitsPairs(waiting, root, *last->result(), trace)) sides = waiting;
    last = waiting.extract(waiting.begin()).mapped();
    if (!free.contains(last)) break;
    const auto position =
        sides.contains(order.at(last)) ? PairOf(trace.at(last->operands[0])) : Follow(*last, trace);
    if (!position) break;
    trace.emplace(last->result(), *position);
    run.push_back(last);
    // A view that would scatter the stores is better left to whoever reads it.
    const bool worthwhile = !IsView(*last) || ir::IsOutput(*last->result()) ||
                            KeepsRows(*last->result(), *position, origin);
    if (waiting.empty() && worthwhile) length = run.size();
  }
  run.resize(length);
  return run;
}

void AbsorbFollowers(std::vector<Group>& groups) {
  std::vector<Group> kept;
  // The group that stores each value. Nothing moves ahead of control flow, which defines symbols.
  std::map<const ir::Value*, int> places;
  int last_control = -1;
  for (Group& group : groups) {
    int host = last_control;
    for (const ir::Value* input : group.inputs) {
      if (const auto found = places.find(input); found != places.end()) {
        host = std::max(host, found->second);
      }
    }
    const bool may_follow = host > last_control && group.anchor == Anchor::kNone &&
                            !ir::Contains(group.root->compute->body, Kind::kReduce);
    if (auto joined = may_follow ? Joined(kept[host], group) : std::nullopt) {
      kept[host] = *std::move(joined);
    } else {
      host = static_cast<int>(kept.size());
      if (ir::IsControl(*group.root)) last_control = host;
      kept.push_back(std::move(group));
    }
    for (const ir::Value* output : kept[host].outputs) places[output] = host;
  }
  groups = std::move(kept);
}

}  // namespace hvm::fusion
