// Operators that write at indices that come from data, which are treated as in gather.h.
//
// Each is defined from the side of the result: every place that could be written searches the
// indices that could name it. That needs no atomics and is deterministic, but the work is the
// product of those two counts.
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

}  // namespace hvm::ops
