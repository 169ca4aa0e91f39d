#include "compiler/passes/lowering/bound_attention.h"

#include <utility>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Value;

// With fewer, there are too few tiles to pay for the two launches that find the spans.
constexpr int64_t kManyKeys = 384;

// As "attention" takes them. A key is hidden only beside one that is not: a row that is masked
// throughout weighs all its keys equally.
Value* SpansOf(Value* mask, double hidden) {
  const ir::Dim keys = mask->dim(-1);
  Value* top = ops::Reduce(ir::Fn::kMax, mask, {-1}, /*keep=*/true);
  const auto reach = [&](const auto& in, const ir::Position& at) {
    const ir::Position row = ops::Part(at, 0, -2);
    const ir::Expr below = in[0](ops::Join(row, {at.back()})) - in[1](ops::Join(row, {0}));
    const ir::Expr from_end = Equal(ir::Index(at[at.size() - 2]), ir::Index(0));
    const ir::Expr count = Select(from_end, ir::Index(keys - at.back()), ir::Index(at.back() + 1));
    return Cast(Select(LessEqual(below, ir::Float(hidden)), ir::Index(0), count), DType::kI32);
  };
  const ir::Shape shape = ops::Join(ops::Part(mask->shape(), 0, -1), {2, keys});
  Value* reaches = mask->graph->Define("reach", {mask, top}, {DType::kI32, shape}, reach);
  return ForceFold(ops::Reduce(ir::Fn::kMax, ForceFold(reaches), {-1}, /*keep=*/false));
}

Value* WithSpans(Value* value) {
  const ir::Node* attention = ProducedBy(value, "attention");
  if (attention == nullptr || attention->operands.size() != 4) return nullptr;
  // Under a causal mask too, the keys that the bias hides may be all that a query has.
  if (attention->attribute<int64_t>("causal") != 0) return nullptr;
  const Value* bias = attention->operands[3];
  const ir::Node* expand = ProducedBy(bias, "expand");
  if (expand == nullptr || Typical(bias->dim(3)) < kManyKeys) return nullptr;
  // A bias of each head's own is rarely a mask, and is as large as the scores.
  Value* mask = expand->operands[0];
  if (mask->rank() == 0 || mask->dim(-1) != bias->dim(3) ||
      (mask->rank() > 2 && mask->dim(-3) != 1)) {
    return nullptr;
  }
  ir::Node bounded = *attention;
  bounded.results.clear();
  bounded.operands.push_back(
      ops::Expand(SpansOf(mask, ops::HidingMask(value->dtype())), ops::With(bias->shape(), 3, 2)));
  return value->graph->AddNode(std::move(bounded), {value->type})->result();
}

}  // namespace

std::unique_ptr<ir::Graph> BoundAttention(const ir::Graph& graph) {
  return RewriteValues(graph, WithSpans);
}

}  // namespace hvm::passes
