#include "compiler/ops/assemble.h"

#include <algorithm>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Position;
using ir::Shape;
using ir::Value;

// A binary search for the part that holds `at`. Part i starts at starts[i].
Expr ReadParts(std::span<const ir::Operand> parts, const Shape& starts, int axis,
               const Position& at) {
  if (parts.size() == 1) return parts[0](With(at, axis, at[axis] - starts[parts[0].index]));
  const size_t half = parts.size() / 2;
  return ir::If(ir::Less(ir::Index(at[axis]), ir::Index(starts[parts[half].index])),
                ReadParts(parts.first(half), starts, axis, at),
                ReadParts(parts.subspan(half), starts, axis, at));
}

// A kernel tests every part for every element, so many parts are joined in a tree of kernels.
constexpr size_t kMaxPartsAtOnce = 16;

std::vector<Value*> JoinNeighbours(std::span<Value* const> parts, int axis) {
  std::vector<Value*> runs;
  while (!parts.empty()) {
    const auto some = parts.first(std::min(parts.size(), kMaxPartsAtOnce));
    Value* run = Concat({some.begin(), some.end()}, axis);
    runs.push_back(run->constant || run->elements ? run : Copy(run));
    parts = parts.subspan(some.size());
  }
  return runs;
}

Shape PaddedShape(const Value* x, const Shape& before, const Shape& after) {
  const std::string message =
      absl::StrCat("the pads ", ir::ToString(before), " and ", ir::ToString(after), " must fit ",
                   ir::ToString(x->type));
  if (before.size() != x->rank() || after.size() != x->rank()) throw ir::GraphError(message);
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    shape.push_back(before[axis] + x->dim(axis) + after[axis]);
    x->graph->RequireLessEqual(0, shape.back(), message);
  }
  return shape;
}

bool AllZero(const Shape& pads) { return pads == Shape(pads.size(), 0); }

Dim Inside(const Dim& index, const Dim& size, Border border) {
  if (border == Border::kEdge) return ir::Max(ir::Min(index, size - 1), 0);
  if (border == Border::kWrap) return index % size;
  const Dim period = 2 * (size - 1);
  return ir::Min(index % period, period - index % period);
}

}  // namespace

Value* Concat(const std::vector<Value*>& parts, int axis) {
  Value* first = parts.front();
  axis = ResolveAxis(axis, first->rank());
  std::vector<Value*> filled;
  Shape starts;
  Shape shape = With(first->shape(), axis, 0);
  for (Value* part : parts) {
    const std::string message =
        absl::StrCat(ir::ToString(first->type), " and ", ir::ToString(part->type),
                     " must be alike but for axis ", axis, " to be joined");
    if (part->dtype() != first->dtype() || part->rank() != first->rank()) {
      throw ir::GraphError(message);
    }
    if (part->dim(axis) == 0) continue;
    for (int other = 0; other < first->rank(); ++other) {
      if (other == axis) continue;
      if (!filled.empty()) first->graph->RequireEqual(shape[other], part->dim(other), message);
      if (filled.empty() || part->dim(other).constant()) shape[other] = part->dim(other);
    }
    filled.push_back(part);
    starts.push_back(shape[axis]);
    shape[axis] = shape[axis] + part->dim(axis);
  }
  if (filled.size() <= 1) return filled.empty() ? first : filled.front();
  if (filled.size() > kMaxPartsAtOnce) return Concat(JoinNeighbours(filled, axis), axis);
  return first->graph->Define(
      "concat", filled, {first->dtype(), shape},
      [&](const auto& in, const Position& at) { return ReadParts(in, starts, axis, at); },
      {{"axis", int64_t{axis}}});
}

Value* Pad(Value* x, const Shape& before, const Shape& after, Value* fill) {
  const Shape shape = PaddedShape(x, before, after);
  if (AllZero(before) && AllZero(after)) return x;
  const auto element = [&](const auto& in, Position at) {
    Expr inside = ir::Bool(true);
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      at[axis] = at[axis] - before[axis];
      inside = inside & ir::InRange(at[axis], x->dim(axis));
    }
    return ir::If(inside, in[0](at),
                  ir::Cast(in[1](Position(fill->rank(), 0)), ir::ComputeType(x->dtype())));
  };
  return x->graph->Define("pad", {x, fill}, {x->dtype(), shape}, element,
                          {{"before", before}, {"after", after}});
}

Value* Extend(Value* x, const Shape& before, const Shape& after, Border border) {
  const Shape shape = PaddedShape(x, before, after);
  if (AllZero(before) && AllZero(after)) return x;
  // Cropping comes first: the border repeats only what is left.
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Dim start = ir::Max(-before[axis], 0);
    const Dim left = x->dim(axis) - start - ir::Max(-after[axis], 0);
    x->graph->RequireLessEqual(ir::Min(shape[axis], 1), left,
                               absl::StrCat("axis ", axis, " needs an element to pad with"));
    x = Slice(x, axis, start, left);
  }
  return View("extend", x, shape, [&](Position at) {
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      at[axis] = Inside(at[axis] - ir::Max(before[axis], 0), x->dim(axis), border);
    }
    return at;
  });
}

}  // namespace hvm::ops
