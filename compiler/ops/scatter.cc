#include "compiler/ops/scatter.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;
using Term = std::function<Expr(const Dim&)>;

Expr Checked(const ir::Graph& graph, const Expr& index, const Dim& extent) {
  return AtIndex(graph, index, extent, ir::Index);
}

// The last of `count` updates that `lands`, or -1.
Expr LastUpdate(const Dim& count, const Term& lands) {
  const Expr last = ir::Reduce(Fn::kMax, count, [&](const Dim& i) {
    return ir::Select(lands(i), ir::Index(i), ir::Index(-1));
  });
  return ir::Call(Fn::kMax, {last, ir::Index(-1)});
}

Expr Replace(const Expr& old, const Expr& winner, const Dim& count, const Term& update) {
  return ir::If(ir::Less(winner, ir::Index(0)), old, ir::Bind(winner, count, "", update));
}

Expr Merge(Fn combine, const Expr& old, const Dim& count, const Term& lands, const Term& update) {
  const Expr updates = ir::Reduce(combine, count, [&](const Dim& i) {
    return ir::If(lands(i), update(i), ir::Identity(combine, old->dtype));
  });
  return ir::Call(combine, {old, updates});
}

std::string Misfit(const Value* x, const Value* indices, const Value* updates) {
  return absl::StrCat("the updates ", ir::ToString(updates->type), " must suit the indices ",
                      ir::ToString(indices->shape()), " and the data ", ir::ToString(x->type));
}

void RequireUpdates(const Value* updates, const ir::TensorType& type, const std::string& message) {
  if (updates->dtype() != type.dtype || updates->rank() != type.shape.size()) {
    throw ir::GraphError(message);
  }
  for (int axis = 0; axis < updates->rank(); ++axis) {
    updates->graph->RequireEqual(updates->dim(axis), type.shape[axis], message);
  }
}

}  // namespace

Value* ScatterElements(Value* x, Value* indices, Value* updates, int axis, Combine combine) {
  ir::Graph& graph = *x->graph;
  axis = ResolveAxis(axis, x->rank());
  const std::string message = Misfit(x, indices, updates);
  if (indices->rank() != x->rank()) throw ir::GraphError(message);
  RequireUpdates(updates, {x->dtype(), indices->shape()}, message);
  const auto element = [&](const auto& in, const Position& at) {
    Expr covered = ir::Bool(true);
    for (int other = 0; other < x->rank(); ++other) {
      if (other == axis) continue;
      graph.RequireLessEqual(indices->dim(other), x->dim(other), message);
      covered = covered & ir::InRange(at[other], indices->dim(other));
    }
    const Dim& count = indices->dim(axis);
    const Term lands = [&](const Dim& i) {
      return ir::Equal(Checked(graph, in[1](With(at, axis, i)), x->dim(axis)), ir::Index(at[axis]));
    };
    const Term update = [&](const Dim& i) { return in[2](With(at, axis, i)); };
    const Expr old = in[0](at);
    return ir::If(covered,
                  combine ? Merge(*combine, old, count, lands, update)
                          : Replace(old, LastUpdate(count, lands), count, update),
                  old);
  };
  return graph.Define("scatter_elements", {x, indices, updates}, x->type, element);
}

Value* ScatterNd(Value* x, Value* indices, Value* updates, Combine combine) {
  ir::Graph& graph = *x->graph;
  const std::string message = Misfit(x, indices, updates);
  const std::optional<int64_t> depth =
      indices->rank() > 0 ? indices->dim(-1).constant() : std::nullopt;
  if (!depth || *depth > x->rank()) throw ir::GraphError(message);
  const int addressed = static_cast<int>(*depth);
  const Shape rows = Part(indices->shape(), 0, -1);
  const Dim count = ir::ElementCount(rows);
  RequireUpdates(updates, {x->dtype(), Join(rows, Part(x->shape(), addressed))}, message);

  const auto lands_at = [&](const ir::Operand& table, const Position& at) -> Term {
    return [&](const Dim& i) {
      Expr same = ir::Bool(true);
      for (int axis = 0; axis < addressed; ++axis) {
        const Expr index = table(Join(ir::Unflatten(i, rows), {axis}));
        same = same & ir::Equal(Checked(graph, index, x->dim(axis)), ir::Index(at[axis]));
      }
      return same;
    };
  };
  // Without `combine`, one search serves a whole slice of x.
  Value* table = indices;
  if (!combine) {
    table = graph.Define(
        "last_update", {indices}, {DType::kI64, Part(x->shape(), 0, addressed)},
        [&](const auto& in, const Position& at) { return LastUpdate(count, lands_at(in[0], at)); });
  }
  const auto element = [&](const auto& in, const Position& at) {
    const Term update = [&](const Dim& i) {
      return in[2](Join(ir::Unflatten(i, rows), Part(at, addressed)));
    };
    if (combine) return Merge(*combine, in[0](at), count, lands_at(in[1], at), update);
    return Replace(in[0](at), in[1](Part(at, 0, addressed)), count, update);
  };
  return graph.Define("scatter_nd", {x, table, updates}, x->type, element);
}

}  // namespace hvm::ops
