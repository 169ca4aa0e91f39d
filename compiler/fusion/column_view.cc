#include "compiler/fusion/column_view.h"

#include <algorithm>
#include <ranges>

#include "compiler/ops/axes.h"

namespace hvm::fusion {
namespace {

// Below this, one thread for each vector of results beats a block for each slab.
constexpr int64_t kLongColumn = 64;

ColumnView OfGroupNorm(const Fused& fused) {
  const ir::Node& norm = fused.root();
  const ir::Value& y = *norm.result();
  return {.dtype = ir::ComputeType(y.dtype()),
          .outer = y.dim(0),
          .positions = y.dim(1),
          .channels = y.dim(2),
          .width = norm.attribute<int64_t>("width"),
          .epsilon = norm.attribute<double>("epsilon"),
          .x = [&fused](const ir::Position& at) { return fused.Operand(0, at); },
          .y = [&fused](const ir::Position& at) { return fused.Epilogue(at); }};
}

// With the result's `axis` as the channels.
ColumnView OfReduction(const Fused& fused, int axis) {
  const ir::Compute& compute = *fused.root().compute;
  const ir::Value& result = *fused.root().result();
  const ir::Shape others = ops::With(result.shape(), axis, 1);
  const auto place = [=](const ir::Dim& outer, const ir::Dim& channel) {
    return ops::With(ir::Unflatten(outer, others), axis, channel);
  };
  const auto read = [=, &fused, &compute](const ir::Position& at) {
    return fused.Inline(ir::Substitute(compute.body->args[0],
                                       ops::Join(compute.axes, {compute.body->dim}),
                                       ops::Join(place(at[0], at[2]), {at[1]})));
  };
  const auto write = [=, &fused](const ir::Position& at) {
    Store store = fused.Epilogue(place(at[0], at[1]));
    store.awaits_root = true;
    return store;
  };
  return {.dtype = compute.body->dtype,
          .outer = ir::ElementCount(others),
          .positions = compute.body->dim.atom()->a,
          .channels = result.dim(axis),
          .combine = compute.body->fn,
          .x = read,
          .y = write};
}

bool ReadsAlongChannels(const ColumnView& view) {
  const ir::Position at = ir::NewPosition({view.outer, view.positions, view.channels});
  bool along = false;
  ir::ForEachPart(view.x(at), [&](const ir::Expr& part) {
    if (part->kind != ir::ExprNode::Kind::kLoad || !Mentions(part->position[0], at[1])) return;
    along = along || ir::Isolate(part->position[0], *at[2].atom()).coefficient == 1;
  });
  return along;
}

}  // namespace

std::optional<ColumnView> ColumnView::Of(const Fused& fused) {
  if (fused.group().anchor == Anchor::kGroupNormalize) return OfGroupNorm(fused);
  if (!fused.root().compute) return std::nullopt;
  const ir::Expr& body = fused.root().compute->body;
  if (body->kind != ir::ExprNode::Kind::kReduce || body->dtype == DType::kBool ||
      ir::Typical(body->dim.atom()->a) < kLongColumn || fused.paired()) {
    return std::nullopt;
  }
  const ir::Value& result = *fused.root().result();
  for (const int axis : std::views::reverse(result.storage.order)) {
    if (result.dim(axis) == 1) continue;
    ColumnView view = OfReduction(fused, axis);
    return ReadsAlongChannels(view) ? std::optional(view) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace hvm::fusion
