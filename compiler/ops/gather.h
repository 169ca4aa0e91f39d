// Operators that read at indices that come from data. A negative index counts from the end, and
// one out of range fails the run with a message that names the source node.
#pragma once

#include <functional>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// For definitions: `body` at `index`, which is treated as these operators treat theirs.
ir::Expr AtIndex(const ir::Graph& graph, const ir::Expr& index, const ir::Dim& extent,
                 const std::function<ir::Expr(const ir::Dim&)>& body);

// "gather": the axes of `indices` take the place of `axis`. Attribute: "axis" (int64_t). One index
// that is known at compile time makes a slice and a reshape.
ir::Value* Gather(ir::Value* x, ir::Value* indices, int axis);

// "gather_elements": has the shape of `indices`, and reads x where it writes but along `axis`.
ir::Value* GatherElements(ir::Value* x, ir::Value* indices, int axis);

// "gather_nd": each row of `indices` addresses the axes of x that follow the shared `batch_axes`.
ir::Value* GatherNd(ir::Value* x, ir::Value* indices, int batch_axes);

}  // namespace hvm::ops
