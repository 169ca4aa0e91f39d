#include "compiler/ops/gather.h"

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/ir/fold.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Position;
using ir::Shape;
using ir::Value;

std::string OutOfRange(const Dim& extent) {
  return absl::StrCat("an index is out of range for an axis of size ", ir::ToString(extent));
}

// The only index, counted from the start, if it and its sign are known.
std::optional<Dim> OnlyIndex(const Value* indices, const Dim& extent) {
  if (ir::ElementCount(indices->shape()) != 1) return std::nullopt;
  const auto elements = ir::KnownElements(*indices);
  if (!elements) return std::nullopt;
  const Expr index = ir::Cast(elements->front(), DType::kI64);
  if (index->kind != ir::ExprNode::Kind::kIndex) return std::nullopt;
  if (ir::ProveLessEqual(0, index->dim)) return index->dim;
  if (ir::ProveLess(index->dim, 0)) return index->dim + extent;
  return std::nullopt;
}

// Clamping an index into an empty axis would still read outside it.
void RequireElement(const Value* x, int axis, const Value* indices) {
  x->graph->RequireLessEqual(ir::Min(ir::ElementCount(indices->shape()), 1), x->dim(axis),
                             OutOfRange(x->dim(axis)));
}

}  // namespace

Expr AtIndex(const ir::Graph& graph, const Expr& index, const Dim& extent,
             const std::function<Expr(const Dim&)>& body) {
  const Expr wide = ir::Cast(index, DType::kI64);
  const Expr forward = ir::Select(ir::Less(wide, ir::Index(0)), wide + ir::Index(extent), wide);
  const std::string where =
      graph.sources().empty() ? "" : absl::StrCat("node '", graph.sources().front(), "': ");
  return ir::Bind(forward, extent, where + OutOfRange(extent), body);
}

Value* Gather(Value* x, Value* indices, int axis) {
  ir::Graph& graph = *x->graph;
  axis = ResolveAxis(axis, x->rank());
  const Dim& extent = x->dim(axis);
  const Shape shape =
      Join(Join(Part(x->shape(), 0, axis), indices->shape()), Part(x->shape(), axis + 1));
  if (const std::optional<Dim> index = OnlyIndex(indices, extent)) {
    graph.RequireLessEqual(0, *index, OutOfRange(extent));
    graph.RequireLessEqual(*index + 1, extent, OutOfRange(extent));
    return Reshape(Slice(x, axis, *index, 1), shape);
  }
  RequireElement(x, axis, indices);
  const int end = axis + indices->rank();
  const auto element = [&](const auto& in, const Position& at) {
    return AtIndex(graph, in[1](Part(at, axis, end)), extent, [&](const Dim& index) {
      return in[0](Join(Join(Part(at, 0, axis), {index}), Part(at, end)));
    });
  };
  return graph.Define("gather", {x, indices}, {x->dtype(), shape}, element,
                      {{"axis", int64_t{axis}}});
}

Value* GatherElements(Value* x, Value* indices, int axis) {
  ir::Graph& graph = *x->graph;
  axis = ResolveAxis(axis, x->rank());
  const std::string message = absl::StrCat("the indices ", ir::ToString(indices->shape()),
                                           " must lie within the data ", ir::ToString(x->shape()));
  if (indices->rank() != x->rank()) throw ir::GraphError(message);
  for (int other = 0; other < x->rank(); ++other) {
    if (other != axis) graph.RequireLessEqual(indices->dim(other), x->dim(other), message);
  }
  RequireElement(x, axis, indices);
  const auto element = [&](const auto& in, const Position& at) {
    return AtIndex(graph, in[1](at), x->dim(axis),
                   [&](const Dim& index) { return in[0](With(at, axis, index)); });
  };
  return graph.Define("gather_elements", {x, indices}, {x->dtype(), indices->shape()}, element,
                      {{"axis", int64_t{axis}}});
}

Value* GatherNd(Value* x, Value* indices, int batch_axes) {
  ir::Graph& graph = *x->graph;
  const std::string message =
      absl::StrCat("the indices ", ir::ToString(indices->shape()), " must address the data ",
                   ir::ToString(x->shape()), " after ", batch_axes, " shared axes");
  if (batch_axes < 0 || batch_axes >= indices->rank()) throw ir::GraphError(message);
  const std::optional<int64_t> depth = indices->dim(-1).constant();
  if (!depth || batch_axes + *depth > x->rank()) throw ir::GraphError(message);
  const int addressed = batch_axes + static_cast<int>(*depth);
  for (int axis = 0; axis < addressed; ++axis) {
    if (axis < batch_axes) graph.RequireEqual(indices->dim(axis), x->dim(axis), message);
    if (axis >= batch_axes) RequireElement(x, axis, indices);
  }

  const int row_axes = indices->rank() - 1;
  const auto element = [&](const auto& in, const Position& at) {
    const std::function<Expr(const Position&)> read = [&](const Position& prefix) {
      const int axis = static_cast<int>(prefix.size());
      if (axis == addressed) return in[0](Join(prefix, Part(at, row_axes)));
      return AtIndex(graph, in[1](Join(Part(at, 0, row_axes), {axis - batch_axes})), x->dim(axis),
                     [&](const Dim& index) { return read(Join(prefix, {index})); });
    };
    return read(Part(at, 0, batch_axes));
  };
  const Shape shape = Join(Part(indices->shape(), 0, row_axes), Part(x->shape(), addressed));
  return graph.Define("gather_nd", {x, indices}, {x->dtype(), shape}, element);
}

}  // namespace hvm::ops
