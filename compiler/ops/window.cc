#include "compiler/ops/window.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/axes.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;
using Integers = std::vector<int64_t>;

ir::Attributes AttributesOf(const Window& window) {
  return {{"kernel", window.kernel},         {"strides", window.strides},
          {"dilations", window.dilations},   {"pads_before", window.pads_before},
          {"pads_after", window.pads_after}, {"ceil_mode", int64_t{window.ceil_mode}}};
}

Shape KernelShape(const Window& window) { return {window.kernel.begin(), window.kernel.end()}; }

void CheckWindow(const Value* x, const Window& window) {
  const int axes = x->rank() - 2;
  const auto valid = [&](const Integers& values) {
    return values.size() == axes && std::ranges::all_of(values, [](int64_t v) { return v > 0; });
  };
  if (valid(window.kernel) && valid(window.strides) && valid(window.dilations) &&
      window.pads_before.size() == axes && window.pads_after.size() == axes) {
    return;
  }
  throw ir::GraphError(absl::StrCat("each spatial axis of ", ir::ToString(x->type),
                                    " needs a positive kernel size, stride and dilation, and two ",
                                    "pads"));
}

// One element under the window.
struct Tap {
  Position position;  // In x.
  Expr inside;
};

// The tap at `offset` in the window that gives the result's element `at`.
Tap TapAt(const Value* x, const Window& window, const Position& at, const Position& offset) {
  Tap tap = {at, ir::Bool(true)};
  for (int axis = 0; axis < x->rank() - 2; ++axis) {
    Dim& index = tap.position[axis + 2];
    index = index * window.strides[axis] + offset[axis] * window.dilations[axis] -
            window.pads_before[axis];
    if (window.ceil_mode || window.pads_before[axis] != 0 || window.pads_after[axis] != 0) {
      tap.inside = tap.inside & ir::InRange(index, x->dim(axis + 2));
    }
  }
  return tap;
}

Expr Pooled(Fn combine, const Value* x, const ir::Operand& in, const Window& window,
            const Position& at) {
  const Shape kernel = KernelShape(window);
  return ir::Reduce(combine, ir::ElementCount(kernel), [&](const Dim& index) {
    const Tap tap = TapAt(x, window, at, ir::Unflatten(index, kernel));
    return ir::If(tap.inside, in(tap.position), ir::Identity(combine, ir::ComputeType(in.dtype)));
  });
}

Value* Pool(const char* op, Fn combine, Value* x, const Window& window) {
  return x->graph->Define(
      op, {x}, {x->dtype(), SlidShape(x, x->dim(1), window)},
      [&](const auto& in, const Position& at) { return Pooled(combine, x, in[0], window, at); },
      AttributesOf(window));
}

// How many taps of the window at `at` fall in x, or in x and its padding.
Expr TapCount(const Value* x, const Window& window, const Position& at, bool count_padding) {
  Expr count = ir::Index(1);
  for (int axis = 0; axis < x->rank() - 2; ++axis) {
    const Dim start = at[axis + 2] * window.strides[axis] - window.pads_before[axis];
    const Dim end = x->dim(axis + 2) + (count_padding ? window.pads_after[axis] : 0);
    const Dim skipped = count_padding ? 0 : ir::Max(ir::CeilDiv(-start, window.dilations[axis]), 0);
    const Dim reached =
        ir::Min(ir::CeilDiv(end - start, window.dilations[axis]), window.kernel[axis]);
    count = count * ir::Index(reached - skipped);
  }
  return count;
}

void RequireFilters(const Value* x, const Value* w, const Window& window, int64_t groups,
                    bool transposed) {
  const std::string message = absl::StrCat("the weights ", ir::ToString(w->type), " must suit ",
                                           ir::ToString(x->type), " in ", groups, " groups");
  const bool typed = transposed ? w->dtype() == x->dtype() : SumType(x, w).has_value();
  if (groups < 1 || !typed || Part(w->shape(), 2) != KernelShape(window)) {
    throw ir::GraphError(message);
  }
  x->graph->RequireEqual(x->dim(1), transposed ? w->dim(0) : w->dim(1) * groups, message);
  x->graph->RequireEqual(w->dim(0) % groups, 0, message);
}

Expr TapValue(const ir::Operand& x, const Tap& tap) {
  return ir::If(tap.inside, x(tap.position), ir::Literal(0, ir::ComputeType(x.dtype)));
}

}  // namespace

int64_t Window::span(int axis) const {
  int64_t gaps = 0;
  if (__builtin_mul_overflow(kernel[axis] - 1, dilations[axis], &gaps) || gaps == ir::kUnbounded) {
    throw ir::GraphError(absl::StrCat("a window of ", kernel[axis], " taps that are ",
                                      dilations[axis], " apart is too long"));
  }
  return gaps + 1;
}

Window WindowOf(const ir::Node& node) {
  return {node.attribute<Integers>("kernel"),    node.attribute<Integers>("strides"),
          node.attribute<Integers>("dilations"), node.attribute<Shape>("pads_before"),
          node.attribute<Shape>("pads_after"),   node.attribute<int64_t>("ceil_mode") != 0};
}

Expr Inside(const Position& position, const Shape& shape) {
  Expr inside = ir::Bool(true);
  for (size_t i = 0; i < shape.size(); ++i) inside = inside & ir::InRange(position[i], shape[i]);
  return inside;
}

Shape SlidShape(const Value* x, const Dim& channels, const Window& window) {
  CheckWindow(x, window);
  Shape shape = {x->dim(0), channels};
  for (int axis = 0; axis < x->rank() - 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim end = window.pads_before[axis] + x->dim(axis + 2);
    const Dim room = end + window.pads_after[axis] - window.span(axis);
    shape.push_back(1 + (window.ceil_mode ? ir::Min(ir::CeilDiv(room, stride), (end - 1) / stride)
                                          : room / stride));
    x->graph->RequireLessEqual(1, shape.back(),
                               absl::StrCat("the input ", ir::ToString(x->shape()),
                                            " must hold a window of ", window.span(axis)));
  }
  return shape;
}

Padded PadForWindow(Value* x, const Window& window, Value* fill) {
  CheckWindow(x, window);
  Padded padded = {Pad(x, Join({0, 0}, window.pads_before), Join({0, 0}, window.pads_after), fill),
                   window};
  padded.window.pads_before = padded.window.pads_after = Shape(window.kernel.size(), 0);
  return padded;
}

Value* Conv(Value* x, Value* w, const Window& window, int64_t groups) {
  RequireFilters(x, w, window, groups, /*transposed=*/false);
  const Shape filter = Part(w->shape(), 1);
  const DType dtype = SumType(x, w).value_or(x->dtype());
  const DType sum = ir::ComputeType(dtype);
  const auto element = [&](const auto& in, const Position& at) {
    const Dim first_channel = groups == 1 ? 0 : at[1] / (w->dim(0) / groups) * filter[0];
    return ir::Reduce(Fn::kAdd, ir::ElementCount(filter), [&](const Dim& index) {
      const Position in_filter = ir::Unflatten(index, filter);
      const Tap tap =
          TapAt(x, window, With(at, 1, first_channel + in_filter[0]), Part(in_filter, 1));
      return ir::Cast(TapValue(in[0], tap), sum) * ir::Cast(in[1](Join({at[1]}, in_filter)), sum);
    });
  };
  ir::Attributes attributes = AttributesOf(window);
  attributes["groups"] = groups;
  return x->graph->Define("conv", {x, w}, {dtype, SlidShape(x, w->dim(0), window)}, element,
                          attributes);
}

Shape TapsPerPhase(const Window& window) {
  Shape taps = KernelShape(window);
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    if (window.dilations[axis] == 1) taps[axis] = ir::CeilDiv(taps[axis], window.strides[axis]);
  }
  return taps;
}

TransposedTap TransposedTapAt(const Window& window, const Position& place, const Position& index) {
  TransposedTap tap = {index, place, ir::Bool(true)};
  for (size_t axis = 0; axis < place.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim uncut = place[axis] + window.pads_before[axis];
    if (window.dilations[axis] == 1) {
      tap.in_kernel[axis] = uncut % stride + index[axis] * stride;
      tap.in_x[axis] = uncut / stride - index[axis];
      tap.exists = tap.exists & ir::InRange(tap.in_kernel[axis], window.kernel[axis]);
    } else {
      const Dim start = uncut - index[axis] * window.dilations[axis];
      tap.in_x[axis] = start / stride;
      tap.exists = tap.exists & ir::Equal(ir::Index(start % stride), ir::Index(0));
    }
  }
  return tap;
}

Value* ConvTranspose(Value* x, Value* w, const Window& window, int64_t groups) {
  CheckWindow(x, window);
  RequireFilters(x, w, window, groups, /*transposed=*/true);
  Shape shape = {x->dim(0), w->dim(1) * groups};
  for (int axis = 0; axis < x->rank() - 2; ++axis) {
    shape.push_back((x->dim(axis + 2) - 1) * window.strides[axis] + window.span(axis) -
                    window.pads_before[axis] - window.pads_after[axis]);
    x->graph->RequireLessEqual(0, shape.back(), "the pads must not exceed the result");
  }
  const Shape filter = Join({w->dim(0) / groups}, TapsPerPhase(window));
  const auto element = [&](const auto& in, const Position& at) {
    return ir::Reduce(Fn::kAdd, ir::ElementCount(filter), [&](const Dim& index) {
      const Position in_filter = ir::Unflatten(index, filter);
      const Dim channel = at[1] / w->dim(1) * filter[0] + in_filter[0];
      const TransposedTap tap = TransposedTapAt(window, Part(at, 2), Part(in_filter, 1));
      const Expr weight = in[1](Join({channel, at[1] % w->dim(1)}, tap.in_kernel));
      const Tap source = {Join({at[0], channel}, tap.in_x), Inside(tap.in_x, Part(x->shape(), 2))};
      return ir::If(tap.exists, TapValue(in[0], source) * weight, ir::Literal(0, weight->dtype));
    });
  };
  ir::Attributes attributes = AttributesOf(window);
  attributes["groups"] = groups;
  return x->graph->Define("conv_transpose", {x, w}, {x->dtype(), shape}, element, attributes);
}

Value* MaxPool(Value* x, const Window& window) { return Pool("max_pool", Fn::kMax, x, window); }
Value* SumPool(Value* x, const Window& window) { return Pool("sum_pool", Fn::kAdd, x, window); }

Value* AveragePool(Value* x, const Window& window, bool count_padding) {
  const auto element = [&](const auto& in, const Position& at) {
    const Expr sum = Pooled(Fn::kAdd, x, in[0], window, at);
    return sum / ir::Cast(TapCount(x, window, at, count_padding), sum->dtype);
  };
  return x->graph->Define("average_pool", {x}, {x->dtype(), SlidShape(x, x->dim(1), window)},
                          element, AttributesOf(window));
}

Value* MaxPoolIndices(Value* x, const Window& window, bool column_major) {
  const Shape kernel = KernelShape(window);
  const auto flatten = [&](Position position) {
    Shape shape = x->shape();
    if (column_major) {
      std::reverse(position.begin() + 2, position.end());
      std::reverse(shape.begin() + 2, shape.end());
    }
    return ir::Index(ir::Flatten(position, shape));
  };
  const auto element = [&](const auto& in, const Position& at) {
    const Expr greatest = Pooled(Fn::kMax, x, in[0], window, at);
    const Dim taps = ir::ElementCount(kernel);
    const Expr first = ir::Reduce(Fn::kMin, taps, [&](const Dim& index) {
      const Tap tap = TapAt(x, window, at, ir::Unflatten(index, kernel));
      const Expr found =
          ir::If(tap.inside, !ir::Less(in[0](tap.position), greatest), ir::Bool(false));
      return ir::Select(found, ir::Index(index), ir::Index(taps));
    });
    return ir::Bind(first, taps, "", [&](const Dim& index) {
      return flatten(TapAt(x, window, at, ir::Unflatten(index, kernel)).position);
    });
  };
  return x->graph->Define("max_pool_indices", {x}, {DType::kI64, SlidShape(x, x->dim(1), window)},
                          element, AttributesOf(window));
}

}  // namespace hvm::ops
