// Operators that only choose where to read: the body of each is a bare load. One that changes
// nothing returns its operand.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ops/axes.h"

namespace hvm::ops {

// Any view, from the position in x of each element of the result.
ir::Value* View(std::string op, ir::Value* x, const ir::Shape& shape,
                const std::function<ir::Position(const ir::Position& at)>& source,
                ir::Attributes attributes = {});

// "reshape", all of these. Guards that the element counts agree. A reshape of a reshape is one
// node.
ir::Value* Reshape(ir::Value* x, const ir::Shape& shape);
ir::Value* Squeeze(ir::Value* x, const std::vector<int64_t>& axes);
ir::Value* Unsqueeze(ir::Value* x, const std::vector<int64_t>& axes);  // Axes of the result.
ir::Value* Flatten(ir::Value* x, int axis);  // To a matrix whose rows hold the axes from `axis` on.
ir::Value* MergeFrom(ir::Value* x, int axis);  // The axes from `axis` on become one.
// To [C, 1...], so that it broadcasts along the channels of x [N, C, ...].
ir::Value* PerChannel(ir::Value* vector, const ir::Value* x);

// "transpose", all three: axis i of the result is axis perm[i] of x. A transpose of a transpose is
// one node. Attribute: "perm" (vector<int64_t>).
ir::Value* Transpose(ir::Value* x, const std::vector<int64_t>& perm);
ir::Value* SwapAxes(ir::Value* x, int a, int b);
ir::Value* MoveAxis(ir::Value* x, int from, int to);

// "slice": `count` elements along one axis, from `start`, `step` apart. The caller ensures that
// they exist. Attributes: "axis" (int64_t), and "start" and "step" (each a Shape of one Dim).
ir::Value* Slice(ir::Value* x, int axis, const ir::Dim& start, const ir::Dim& count,
                 const ir::Dim& step = 1);

// The same, backwards along all of one axis.
ir::Value* Flip(ir::Value* x, int axis);

// "expand": x broadcast to exactly `shape`.
ir::Value* Expand(ir::Value* x, const ir::Shape& shape);
// "tile": x repeated along each axis.
ir::Value* Tile(ir::Value* x, const ir::Shape& repeats);

}  // namespace hvm::ops
