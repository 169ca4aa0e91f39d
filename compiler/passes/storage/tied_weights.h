// A language model's head often multiplies by the transpose of its table of embeddings. The matmul
// needs that weight packed, and a gather can read any layout, so the packed one serves for both.
#pragma once

#include <functional>
#include <optional>

#include "compiler/ir/graph.h"

namespace hvm::passes {

// Gives each such matmul, and its gathers, the same attribute "tie". Only a weight that is a
// pending transposition of the table is known to be tied, so this precedes whatever wraps weights.
void MarkTiedWeights(ir::Graph& graph);

// A weight as a matmul's kernel reads it.
struct PackedWeight {
  ir::ConstantPtr constant;
  std::function<ir::Position(const ir::Dim& k, const ir::Dim& n)> locate;
};
// Gives nothing if the matmul holds its weight in a form that no gather can read.
using FindPacking = std::function<std::optional<PackedWeight>(const ir::Node& matmul)>;

// Has each marked gather read its matmul's weight, if that is stored in the table's type.
void GatherFromPackedWeights(ir::Graph& graph, const FindPacking& find);

}  // namespace hvm::passes
