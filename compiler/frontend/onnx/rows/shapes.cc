#include <algorithm>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/selectors.h"
#include "compiler/ops/broadcast.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Position;
using ir::Shape;
using ir::Value;

Results Constant(Call& call) {
  if (call.Has("value")) return call.Tensor("value");
  std::vector<Expr> elements;
  for (const char* name : {"value_int", "value_ints"}) {
    for (const int64_t value : call.WideInts(name)) elements.push_back(ir::Index(value));
  }
  for (const char* name : {"value_float", "value_floats"}) {
    for (const double value : call.Floats(name)) elements.push_back(ir::Float(value));
  }
  const bool real = call.Has("value_float") || call.Has("value_floats");
  const bool scalar = call.Has("value_float") || call.Has("value_int");
  const Shape shape = scalar ? Shape{} : Shape{std::ssize(elements)};
  return call.graph().AddConstant(
      ir::MakeConstant({real ? DType::kF32 : DType::kI64, shape}, elements));
}

Results ConstantOfShape(Call& call) {
  Value* fill =
      call.Has("value") ? call.Tensor("value") : ops::Scalar(call.graph(), 0, DType::kF32);
  return ops::Expand(ops::Reshape(fill, {}), call.Sizes(0, "shape"));
}

Results EyeLike(Call& call) {
  const Value* x = call.Input(0);
  RequireRank(x, 2, "input");
  const DType dtype = call.Type("dtype", x->dtype());
  return call.graph().Define("eye", {}, {dtype, x->shape()}, [&](const auto&, const Position& at) {
    return ir::Cast(ir::Equal(ir::Index(at[1] - at[0]), ir::Index(call.WideInt("k", 0))), dtype);
  });
}

Results Range(Call& call) {
  call.Ignore({"stash_type"});
  Value* start = call.Input(0);
  Value* limit = call.Input(1);
  Value* step = call.Input(2);
  const std::optional<double> known_step = ops::AsScalar(step);
  if (known_step == 0) throw ir::GraphError("'delta' must not be 0");
  if (IsInteger(start->dtype()) && known_step) {
    const Dim first = call.OneDim(0, "start");
    const Dim stride = call.OneDim(2, "delta");
    const int sign = *known_step < 0 ? -1 : 1;
    const Dim count = ir::CeilDiv(sign * (call.OneDim(1, "limit") - first), sign * stride);
    return ops::Cast(ops::Iota(call.graph(), ir::Max(count, 0), first, stride), start->dtype());
  }
  const auto wide = [](Value* x) { return ops::Cast(x, DType::kF64); };
  // A double cannot tell large integers apart, but can hold their difference.
  const DType exact = IsInteger(start->dtype()) ? DType::kI64 : DType::kF64;
  Value* length = ops::Sub(ops::Cast(limit, exact), ops::Cast(start, exact));
  Value* steps = ops::Div(wide(length), wide(step));
  const Dim count = DimsOf(ops::Apply(ir::Fn::kCeil, {steps}), "count").at(0);
  return ops::Range(start, step, ir::Max(count, 0));
}

Results ShapeOf(Call& call) {
  const Value* x = call.Input(0);
  const auto clamped = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x->rank() : axis, 0, x->rank()));
  };
  const int start = clamped(call.WideInt("start", 0));
  const int end = std::max(start, clamped(call.WideInt("end", x->rank())));
  return ops::FromDims(call.graph(), ops::Part(x->shape(), start, end));
}

Results Size(Call& call) {
  return ops::FromDim(call.graph(), ir::ElementCount(call.Input(0)->shape()));
}

// The shape for `entries` of which any may be 0 or -1, as only the run will tell.
Shape ResolveAtRunTime(const Value* x, const Shape& entries, bool copy_zeros) {
  Shape shape;
  Dim known = 1;
  Dim inferred = 0;
  const std::string message = "the shape may have one -1, and nothing else that is negative";
  for (int axis = 0; axis < std::ssize(entries); ++axis) {
    const Dim& entry = entries[axis];
    x->graph->RequireLessEqual(-1, entry, message);
    shape.push_back(
        ir::Max(entry, copy_zeros && axis < x->rank() ? IsZero(entry) * x->dim(axis) : 0));
    known = known * ir::Max(shape.back(), -entry);
    inferred = inferred + IsNegative(entry);
  }
  x->graph->RequireLessEqual(inferred, 1, message);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim rest = ir::ElementCount(x->shape()) / known;
    shape[axis] = ir::Max(shape[axis], IsNegative(entries[axis]) * rest);
  }
  return shape;
}

Results Reshape(Call& call) {
  Value* x = call.Input(0);
  Shape shape = call.MovedDims("shape", 1).value_or(Shape());
  const bool copy_zeros = !call.Flag("allowzero");
  if (std::ranges::any_of(shape, ComesFromData)) {
    return ops::Reshape(x, ResolveAtRunTime(x, shape, copy_zeros));
  }
  const auto inferred = std::ranges::find(shape, Dim(-1));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    if (axis == inferred - shape.begin()) continue;
    call.graph().RequireLessEqual(0, size, "the shape may have one -1, and no other negative size");
    if (!copy_zeros || axis >= x->rank() || size == x->dim(axis)) continue;
    if (size == 0) {
      size = x->dim(axis);
    } else {
      call.graph().RequireLessEqual(ir::Min(x->dim(axis), 1), size,
                                    "a computed size of 0 would copy the input's size instead");
    }
  }
  if (inferred != shape.end()) {
    *inferred = 1;
    *inferred = ir::ElementCount(x->shape()) / ir::ElementCount(shape);
  }
  return ops::Reshape(x, shape);
}

Results Flatten(Call& call) {
  Value* x = call.Input(0);
  const int64_t axis = call.Int("axis", 1);
  return ops::Flatten(x, axis == x->rank() ? x->rank() : ops::ResolveAxis(axis, x->rank()));
}

Results Squeeze(Call& call) {
  Value* x = call.Input(0);
  const Shape axes = call.MovedDims("axes", 1).value_or(Shape());
  if (axes.empty()) {
    Shape shape;
    for (const Dim& size : x->shape()) {
      if (!call.Decide(IsZero(size - 1), /*usual=*/false)) shape.push_back(size);
    }
    return ops::Reshape(x, shape);
  }
  if (const auto known = ir::StaticShape(axes)) return ops::Squeeze(x, *known);
  const Shape mask = AxisMask(call.graph(), axes, x->rank());
  for (int axis = 0; axis < x->rank(); ++axis) {
    call.graph().RequireEqual(mask[axis] * (x->dim(axis) - 1), 0,
                              "a removed axis must have size 1");
  }
  return ops::Reshape(x, RemoveAxes(x->shape(), mask, std::ssize(axes)));
}

Results Unsqueeze(Call& call) {
  Value* x = call.Input(0);
  const Shape axes = call.MovedDims("axes", 1).value_or(Shape());
  if (const auto known = ir::StaticShape(axes)) return ops::Unsqueeze(x, *known);
  const Shape mask = AxisMask(call.graph(), axes, x->rank() + std::ssize(axes));
  return ops::Reshape(x, InsertAxes(x->shape(), mask));
}

Results Transpose(Call& call) {
  Value* x = call.Input(0);
  Integers reversed;
  for (int axis = x->rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return ops::Transpose(x, call.Ints("perm", reversed));
}

Results Expand(Call& call) {
  Value* x = call.Input(0);
  return ops::Expand(x, ops::BroadcastShapes(call.graph(), x->shape(), call.Sizes(1, "shape")));
}

Results Tile(Call& call) { return ops::Tile(call.Input(0), call.Sizes(1, "repeats")); }

Results DepthToSpace(Call& call) {
  Value* x = call.Input(0);
  RequireRank(x, 4, "input");
  const int64_t block = call.Int("blocksize");
  const Dim channels = x->dim(1) / (block * block);
  const bool blocks_first = call.Choice("mode", {"DCR", "CRD"}) == 0;
  const Shape depth = blocks_first ? Shape{block, block, channels} : Shape{channels, block, block};
  Value* split =
      ops::Reshape(x, ops::Join(ops::Join({x->dim(0)}, depth), ops::Part(x->shape(), 2)));
  Value* moved =
      ops::Transpose(split, blocks_first ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3});
  return ops::Reshape(moved, {x->dim(0), channels, x->dim(2) * block, x->dim(3) * block});
}

Results SpaceToDepth(Call& call) {
  Value* x = call.Input(0);
  RequireRank(x, 4, "input");
  const int64_t block = call.Int("blocksize");
  const Dim height = x->dim(2) / block;
  const Dim width = x->dim(3) / block;
  const bool blocks_first = call.Choice("mode", {"DCR", "CRD"}) == 0;
  Value* split = ops::Reshape(x, {x->dim(0), x->dim(1), height, block, width, block});
  Value* moved =
      ops::Transpose(split, blocks_first ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4});
  return ops::Reshape(moved, {x->dim(0), x->dim(1) * block * block, height, width});
}

}  // namespace

Rows ShapeRows() {
  return {
      {"Constant", Constant, "No sparse values."},
      {"ConstantOfShape", ConstantOfShape},
      {"DepthToSpace", DepthToSpace},
      {"Expand", Expand},
      {"EyeLike", EyeLike},
      {"Flatten", Flatten},
      {"Range", Range},
      {"Reshape", Reshape,
       "Without `allowzero`, a size computed from shapes may be 0 only where the input's is."},
      {"Shape", ShapeOf},
      {"Size", Size},
      {"SpaceToDepth", SpaceToDepth},
      {"Squeeze", Squeeze},
      {"Tile", Tile},
      {"Transpose", Transpose},
      {"Unsqueeze", Unsqueeze},
  };
}

}  // namespace hvm::onnx
