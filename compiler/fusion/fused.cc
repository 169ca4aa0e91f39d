#include "compiler/fusion/fused.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "compiler/fusion/epilogue.h"

namespace hvm::fusion {
namespace {

std::vector<ir::Dim> InStorageOrder(const ir::Value& value, const std::vector<ir::Dim>& dims) {
  std::vector<ir::Dim> ordered;
  ordered.reserve(dims.size());
  for (const int axis : value.storage.order) ordered.push_back(dims[axis]);
  return ordered;
}

ir::Position FromStorageOrder(const ir::Value& value, const ir::Position& stored) {
  ir::Position position(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) position[value.storage.order[i]] = stored[i];
  return position;
}

ir::Dim Offset(const ir::Value& value, const ir::Position& position) {
  return ir::Flatten(InStorageOrder(value, position), InStorageOrder(value, value.shape()));
}

bool IsSide(const ir::Node* node) { return SideOfPairs(*node).has_value(); }

}  // namespace

// Puts definitions in place of loads until only stored values are read.
class Fused::Expansion {
 public:
  explicit Expansion(const Fused& fused) : fused_(fused) {}

  // From now on `value` is `element`, which lies at `position`, wherever it is read.
  void Fix(const ir::Value* value, const ir::Position& position, ir::Expr element) {
    trace_[value] = position;
    fixed_[value] = std::move(element);
  }

  // Takes the fixed elements through these nodes of an epilogue.
  void Follow(std::span<const ir::Node* const> nodes) {
    for (const ir::Node* node : nodes) {
      if (fixed_.contains(node->result())) continue;
      const ir::Position at = fusion::Follow(*node, trace_).value();
      Fix(node->result(), at, Expand(*node, node->compute->body, node->compute->axes, at));
    }
  }

  const ir::Position& PositionOf(const ir::Value* fixed) const { return trace_.at(fixed); }

  ir::Expr Element(const ir::Value* value, const ir::Position& position) {
    if (const auto found = fixed_.find(value); found != fixed_.end()) return found->second;
    auto& known = known_[value];
    if (const auto found = known.find(position); found != known.end()) return found->second;
    const std::vector<const ir::Value*>& inputs = fused_.group().inputs;
    const auto buffer = static_cast<int>(std::ranges::find(inputs, value) - inputs.begin());
    if (buffer == std::ssize(inputs)) {
      const ir::Compute& compute = *value->producer->compute;
      return known[position] = Expand(*value->producer, compute.body, compute.axes, position);
    }
    return known[position] =
               ir::Cast(ir::Load(buffer, value->storage.dtype, {Offset(*value, position)}),
                        ir::ComputeType(value->dtype()));
  }

  ir::Expr Expand(const ir::Node& node, const ir::Expr& expr, const ir::Position& axes,
                  const ir::Position& position) {
    return ir::Substitute(expr, axes, position, [&](int operand, DType, const ir::Position& at) {
      // What follows an output sees it as it is stored, as a kernel of its own would.
      const ir::Value* value = node.operands[operand];
      const ir::Expr element = Element(value, at);
      if (std::ranges::count(fused_.group().outputs, value) == 0) return element;
      return ir::Cast(ir::Cast(element, value->storage.dtype), element->dtype);
    });
  }

 private:
  struct PositionOrder {
    bool operator()(const ir::Position& a, const ir::Position& b) const {
      return std::ranges::lexicographical_compare(a, b, ir::DimOrder());
    }
  };

  const Fused& fused_;
  Trace trace_;
  std::map<const ir::Value*, ir::Expr> fixed_;
  std::map<const ir::Value*, std::map<ir::Position, ir::Expr, PositionOrder>> known_;
};

Fused::Fused(const Group& group) : group_(group), buffers_(group.inputs) {
  buffers_.insert(buffers_.end(), group.outputs.begin(), group.outputs.end());
}

ir::Expr Fused::Operand(int index, const ir::Position& position) const {
  return Expansion(*this).Element(root().operands.at(index), position);
}

ir::Expr Fused::Inline(const ir::Expr& expr) const {
  return Expansion(*this).Expand(root(), expr, {}, {});
}

ir::Expr Fused::BeforeOffer(const ir::Position& position) const {
  return Expansion(*this).Element(group_.offer->root->operands[0], position);
}

ir::Expr Fused::AfterOffer(const ir::Position& position) const {
  const Group& offer = *group_.offer;
  Expansion expansion(*this);
  expansion.Fix(offer.root->result(), position, ir::Load(kAnchorResult, DType::kF32, {}));
  expansion.Follow(offer.epilogue);
  return expansion.Element(offer.outputs.front(), {});
}

bool Fused::paired() const { return std::ranges::any_of(group_.epilogue, IsSide); }

Store Fused::Epilogue(const ir::Position& position) const {
  const ir::Value* result = root().result();
  const std::vector<const ir::Node*>& nodes = group_.epilogue;
  const auto split = paired() ? std::ranges::find_if(nodes, IsSide) : nodes.begin();
  Expansion expansion(*this);
  if (!paired()) expansion.Fix(result, position, ir::Load(kAnchorResult, result->dtype(), {}));
  for (const ir::Node* node : nodes) {
    const std::optional<int> side = SideOfPairs(*node);
    if (!side) continue;
    ir::Position at = position;
    at.back() = 2 * at.back() + *side;
    Expansion column(*this);
    column.Fix(result, at, ir::Load(kAnchorResult, result->dtype(), {*side}));
    column.Follow({nodes.begin(), split});
    const ir::Value* pairs = node->operands[0];
    expansion.Fix(node->result(), PairOf(column.PositionOf(pairs)), column.Element(pairs, {}));
  }
  expansion.Follow({split, nodes.end()});
  const ir::Position at = expansion.PositionOf(&output());
  return StoreAll(expansion, at, Offset(output(), at));
}

Store Fused::Element(const ir::Dim& offset) const {
  const ir::Position stored = ir::Unflatten(offset, InStorageOrder(output(), output().shape()));
  Expansion expansion(*this);
  return StoreAll(expansion, FromStorageOrder(output(), stored), offset);
}

Store Fused::ElementAt(const ir::Position& stored) const {
  const ir::Position position = FromStorageOrder(output(), stored);
  Expansion expansion(*this);
  return StoreAll(expansion, position, Offset(output(), position));
}

Store Fused::StoreAll(Expansion& expansion, const ir::Position& position,
                      const ir::Dim& offset) const {
  std::vector<Store> stores;
  for (auto buffer = static_cast<int>(group_.inputs.size()); buffer < std::ssize(buffers_);
       ++buffer) {
    stores.push_back({buffer, offset, expansion.Element(buffers_[buffer], position)});
  }
  Store last = std::move(stores.back());
  stores.pop_back();
  last.earlier = std::move(stores);
  return last;
}

}  // namespace hvm::fusion
