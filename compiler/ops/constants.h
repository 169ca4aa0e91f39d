// Tensors that are made from a few numbers.
#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// A constant of shape [].
ir::Value* Scalar(ir::Graph& graph, double value, DType dtype);
// The same, in the graph and of the type of `like`.
ir::Value* ScalarLike(const ir::Value* like, double value);
// The number in a constant of one element, whatever its rank.
std::optional<double> AsScalar(const ir::Value* value);

// An i64 tensor of shape [], or [dims.size()].
ir::Value* FromDim(ir::Graph& graph, const ir::Dim& dim);
ir::Value* FromDims(ir::Graph& graph, const ir::Shape& dims);

// "iota": the i64 numbers start, start + step, ... It has no operands.
ir::Value* Iota(ir::Graph& graph, const ir::Dim& count, const ir::Dim& start = 0,
                const ir::Dim& step = 1);
// "range": start, start + step, ... for `count` elements. Both operands have one element.
ir::Value* Range(ir::Value* start, ir::Value* step, const ir::Dim& count);

}  // namespace hvm::ops
