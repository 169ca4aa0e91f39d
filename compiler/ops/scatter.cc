#include "compiler/ops/scatter.h"

#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/sort.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;

// Looking through this many updates costs less than a kernel that indexes them, and can be folded.
constexpr int64_t kFewUpdates = 16;

// Negative if it is out of range.
Expr Checked(const ir::Graph& graph, const Expr& index, const Dim& extent) {
  return AtIndex(graph, index, extent, ir::Index);
}

// The run fails anyway, but its caller may see the result first.
Expr NanIf(const Expr& spoiled, const Expr& value) {
  if (!IsFloat(value->dtype)) return value;
  return ir::Select(spoiled, ir::Float(std::numeric_limits<double>::quiet_NaN(), value->dtype),
                    value);
}

std::string Misfit(const Value* x, const Value* indices) {
  return absl::StrCat("the indices ", ir::ToString(indices->shape()), " must suit the data ",
                      ir::ToString(x->type));
}

// Exporters repeat one list of indices for every head or feature. It need be looked up only once.
Value* WithoutRepeats(Value* indices, int axis) {
  if (indices->producer == nullptr || indices->producer->op != "expand") return indices;
  Value* source = indices->producer->operands[0];
  Shape shape = Join(Shape(indices->rank() - source->rank(), 1), source->shape());
  for (int other = 0; other < indices->rank(); ++other) {
    if (other == axis || shape[other] != 1) shape[other] = indices->dim(other);
  }
  return Expand(source, shape);
}

// Where each of the updates lands along an axis of x.
class Scatter {
 public:
  // `places` have the rank of the updates, and broadcast to them on the other axes.
  Scatter(Value* x, Value* places, Value* updates, int axis)
      : x_(x), places_(places), updates_(updates), axis_(axis), count_(places->dim(axis)) {}

  Value* Apply(const char* op, Combine combine) const {
    if (!combine) return Replace(op);
    return ir::ProveLessEqual(count_, kFewUpdates) ? Search(op, *combine) : Merge(op, *combine);
  }

 private:
  // The position in `places`, or in a table made from them, of `index` in the row of `at`.
  Position InRow(Position at, const Dim& index) const {
    for (int other = 0; other < x_->rank(); ++other) {
      if (places_->dim(other) == 1) at[other] = 0;
    }
    return With(std::move(at), axis_, index);
  }

  // The operands of `updated` are x, the updates and then `tables`.
  Value* Define(const char* op, std::vector<Value*> tables, const ir::Definition& updated) const {
    tables.insert(tables.begin(), {x_, updates_});
    return x_->graph->Define(op, tables, x_->type, [&](const auto& in, const Position& at) {
      Expr covered = ir::Bool(true);
      for (int other = 0; other < x_->rank(); ++other) {
        if (other != axis_) covered = covered & ir::InRange(at[other], updates_->dim(other));
      }
      return ir::If(covered, updated(in, at), in[0](at));
    });
  }

  Value* Replace(const char* op) const {
    Value* last = LastUpdates(places_, axis_, x_->dim(axis_));
    return Define(op, {last}, [&](const auto& in, const Position& at) {
      const Expr winner = ir::Cast(in[2](InRow(at, at[axis_])), DType::kI64);
      const auto update = [&](const Dim& i) { return in[1](With(at, axis_, i)); };
      return ir::If(
          ir::Less(winner, ir::Index(0)), in[0](at),
          NanIf(ir::Equal(winner, ir::Index(count_)), ir::Bind(winner, count_, "", update)));
    });
  }

  Value* Search(const char* op, Fn combine) const {
    return Define(op, {places_}, [&](const auto& in, const Position& at) {
      const Expr old = in[0](at);
      const Expr updates = ir::Reduce(combine, count_, [&](const Dim& i) {
        const Expr place = in[2](InRow(at, i));
        return NanIf(ir::Less(place, ir::Index(0)),
                     ir::If(ir::Equal(place, ir::Index(at[axis_])), in[1](With(at, axis_, i)),
                            ir::Identity(combine, old->dtype)));
      });
      return ir::Call(combine, {old, updates});
    });
  }

  // Once the updates are sorted by place, those of each place are a run.
  Value* Merge(const char* op, Fn combine) const {
    Value* order = ArgSort(places_, axis_, count_, /*descending=*/false);
    Value* sorted = GatherElements(places_, order, axis_);
    Value* last = LastUpdates(sorted, axis_, x_->dim(axis_));
    Value* first_from_end = LastUpdates(Flip(sorted, axis_), axis_, x_->dim(axis_));
    return Define(op, {order, last, first_from_end}, [&](const auto& in, const Position& at) {
      const Position place = InRow(at, at[axis_]);
      const Expr begin = ir::Index(count_ - 1) - ir::Cast(in[4](place), DType::kI64);
      const Expr end = ir::Cast(in[3](place), DType::kI64) + ir::Index(1);
      const auto update = [&](const Dim& i) { return in[1](With(at, axis_, i)); };
      const auto sorted_update = [&](const Dim& i) {
        return ir::Bind(in[2](InRow(at, i)), count_, "", update);
      };
      // With no updates, the length is negative, which Bind clamps.
      const Expr updates = ir::Bind(end - begin, count_ + 1, "", [&](const Dim& length) {
        return ir::Reduce(combine, length, [&](const Dim& i) {
          return ir::Bind(begin + ir::Index(i), count_, "", sorted_update);
        });
      });
      return NanIf(ir::Less(ir::Index(count_), end), ir::Call(combine, {in[0](at), updates}));
    });
  }

  Value* x_;
  Value* places_;
  Value* updates_;
  int axis_;
  Dim count_;
};

}  // namespace

Value* LastUpdates(Value* places, int axis, const Dim& extent) {
  ir::Graph& graph = *places->graph;
  const Dim& count = places->dim(axis);
  graph.RequireLessEqual(count, std::numeric_limits<int32_t>::max(), "too many indices");
  const ir::TensorType type = {DType::kI32, With(places->shape(), axis, extent)};
  Value* searched = graph.Define("search", {places}, type, [&](const auto& in, const Position& at) {
    const Expr last = ir::Reduce(Fn::kMax, count, [&](const Dim& i) {
      const Expr place = in[0](With(at, axis, i));
      return ir::Select(
          ir::Less(place, ir::Index(0)), ir::Index(count),
          ir::Select(ir::Equal(place, ir::Index(at[axis])), ir::Index(i), ir::Index(-1)));
    });
    return ir::Call(Fn::kMax, {last, ir::Index(-1)});
  });
  if (searched->constant || ir::ProveLessEqual(count, kFewUpdates)) return searched;
  ir::Node node = {.op = "last_update",
                   .attributes = {{"axis", int64_t{axis}}, {"extent", Shape{extent}}},
                   .operands = {places}};
  return graph.AddNode(std::move(node), {type})->result();
}

Value* ScatterElements(Value* x, Value* indices, Value* updates, int axis, Combine combine) {
  ir::Graph& graph = *x->graph;
  axis = ResolveAxis(axis, x->rank());
  const std::string message = Misfit(x, indices);
  if (indices->rank() != x->rank()) throw ir::GraphError(message);
  RequireType(updates, {x->dtype(), indices->shape()}, "the updates");
  for (int other = 0; other < x->rank(); ++other) {
    if (other != axis) graph.RequireLessEqual(indices->dim(other), x->dim(other), message);
  }
  indices = WithoutRepeats(indices, axis);
  Value* places = graph.Define(
      "places", {indices}, {DType::kI64, indices->shape()},
      [&](const auto& in, const Position& at) { return Checked(graph, in[0](at), x->dim(axis)); });
  return Scatter(x, places, updates, axis).Apply("scatter_elements", combine);
}

Value* ScatterNd(Value* x, Value* indices, Value* updates, Combine combine) {
  ir::Graph& graph = *x->graph;
  const std::string message = Misfit(x, indices);
  const std::optional<int64_t> depth =
      indices->rank() > 0 ? indices->dim(-1).constant() : std::nullopt;
  if (!depth || *depth > x->rank()) throw ir::GraphError(message);
  const int addressed = static_cast<int>(*depth);
  const Shape rows = Part(indices->shape(), 0, -1);
  const Shape slice = Part(x->shape(), addressed);
  RequireType(updates, {x->dtype(), Join(rows, slice)}, "the updates");

  // The addressed axes become one, and so do the rows.
  const auto place = [&](const auto& in, const Position& at) {
    Expr flat = ir::Index(0);
    for (int axis = 0; axis < addressed; ++axis) {
      const Expr index = in[0](Join(ir::Unflatten(at[0], rows), {axis}));
      flat = flat * ir::Index(x->dim(axis)) + Checked(graph, index, x->dim(axis));
      flat = ir::Call(Fn::kMax, {flat, ir::Index(-1)});
    }
    return flat;
  };
  const Shape count = {ir::ElementCount(rows)};
  Value* places =
      graph.Define("places", {indices}, {DType::kI64, Join(count, Shape(slice.size(), 1))}, place);
  Value* slices = Reshape(x, Join({ir::ElementCount(Part(x->shape(), 0, addressed))}, slice));
  const Scatter scatter(slices, places, Reshape(updates, Join(count, slice)), 0);
  return Reshape(scatter.Apply("scatter_nd", combine), x->shape());
}

}  // namespace hvm::ops
