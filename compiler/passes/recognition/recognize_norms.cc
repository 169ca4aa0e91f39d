#include "compiler/passes/recognition/recognize_norms.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/ir/fold.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;
using Axes = std::vector<int64_t>;

// Whether `value` is `count`, as a float. ops::Mean raises a count of 0 to 1.
bool IsCount(const Value* value, const ir::Dim& count) {
  const auto elements = KnownElements(*value);
  if (!elements || elements->size() != 1) return false;
  ir::Expr number = elements->front();
  if (count.constant()) return AsNumber(number) == static_cast<double>(count.offset());
  if (number->kind == ir::ExprNode::Kind::kCall && number->fn == ir::Fn::kCast) {
    number = number->args[0];
  }
  return number->kind == ir::ExprNode::Kind::kIndex &&
         (number->dim == count || number->dim == ir::Max(count, 1));
}

ir::Dim CountAlong(const Value* x, const Axes& axes) {
  ir::Dim count = 1;
  for (const int64_t axis : axes) count = count * x->shape()[axis];
  return count;
}

// Looks for the statistics of a tensor of one type and shape.
class Statistics {
 public:
  struct Mean {
    Value* of;
    Axes axes;
  };

  explicit Statistics(const Value* x) : x_(x) {}

  // Past casts between the tensor's own type and the one that it is computed in.
  Value* Uncast(Value* value) const {
    while (const Node* cast = ProducedBy(value, "cast")) {
      if (!IsPrecise(value) || !IsPrecise(cast->operands[0])) break;
      value = cast->operands[0];
    }
    return value;
  }

  // Past those and past reshapes, which keep the order of a statistic's elements.
  Value* Bare(Value* value) const {
    value = Uncast(value);
    const Node* reshape = ProducedBy(value, "reshape");
    return reshape != nullptr ? Bare(reshape->operands[0]) : value;
  }

  std::optional<Mean> MatchMean(Value* value) const {
    const Node* div = ProducedBy(Bare(value), "div");
    const Node* sum = div != nullptr ? ProducedBy(Bare(div->operands[0]), "reduce") : nullptr;
    if (sum == nullptr || sum->attribute<std::string>("combine") != "Add") return std::nullopt;
    Mean mean{Uncast(sum->operands[0]), sum->attribute<Axes>("axes")};
    if (mean.of->shape() != x_->shape()) return std::nullopt;
    if (!IsCount(div->operands[1], CountAlong(x_, mean.axes))) return std::nullopt;
    return mean;
  }

  // Whether `statistic` broadcasts along `axes` and lines up with the tensor on the others.
  bool LinesUp(const Value* statistic, const Axes& axes) const {
    ir::Shape kept = x_->shape();
    for (const int64_t axis : axes) kept[axis] = 1;
    return statistic->shape() == kept;
  }

 private:
  bool IsPrecise(const Value* value) const {
    return value->dtype() == x_->dtype() || value->dtype() == ir::ComputeType(x_->dtype());
  }

  const Value* x_;
};

// v, if `value` is sqrt(v) to the power of `sign`, which is 1 or -1.
Value* MatchRoot(const Statistics& statistics, Value* value, int sign) {
  value = statistics.Bare(value);
  if (const auto power = MatchWithNumber(value, "pow"); power && power->number == 0.5 * sign) {
    return power->operand;
  }
  if (sign > 0) return ProducedBy(value, "sqrt") ? value->producer->operands[0] : nullptr;
  const Node* div = ProducedBy(value, "div");
  const bool inverts =
      ProducedBy(value, "reciprocal") || (div != nullptr && ops::AsScalar(div->operands[0]) == 1.0);
  return inverts ? MatchRoot(statistics, value->producer->operands.back(), 1) : nullptr;
}

Value* MatchSquare(Value* value) {
  if (const auto power = MatchWithNumber(value, "pow")) {
    return power->number == 2 ? power->operand : nullptr;
  }
  const Node* mul = ProducedBy(value, "mul");
  return mul != nullptr && mul->operands[0] == mul->operands[1] ? mul->operands[0] : nullptr;
}

Value* NormalizeAlong(Value* x, const Axes& axes, double epsilon, bool center) {
  Axes perm;
  ir::Shape rows;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) continue;
    perm.push_back(axis);
    rows.push_back(x->shape()[axis]);
  }
  perm.insert(perm.end(), axes.begin(), axes.end());
  rows.push_back(CountAlong(x, axes));
  Axes inverse(perm.size());
  for (int64_t axis = 0; axis < x->rank(); ++axis) inverse[perm[axis]] = axis;

  Value* moved = ops::Transpose(x, perm);
  Value* normalized = ops::Normalize(ops::Reshape(moved, rows), epsilon, center);
  return ops::Transpose(ops::Reshape(normalized, moved->shape()), inverse);
}

// The norm that is c times `factor`, or c over it if `sign` is 1.
Value* MatchNorm(Value* c, Value* factor, int sign) {
  const Statistics statistics(c);
  Value* variance = MatchRoot(statistics, factor, sign);
  if (variance == nullptr) return nullptr;
  const WithNumber shifted =
      MatchWithNumber(statistics.Bare(variance), "add").value_or(WithNumber{variance, 0});
  const auto squares = statistics.MatchMean(shifted.operand);
  if (!squares || !statistics.LinesUp(factor, squares->axes)) return nullptr;
  Value* base = MatchSquare(squares->of);
  if (base == nullptr || statistics.Uncast(base) != c) return nullptr;

  if (const Node* sub = ProducedBy(c, "sub")) {
    Value* x = sub->operands[0];
    const auto mean = statistics.MatchMean(sub->operands[1]);
    if (mean && mean->of == statistics.Uncast(x) && mean->axes == squares->axes &&
        statistics.LinesUp(sub->operands[1], mean->axes)) {
      return NormalizeAlong(x, mean->axes, shifted.number, /*center=*/true);
    }
  }
  return NormalizeAlong(c, squares->axes, shifted.number, /*center=*/false);
}

Value* RecognizeNorm(Value* value) {
  const Node& node = *value->producer;
  if (!IsFloat(value->dtype())) return nullptr;
  if (node.op == "div") return MatchNorm(node.operands[0], node.operands[1], 1);
  if (node.op != "mul") return nullptr;
  Value* norm = MatchNorm(node.operands[0], node.operands[1], -1);
  return norm != nullptr ? norm : MatchNorm(node.operands[1], node.operands[0], -1);
}

}  // namespace

std::unique_ptr<ir::Graph> RecognizeNorms(const ir::Graph& graph) {
  return RewriteValues(graph, RecognizeNorm);
}

}  // namespace hvm::passes
