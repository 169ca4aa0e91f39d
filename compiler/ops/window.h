// Convolution and pooling: a window that slides over the spatial axes of x [N, C, spatial...].
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// Each vector has an entry for each spatial axis. A node has these as its attributes, under the
// same names, with `ceil_mode` as an int64_t.
struct Window {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  ir::Shape pads_before;
  ir::Shape pads_after;
  bool ceil_mode = false;  // Keeps a last window that overhangs the padding, if it starts in x.

  // The distance from the first tap to the last, inclusive.
  int64_t span(int axis) const;
};
Window WindowOf(const ir::Node& node);
// Whether `position` lies within `shape`.
ir::Expr Inside(const ir::Position& position, const ir::Shape& shape);
// [N, channels, the window's places in x...].
ir::Shape SlidShape(const ir::Value* x, const ir::Dim& channels, const Window& window);

// x with the window's padding written out as `fill`, and the window that then does the same.
struct Padded {
  ir::Value* x;
  Window window;
};
Padded PadForWindow(ir::Value* x, const Window& window, ir::Value* fill);

// "conv": x with w [M, C / groups, kernel...] gives [N, M, spatial...]. A bias is a separate "add"
// of shape [M, 1...]. The result has their SumType. Attributes: the window's, and "groups".
ir::Value* Conv(ir::Value* x, ir::Value* w, const Window& window, int64_t groups);

// "conv_transpose": the gradient of Conv with respect to x, with w [C, M / groups, kernel...]. The
// pads are cut from the full result; a negative one extends it with zeros. Attributes: as Conv's.
ir::Value* ConvTranspose(ir::Value* x, ir::Value* w, const Window& window, int64_t groups);

// With a stride of s, only every s-th tap of a transposed convolution meets a given element of its
// result. This is how many may, along each spatial axis.
ir::Shape TapsPerPhase(const Window& window);
struct TransposedTap {
  ir::Position in_kernel;
  ir::Position in_x;  // Along the spatial axes. It may lie beyond an edge.
  ir::Expr exists;    // Whether the kernel has such a tap.
};
// The tap numbered `index`, within TapsPerPhase, of the result's element at the spatial `place`.
TransposedTap TransposedTapAt(const Window& window, const ir::Position& place,
                              const ir::Position& index);

// "max_pool" and "sum_pool". Padding takes no part in either.
ir::Value* MaxPool(ir::Value* x, const Window& window);
ir::Value* SumPool(ir::Value* x, const Window& window);
// "average_pool". The divisor counts the window's padded elements only if `count_padding`.
ir::Value* AveragePool(ir::Value* x, const Window& window, bool count_padding);
// The i64 index, in the flattened x, of each element of MaxPool(x, window).
ir::Value* MaxPoolIndices(ir::Value* x, const Window& window, bool column_major);

}  // namespace hvm::ops
