#include "compiler/passes/algebra/simplify.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"
#include "compiler/passes/recognition/formulas.h"

namespace hvm::passes {
namespace {

using ir::Position;
using ir::Value;
using Kind = ir::ExprNode::Kind;

// The element of `source` at `position`, for each element of some other value.
struct Access {
  Value* source;
  Position position;
};

// The "perm" by which `access` transposes its source into `value`, if it does.
std::optional<std::vector<int64_t>> AsPermutation(const Value* value, const Access& access) {
  if (access.source->rank() != value->rank()) return std::nullopt;
  std::vector<int64_t> perm;
  for (const ir::Dim& axis : value->producer->compute->axes) {
    const ir::Dim& extent = value->shape()[perm.size()];
    int64_t from = 0;
    while (from < value->rank() &&
           (access.position[from] != axis || access.source->shape()[from] != extent ||
            std::ranges::count(perm, from) > 0)) {
      ++from;
    }
    if (from == value->rank()) return std::nullopt;
    perm.push_back(from);
  }
  return perm;
}

Value* AsReshapeOrTranspose(const Value* value, const Access& access) {
  const ir::Shape& from = access.source->shape();
  if (ElementCount(from) != ElementCount(value->shape())) return nullptr;
  if (Flatten(access.position, from) == Flatten(value->producer->compute->axes, value->shape())) {
    return ops::Reshape(access.source, value->shape());
  }
  const auto perm = AsPermutation(value, access);
  return perm ? ops::Transpose(access.source, *perm) : nullptr;
}

// The same elements, in the operand of the view that `access` reads.
Access Behind(const Access& access) {
  const ir::Node& view = *access.source->producer;
  return {view.operands[0],
          Substitute(view.compute->body, view.compute->axes, access.position)->position};
}

// Prefers the source that is furthest back.
Value* ShortestView(const Value* value, const Access& access) {
  if (IsView(access.source)) {
    if (Value* shorter = ShortestView(value, Behind(access))) return shorter;
  }
  return AsReshapeOrTranspose(value, access);
}

// `body` is the definition of `value`, perhaps simplified.
Value* ExpandLast(const Value* value, const ir::Expr& body) {
  const ir::Node& node = *value->producer;
  std::vector<Value*> sources;
  // The result may be empty where the smaller one is not, so its loads must be safe in any case.
  bool safe = !Contains(body, Kind::kBind);
  const ir::Expr direct = Substitute(body, {}, {}, [&](int operand, DType dtype, Position at) {
    Access access = {node.operands[operand], std::move(at)};
    while (IsView(access.source)) access = Behind(access);
    safe = safe && std::ranges::equal(access.position, access.source->shape(), ir::ProveLess);
    sources.push_back(access.source);
    return ir::Load(static_cast<int>(sources.size()) - 1, dtype, access.position);
  });
  if (!safe) return nullptr;

  const Position& axes = node.compute->axes;
  ir::Shape shape(axes.size(), 1);
  ForEachPart(direct, [&](const ir::Expr& part) {
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const auto uses = [&](const ir::Dim& index) { return Mentions(index, axes[axis]); };
      if (uses(part->dim) || std::ranges::any_of(part->position, uses)) {
        shape[axis] = value->shape()[axis];
      }
    }
  });
  if (shape == value->shape()) return nullptr;
  const auto element = [&](const auto&, const Position& at) {
    return Substitute(direct, axes, at);
  };
  return ops::Expand(value->graph->Define("map", sources, {value->dtype(), shape}, element),
                     value->shape());
}

Value* SimplifyValue(Value* value, Formulas& formulas) {
  const ir::Node& node = *value->producer;
  if (ProducedBy(value, "matmul") && node.operands[0]->dim(-1) == 1) {
    Value* product = ops::Mul(node.operands[0], node.operands[1]);
    return product->type == value->type ? product : nullptr;
  }
  if (!node.compute || IsBarrier(node) || value->elements ||
      Contains(node.compute->body, Kind::kReduce)) {
    return nullptr;
  }
  const ir::Expr body = formulas.Inline(node);
  if (AsNumber(body)) {
    return ops::Expand(value->graph->AddElements({value->dtype(), {}}, {body}), value->shape());
  }
  if (body->kind != Kind::kLoad) return ExpandLast(value, body);
  Value* source = node.operands[body->operand];
  if (source->dtype() != value->dtype()) return nullptr;
  if (Value* shorter = ShortestView(value, {source, body->position})) return shorter;
  if (IsView(value)) return nullptr;
  return ops::View("view", source, value->shape(), [&](const Position& at) {
    return Substitute(body, node.compute->axes, at)->position;
  });
}

}  // namespace

std::unique_ptr<ir::Graph> Simplify(const ir::Graph& graph) {
  Formulas formulas;
  return RewriteValues(graph, [&](Value* value) { return SimplifyValue(value, formulas); });
}

}  // namespace hvm::passes
