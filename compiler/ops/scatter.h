// Operators that write at indices that come from data, which are treated as in gather.h.
//
// Each is defined from the side of the result: every place looks up the updates that land on it,
// and takes them in their order. So the result is the same on every run, also for sums of floats.
#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// With `combine`, an element is combined with all its updates. Without, the last update wins.
using Combine = std::optional<ir::Fn>;

// The inverse of GatherElements.
ir::Value* ScatterElements(ir::Value* x, ir::Value* indices, ir::Value* updates, int axis,
                           Combine combine);

// The inverse of GatherNd with no batch axes.
ir::Value* ScatterNd(ir::Value* x, ir::Value* indices, ir::Value* updates, Combine combine);

// "last_update": for each of `extent` places along `axis`, the i32 index along it of the last of
// `places` that names it, or -1. `places` are i64 below `extent`. A negative one stands for an
// index that was out of range, and gives at least the first place the number of `places`.
// Attributes: "axis" (int64_t, not negative) and "extent" (a Shape of one).
ir::Value* LastUpdates(ir::Value* places, int axis, const ir::Dim& extent);

}  // namespace hvm::ops
