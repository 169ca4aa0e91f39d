// Choices as arithmetic on Dims that are 0 or 1. An operator written with these serves both axes
// that are constants, where the choices fold away, and axes that arrive at run time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::onnx {

ir::Dim IsZero(const ir::Dim& x);
ir::Dim IsNegative(const ir::Dim& x);
ir::Dim Choose(const ir::Dim& selector, const ir::Dim& a, const ir::Dim& b);
// For `a` and `b` that are not negative. The result is one atom, so products of such stay small.
ir::Dim ChooseSize(const ir::Dim& selector, const ir::Dim& a, const ir::Dim& b);

// Whether `dim` mentions a signed number that is read from a tensor, rather than only sizes.
bool ComesFromData(const ir::Dim& dim);

// A selector for each of `rank` axes: whether `axes` names it. Guards that they are in range and
// distinct.
ir::Shape AxisMask(ir::Graph& graph, const ir::Shape& axes, int rank);
// `defaults`, with values[i] in place of the entry for axes[i].
ir::Shape PlaceOnAxes(ir::Graph& graph, const ir::Shape& axes, const ir::Shape& values,
                      ir::Shape defaults);
// `shape` without the `count` axes that `mask` selects.
ir::Shape RemoveAxes(const ir::Shape& shape, const ir::Shape& mask, int count);
// The inverse, with ones in their place.
ir::Shape InsertAxes(const ir::Shape& shape, const ir::Shape& mask);

// 0, 1, ... count - 1.
ir::Shape FirstAxes(int64_t count);

}  // namespace hvm::onnx
