// Operators that choose among elements by their values.
#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/selection.h"
#include "compiler/ops/sort.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Fn;
using ir::Value;

Value* PlacesOfTrue(Value* vector) { return ops::Squeeze(ops::NonZero(vector), {0}); }

// The first input, as a vector if the node names no axis.
Value* InputOrVector(Call& call) {
  Value* x = call.Input(0);
  return call.Has("axis") ? x : ops::MergeFrom(x, 0);
}

Results TopK(Call& call) {
  call.Ignore({"sorted"});
  Value* x = call.Input(0);
  const int axis = call.Axis("axis", -1, x->rank());
  const ir::Dim count = call.Has("k") ? call.Int("k") : call.Sizes(1, "K").at(0);
  const bool largest = call.Flag("largest", true);
  Value* indices = count == 1 && largest
                       ? ops::ArgReduce(Fn::kMax, x, axis, /*keep=*/true, /*last=*/false)
                       : ops::ArgSort(x, axis, count, largest);
  return {ops::GatherElements(x, indices, axis), indices};
}

Results Compress(Call& call) {
  Value* x = InputOrVector(call);
  RequireRank(call.Input(1), 1, "condition");
  return ops::Gather(x, PlacesOfTrue(call.Input(1)), call.Axis("axis", 0, x->rank()));
}

Results Unique(Call& call) {
  ir::Graph& graph = call.graph();
  Value* x = InputOrVector(call);
  const int axis = call.Axis("axis", 0, x->rank());
  Value* rows = ops::Flatten(ops::MoveAxis(x, axis, 0), 1);
  Value* first = ops::FirstEqualRow(rows);
  Value* kept = PlacesOfTrue(ops::Equal(first, ops::Iota(graph, first->dim(0))));
  if (call.Flag("sorted", true)) {
    Value* keys = ops::Gather(ops::CountLesserRows(rows), kept, 0);
    kept = ops::Gather(kept, ops::ArgSort(keys, 0, kept->dim(0), /*descending=*/false), 0);
  }
  Value* same = ops::Cast(ops::Equal(ops::Unsqueeze(first, {1}), kept), DType::kI64);
  Value* inverse =
      ops::Reduce(Fn::kAdd, ops::Mul(same, ops::Iota(graph, kept->dim(0))), {1}, /*keep=*/false);
  return {ops::Gather(x, kept, axis), kept, inverse,
          ops::Reduce(Fn::kAdd, same, {0}, /*keep=*/false)};
}

}  // namespace

Rows SortingRows() {
  return {
      {"Compress", Compress},
      {"TopK", TopK, "Quadratic in the length of the axis, unless only the largest is asked for."},
      {"Unique", Unique, "Quadratic in the length of the axis."},
  };
}

}  // namespace hvm::onnx
