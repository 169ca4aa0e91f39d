// Chooses the type that each float is stored in. Types and definitions do not change, so a fused
// group still computes in f32, and boundary values and f64 stay as they are declared.
//
// For a two-byte `dtype`, these are narrowed: whatever a matmul, a convolution or an attention
// multiplies, embedding tables, and the activations that come from them. These are not: masks,
// sums, powers and exponentials, what feeds only a softmax, an exponential or a sum, and other
// constants, such as biases.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::passes {

// Reading a weight that has been narrowed to f16, and does not fit it, throws ir::GraphError.
void ChoosePrecisions(ir::Graph& graph, DType dtype);

}  // namespace hvm::passes
