// Exporters compute sizes in whatever type is at hand: floor(float(height) * 0.5), cast to int32.
// This recovers them as Dims, where that loses nothing.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::onnx {

// The values of integer or bool expressions that load nothing. Adds guards that no step along the
// way overflows or rounds.
std::optional<ir::Shape> ExactDims(ir::Graph& graph, const std::vector<ir::Expr>& elements);

}  // namespace hvm::onnx
