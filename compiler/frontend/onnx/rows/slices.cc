#include <cstdint>
#include <limits>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/selectors.h"
#include "compiler/ir/limits.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Position;
using ir::Shape;
using ir::Value;

// Exporters write "to the end" as the largest int32 or int64.
constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
constexpr int64_t kBeyondAnySize = int64_t{1} << 48;

// A slice's start or end, counted from the front of an axis. It may still lie outside.
Dim FromFront(ir::Graph& graph, const Dim& index, const Dim& size) {
  if (const std::optional<int64_t> known = index.constant();
      known && (*known >= kFar || *known <= -kFar)) {
    if (*known < kBeyondAnySize && *known > -kBeyondAnySize) {
      graph.RequireLessEqual(size, kFar - 1, "the axis must be shorter than the slice's open end");
    }
    return *known < 0 ? -1 : size;
  }
  return index + IsNegative(index) * size;
}

Value* SliceAxis(Value* x, int axis, const Dim& start, const Dim& end, const Dim& step) {
  ir::Graph& graph = *x->graph;
  const Dim& size = x->dim(axis);
  const Dim distance = ir::Max(step, -step);
  graph.RequireLessEqual(1, distance, "a step must not be 0");
  const Dim from = ir::Max(FromFront(graph, start, size), 0);
  const Dim to = FromFront(graph, end, size);
  const Dim backwards = IsNegative(step);
  const Dim last = ir::Min(from, size - 1);
  const Dim span = Choose(backwards, last - ir::Max(to, -1), ir::Min(to, size) - from);
  const Dim count = ir::Max((span - 1) / distance + 1, 0);
  return ops::Slice(x, axis, Choose(backwards, last, from), count, step);
}

// Keeps the arithmetic on a number from data clear of overflow.
Shape Moderated(Shape dims) {
  for (Dim& dim : dims) {
    if (dim.constant() || ComesFromData(dim)) {
      dim = ir::Max(ir::Min(dim, kBeyondAnySize), -kBeyondAnySize);
    }
  }
  return dims;
}

Results Slice(Call& call) {
  ir::Graph& graph = call.graph();
  Value* x = call.Input(0);
  const int rank = x->rank();
  const Shape given = call.MovedDims("starts", 1).value_or(Shape());
  const Shape axes = call.MovedDims("axes", 3).value_or(FirstAxes(std::ssize(given)));
  const auto place = [&](const Shape& values, const Shape& defaults) {
    return PlaceOnAxes(graph, axes, Moderated(values), defaults);
  };
  const Shape starts = place(given, Shape(rank, 0));
  const Shape ends = place(call.MovedDims("ends", 2).value_or(Shape()), x->shape());
  const Shape steps =
      place(call.MovedDims("steps", 4).value_or(Shape(axes.size(), 1)), Shape(rank, 1));
  for (int axis = 0; axis < rank; ++axis) {
    if (starts[axis] == 0 && ends[axis] == x->dim(axis) && steps[axis] == 1) continue;
    x = SliceAxis(x, axis, starts[axis], ends[axis], steps[axis]);
  }
  return x;
}

Results Split(Call& call) {
  Value* x = call.Input(0);
  const int axis = call.Axis("axis", 0, x->rank());
  const int64_t parts = call.Int("num_outputs", call.output_count());
  ir::CheckLimit("the split", parts, "parts", ir::kMaxListedSizes);
  Shape sizes = call.MovedDims("split", 1).value_or(Shape());
  if (sizes.empty() && parts > 0) {
    sizes.assign(parts, ir::CeilDiv(x->dim(axis), parts));
    sizes.back() = x->dim(axis) - (parts - 1) * sizes.front();
  }
  const std::string message = "the parts' sizes must add up to the axis";
  Values results;
  Dim start = 0;
  for (const Dim& size : sizes) {
    call.graph().RequireLessEqual(0, size, message);
    results.push_back(ops::Slice(x, axis, start, size));
    start = start + size;
  }
  call.graph().RequireEqual(start, x->dim(axis), message);
  return results;
}

Results Concat(Call& call) {
  return ops::Concat(call.Inputs(), call.Axis("axis", 1, call.Input(0)->rank()));
}

Results Pad(Call& call) {
  Value* x = call.Input(0);
  const Shape pads = call.MovedDims("pads", 1).value_or(Shape());
  const Shape axes = call.MovedDims("axes", 3).value_or(FirstAxes(x->rank()));
  const int half = static_cast<int>(pads.size() / 2);
  const Shape before = PlaceOnAxes(call.graph(), axes, ops::Part(pads, 0, half), Shape(x->rank()));
  const Shape after = PlaceOnAxes(call.graph(), axes, ops::Part(pads, half), Shape(x->rank()));
  Value* fill = call.OptionalInput(2);
  if (!fill || ir::ElementCount(fill->shape()) == 0)
    fill = ops::ScalarLike(x, call.Float("value", 0));
  const int mode = call.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == 0) return ops::Pad(x, before, after, fill);
  return ops::Extend(x, before, after, static_cast<ops::Border>(mode - 1));
}

Results CenterCropPad(Call& call) {
  Value* x = call.Input(0);
  const Shape axes = call.MovedDims("axes", 2).value_or(FirstAxes(x->rank()));
  const Shape shape = PlaceOnAxes(call.graph(), axes, call.Sizes(1, "shape"), x->shape());
  Shape before;
  Shape after;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim growth = shape[axis] - x->dim(axis);
    before.push_back(ir::Max(growth, 0) / 2 - ir::Max(-growth, 0) / 2);
    after.push_back(growth - before.back());
  }
  return ops::Pad(x, before, after, ops::ScalarLike(x, 0));
}

Results Trilu(Call& call) {
  Value* x = call.Input(0);
  if (x->rank() < 2) RequireRank(x, 2, "input");
  Value* k =
      call.OptionalInput(1) ? ops::Reshape(call.Input(1), {}) : ops::FromDim(call.graph(), 0);
  const bool upper = call.Flag("upper", true);
  return call.graph().Define("triangle", {x, k}, x->type, [&](const auto& in, const Position& at) {
    const ir::Expr diagonal = ir::Index(at.back() - at[at.size() - 2]);
    const ir::Expr kept =
        upper ? ir::LessEqual(in[1]({}), diagonal) : ir::LessEqual(diagonal, in[1]({}));
    return ir::Select(kept, in[0](at), ir::Literal(0, ir::ComputeType(x->dtype())));
  });
}

Results Gather(Call& call) {
  Value* x = call.Input(0);
  return ops::Gather(x, call.Input(1), call.Axis("axis", 0, x->rank()));
}

Results GatherElements(Call& call) {
  Value* x = call.Input(0);
  return ops::GatherElements(x, call.Input(1), call.Axis("axis", 0, x->rank()));
}

Results GatherNd(Call& call) {
  return ops::GatherNd(call.Input(0), call.Input(1), static_cast<int>(call.Int("batch_dims", 0)));
}

Results ReverseSequence(Call& call) {
  Value* x = call.Input(0);
  Value* lengths = call.Input(1);
  RequireRank(lengths, 1, "sequence_lens");
  const int batch = call.Axis("batch_axis", 1, x->rank());
  const int time = call.Axis("time_axis", 0, x->rank());
  call.graph().RequireEqual(lengths->dim(0), x->dim(batch), "each sequence needs a length");
  const auto element = [&](const auto& in, const Position& at) {
    const ir::Expr length = ir::Cast(in[1]({at[batch]}), DType::kI64);
    const ir::Expr step = ir::Index(at[time]);
    const ir::Expr source = ir::Select(ir::Less(step, length), length - step - ir::Index(1), step);
    return ops::AtIndex(call.graph(), source, x->dim(time),
                        [&](const Dim& index) { return in[0](ops::With(at, time, index)); });
  };
  return call.graph().Define("reverse_sequence", {x, lengths}, x->type, element);
}

}  // namespace

Rows SliceRows() {
  return {
      {"CenterCropPad", CenterCropPad},
      {"Concat", Concat},
      {"Gather", Gather},
      {"GatherElements", GatherElements},
      {"GatherND", GatherNd},
      {"Pad", Pad},
      {"ReverseSequence", ReverseSequence},
      {"Slice", Slice},
      {"Split", Split},
      {"Trilu", Trilu},
  };
}

}  // namespace hvm::onnx
