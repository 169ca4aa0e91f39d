#include "compiler/fusion/anchor_views.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/experts.h"
#include "compiler/weights/stack.h"

namespace hvm::fusion {
namespace {

// The position whose axes in `leading` are flattened to `index`.
ir::Position Under(const ir::Shape& leading, const ir::Dim& index, const ir::Position& rest) {
  return ops::Join(ir::Unflatten(index, leading), rest);
}

}  // namespace

MatmulView::MatmulView(const Fused& fused) {
  const ir::Value& left = *fused.root().operands[0];
  const ir::Value& right = *fused.root().operands[1];
  if (ops::IsGathered(fused.root())) experts = right.dim(0).offset();
  const int batch_axes = experts > 0 ? 0 : right.rank() - 2;
  const ir::Shape batch_shape = ops::Part(right.shape(), 0, batch_axes);
  const ir::Shape row_shape = ops::Part(left.shape(), batch_axes, -1);
  batches = ir::ElementCount(batch_shape);
  m = ir::ElementCount(row_shape);
  n = right.dim(-1);
  k = right.dim(-2);
  const auto in_rows = [=](const ir::Position& at) {
    return Under(batch_shape, at[0], Under(row_shape, at[1], {at[2]}));
  };
  a = [=, &fused](const ir::Position& at) { return fused.Operand(0, in_rows(at)); };
  b = [=, &fused](const ir::Position& at) {
    return fused.Operand(1, Under(batch_shape, at[0], {at[1], at[2]}));
  };
  c = [=, &fused](const ir::Position& at) { return fused.Epilogue(in_rows(at)); };
  if (!right.constant) return;
  weight = &right;
  quantized = weights::ChannelsOf(*weights::FirstPart(right.constant));
}

ir::Dim MatmulView::RowTiles(int64_t height) const {
  return experts > 0 ? ir::Min(m, m / height + experts) : ir::CeilDiv(m, height);
}

std::optional<weights::Format> WeightFormatOf(const Group& group) {
  if (group.anchor != Anchor::kMatmul || !group.root->operands[1]->constant) return std::nullopt;
  const auto channels = weights::ChannelsOf(*weights::FirstPart(group.root->operands[1]->constant));
  return channels ? std::optional(channels->format) : std::nullopt;
}

NormView::NormView(const Fused& fused) {
  const ir::Node& norm = *fused.group().offer->root;
  const ir::Shape rows = ops::Part(norm.result()->shape(), 0, -1);
  centers = norm.attribute<int64_t>("center") != 0;
  epsilon = norm.attribute<double>("epsilon");
  x = [=, &fused](const ir::Position& at) {
    return fused.BeforeOffer(Under(rows, at[0], {at[1]}));
  };
  after = [=, &fused](const ir::Position& at) { return fused.AfterOffer(Under(rows, 0, at)); };
}

AttentionView::AttentionView(const Fused& fused) {
  const ir::Node& root = fused.root();
  batches = root.operands[0]->dim(0);
  heads = root.operands[0]->dim(1);
  queries = root.operands[0]->dim(2);
  keys = root.operands[1]->dim(2);
  head_size = root.operands[0]->dim(3).offset();
  value_size = root.operands[2]->dim(3).offset();
  scale = root.attribute<double>("scale");
  causal = root.attribute<int64_t>("causal") != 0;
  const auto operand = [&fused](int index) -> Reader {
    return [index, &fused](const ir::Position& at) { return fused.Operand(index, at); };
  };
  q = operand(0);
  k = operand(1);
  v = operand(2);
  if (root.operands.size() > 3) bias = operand(3);
  if (root.operands.size() > 4) spans = operand(4);
  out = [&fused](const ir::Position& at) { return fused.Epilogue(at); };
}

RowView::RowView(const Fused& fused) : dtype(ir::ComputeType(fused.root().result()->dtype())) {
  const ir::Node& root = fused.root();
  if (root.compute) {
    const ir::Expr reduction = root.compute->body;
    const ir::Shape shape = root.result()->shape();
    ir::Position variables = root.compute->axes;
    variables.push_back(reduction->dim);
    kind = Kind::kReduce;
    combine = reduction->fn;
    rows = ir::ElementCount(shape);
    columns = reduction->dim.atom()->a;
    x = [=, &fused](const ir::Position& at) {
      return fused.Inline(
          ir::Substitute(reduction->args[0], variables, Under(shape, at[0], {at[1]})));
    };
    y = [=, &fused](const ir::Position& at) { return fused.Epilogue(Under(shape, at[0], {})); };
    return;
  }
  const Anchor anchor = fused.group().anchor;
  if (anchor == Anchor::kNormalize) {
    kind = root.attribute<int64_t>("center") != 0 ? Kind::kLayerNorm : Kind::kRmsNorm;
    epsilon = root.attribute<double>("epsilon");
  } else {
    kind = anchor == Anchor::kSoftmax ? Kind::kSoftmax : Kind::kLogSoftmax;
  }
  const ir::Shape leading = ops::Part(root.result()->shape(), 0, -1);
  rows = ir::ElementCount(leading);
  columns = root.result()->dim(-1);
  x = [=, &fused](const ir::Position& at) {
    return fused.Operand(0, Under(leading, at[0], {at[1]}));
  };
  y = [=, &fused](const ir::Position& at) {
    return fused.Epilogue(Under(leading, at[0], {at[1]}));
  };
}

}  // namespace hvm::fusion
