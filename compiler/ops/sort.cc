#include "compiler/ops/sort.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/axes.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Value;

Expr Precedes(const Expr& a, const Expr& b) {
  if (!IsFloat(a->dtype)) return ir::Less(a, b);
  return ir::Select(ir::Equal(b, b), ir::Less(a, b), ir::Equal(a, a));
}

// Every comparison must see the same roundings, which they may not if each computes x for itself.
Value* Settled(Value* x) { return x->producer && IsFloat(x->dtype()) ? Copy(x) : x; }

// The first column in which row `a` precedes row `b`, or the width if there is none.
Expr FirstLesserColumn(const ir::Operand& rows, const Dim& width, const Dim& a, const Dim& b) {
  return ir::Reduce(Fn::kMin, width, [&](const Dim& column) {
    return ir::Select(Precedes(rows({a, column}), rows({b, column})), ir::Index(column),
                      ir::Index(width));
  });
}

}  // namespace

Value* ArgSort(Value* x, int axis, const Dim& count, bool descending) {
  ir::Graph& graph = *x->graph;
  axis = ResolveAxis(axis, x->rank());
  const Dim& size = x->dim(axis);
  graph.RequireLessEqual(count, size, "there must be at least as many elements as are asked for");
  const auto place = [&](const auto& in, const Position& at) {
    return ir::Reduce(Fn::kAdd, size, [&](const Dim& i) {
      const Expr own = in[0](at);
      const Expr other = in[0](With(at, axis, i));
      const Expr ahead = descending ? Precedes(own, other) : Precedes(other, own);
      const Expr behind = descending ? Precedes(other, own) : Precedes(own, other);
      const Expr earlier = ir::Less(ir::Index(i), ir::Index(at[axis]));
      return ir::Cast(ir::Select(earlier, !behind, ahead), DType::kI64);
    });
  };
  Value* places = graph.Define("sorted_place", {Settled(x)}, {DType::kI64, x->shape()}, place);
  const auto occupant = [&](const auto& in, const Position& at) {
    return ir::Reduce(Fn::kMax, size, [&](const Dim& i) {
      const Expr found = ir::Equal(in[0](With(at, axis, i)), ir::Index(at[axis]));
      return ir::Select(found, ir::Index(i), ir::Index(0));
    });
  };
  return graph.Define("arg_sort", {places}, {DType::kI64, With(x->shape(), axis, count)}, occupant);
}

Value* FirstEqualRow(Value* rows) {
  const auto first = [&](const auto& in, const Position& at) {
    return ir::Reduce(Fn::kMin, rows->dim(0), [&](const Dim& other) {
      const Expr equal = ir::Equal(FirstLesserColumn(in[0], rows->dim(1), other, at[0]),
                                   FirstLesserColumn(in[0], rows->dim(1), at[0], other));
      return ir::Select(equal, ir::Index(other), ir::Index(at[0]));
    });
  };
  return rows->graph->Define("first_equal_row", {Settled(rows)}, {DType::kI64, {rows->dim(0)}},
                             first);
}

Value* CountLesserRows(Value* rows) {
  const auto count = [&](const auto& in, const Position& at) {
    return ir::Reduce(Fn::kAdd, rows->dim(0), [&](const Dim& other) {
      const Expr less = ir::Less(FirstLesserColumn(in[0], rows->dim(1), other, at[0]),
                                 FirstLesserColumn(in[0], rows->dim(1), at[0], other));
      return ir::Cast(less, DType::kI64);
    });
  };
  return rows->graph->Define("count_lesser_rows", {Settled(rows)}, {DType::kI64, {rows->dim(0)}},
                             count);
}

}  // namespace hvm::ops
