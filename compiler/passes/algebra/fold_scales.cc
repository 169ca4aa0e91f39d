#include "compiler/passes/algebra/fold_scales.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"
#include "compiler/weights/channels.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;

// A scale whose largest element is further from 1 could take a weight out of f16's range.
constexpr double kMaxScale = 1024;

// anchor * scale + shift. The last two are constants in the compute type, and may be null.
struct Affine {
  const Node* anchor;
  ir::Channels channels;
  Value* scale = nullptr;
  Value* shift = nullptr;
};

// Where the output channels are, if `node` is a linear layer of floats with a constant weight. A
// batch of matrices is not one.
std::optional<ir::Channels> ChannelAxes(const Node& node) {
  const ir::Traits& traits = TraitsOf(node);
  if (!traits.channels || !node.operands[1]->constant || !IsFloat(node.result()->dtype()) ||
      (traits.anchor == ir::Anchor::kMatmul && node.operands[1]->rank() != 2)) {
    return std::nullopt;
  }
  return traits.channels;
}

// Whether `value` is a constant that varies along the channels of the anchor's result, and no more.
bool IsPerChannel(const Value* value, const Affine& affine) {
  const Value* result = affine.anchor->result();
  const int axis = ops::ResolveAxis(affine.channels.result, result->rank()) - result->rank();
  return value->constant && value->rank() >= -axis && value->rank() <= result->rank() &&
         value->dim(axis) == result->dim(axis) && ElementCount(value->shape()) == value->dim(axis);
}

bool IsModerate(const Value* scale) {
  double largest = 0;
  for (const ir::Expr& element : scale->constant->Elements()) {
    if (!std::isfinite(element->real)) return false;
    largest = std::max(largest, std::abs(element->real));
  }
  return largest >= 1 / kMaxScale && largest <= kMaxScale;
}

class Folder {
 public:
  explicit Folder(const ir::Graph& graph) : users_(FindUsers(graph)) {}

  Value* operator()(const Node& node, ir::Rewriter& rewriter) {
    if (const auto channels = ChannelAxes(node)) {
      chains_.emplace(node.result(), Affine{&node, *channels});
    }
    const std::optional<Affine> affine = Extend(node, rewriter);
    if (!affine) return nullptr;
    chains_.emplace(node.result(), *affine);
    return Build(*affine, rewriter);
  }

 private:
  std::optional<Affine> Extend(const Node& node, ir::Rewriter& rewriter) const {
    if (node.op != "add" && node.op != "sub" && node.op != "mul" && node.op != "div") {
      return std::nullopt;
    }
    const int side = TraitsOf(node).commutes && node.operands[0]->constant ? 1 : 0;
    const auto chain = chains_.find(node.operands[side]);
    if (chain == chains_.end() || SoleUser(users_, chain->first) != &node) return std::nullopt;
    Affine affine = chain->second;
    const Value* operand = node.operands[1 - side];
    if (!IsPerChannel(operand, affine)) return std::nullopt;

    Value* c = ops::Cast(rewriter(operand), ir::ComputeType(operand->dtype()));
    if (node.op == "sub") c = ops::Neg(c);
    if (node.op == "div") c = ops::Reciprocal(c);
    if (node.op == "add" || node.op == "sub") {
      affine.shift = affine.shift != nullptr ? ops::Add(affine.shift, c) : c;
      return affine;
    }
    affine.scale = affine.scale != nullptr ? ops::Mul(affine.scale, c) : c;
    if (affine.shift != nullptr) affine.shift = ops::Mul(affine.shift, c);
    // A weight that is shared would have to be stored twice, and a quantised one as floats.
    const Value* weight = affine.anchor->operands[1];
    const bool may_change =
        SoleUser(users_, weight) != nullptr && !weights::ChannelsOf(*weight->constant);
    return may_change && IsModerate(affine.scale) ? std::optional(affine) : std::nullopt;
  }

  static Value* Build(const Affine& affine, ir::Rewriter& rewriter) {
    Value* result = rewriter(affine.anchor->result());
    if (affine.scale != nullptr) {
      Value* weight = rewriter(affine.anchor->operands[1]);
      ir::Shape shape(weight->rank(), 1);
      shape[ops::ResolveAxis(affine.channels.weight, weight->rank())] =
          ElementCount(affine.scale->shape());
      Value* scaled = ops::Map("mul", {weight, ops::Reshape(affine.scale, shape)}, weight->dtype(),
                               [](const std::vector<ir::Expr>& x) { return x[0] * x[1]; });
      scaled->name = weight->name;
      result = rewriter.Clone(*affine.anchor, {rewriter(affine.anchor->operands[0]), scaled})[0];
    }
    if (affine.shift == nullptr) return result;
    return ops::Add(result, ops::Cast(affine.shift, result->dtype()));
  }

  ir::Users users_;
  std::map<const Value*, Affine> chains_;  // By the values of the old graph.
};

}  // namespace

std::unique_ptr<ir::Graph> FoldScales(const ir::Graph& graph) {
  return Rewrite(graph, Folder(graph));
}

}  // namespace hvm::passes
