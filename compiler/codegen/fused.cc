#include "compiler/codegen/fused.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/passes/fuse_epilogue.h"

namespace hvm::codegen {
namespace {

std::vector<ir::Dim> InStorageOrder(const ir::Value& value, const std::vector<ir::Dim>& dims) {
  std::vector<ir::Dim> ordered;
  ordered.reserve(dims.size());
  for (const int axis : value.storage.order) ordered.push_back(dims[axis]);
  return ordered;
}

ir::Dim Offset(const ir::Value& value, const ir::Position& position) {
  return ir::Flatten(InStorageOrder(value, position), InStorageOrder(value, value.shape()));
}

}  // namespace

// Puts definitions in place of loads until only stored values are read.
class Fused::Expansion {
 public:
  explicit Expansion(const Fused& fused) : fused_(fused) {}

  // From now on `value` is `element`, wherever it is read.
  void Fix(const ir::Value* value, ir::Expr element) { fixed_[value] = std::move(element); }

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
      return Element(node.operands[operand], at);
    });
  }

 private:
  struct PositionOrder {
    bool operator()(const ir::Position& a, const ir::Position& b) const {
      return std::ranges::lexicographical_compare(a, b, ir::DimOrder());
    }
  };

  const Fused& fused_;
  std::map<const ir::Value*, ir::Expr> fixed_;
  std::map<const ir::Value*, std::map<ir::Position, ir::Expr, PositionOrder>> known_;
};

Fused::Fused(const passes::Group& group) : group_(group), buffers_(group.inputs) {
  buffers_.insert(buffers_.end(), group.outputs.begin(), group.outputs.end());
}

ir::Expr Fused::Operand(int index, const ir::Position& position) const {
  return Expansion(*this).Element(root().operands.at(index), position);
}

ir::Expr Fused::Inline(const ir::Expr& expr) const {
  return Expansion(*this).Expand(root(), expr, {}, {});
}

Store Fused::Epilogue(const ir::Position& position) const {
  Expansion expansion(*this);
  passes::Trace trace = {{root().result(), position}};
  expansion.Fix(root().result(), ir::Load(kAnchorResult, root().result()->dtype(), {}));
  for (const ir::Node* node : group_.epilogue) {
    const ir::Position at = passes::Follow(*node, trace).value();
    trace.emplace(node->result(), at);
    expansion.Fix(node->result(), expansion.Element(node->result(), at));
  }
  return {static_cast<int>(buffers_.size()) - 1, Offset(output(), trace.at(&output())),
          expansion.Element(&output(), {})};
}

Store Fused::Element(const ir::Dim& offset) const {
  const ir::Position stored = ir::Unflatten(offset, InStorageOrder(output(), output().shape()));
  ir::Position position(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) position[output().storage.order[i]] = stored[i];
  return {static_cast<int>(buffers_.size()) - 1, offset,
          Expansion(*this).Element(&output(), position)};
}

}  // namespace hvm::codegen
