// Says which matmuls hold their weights quantised: those of floats whose right operand is a
// constant matrix, unless it is too small to fill a block. A head, which is a matmul that leads to
// no other, takes int8 whatever the rest take, because nothing averages its errors out.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/weights/encoding.h"

namespace hvm::passes {

void ChooseEncodings(ir::Graph& graph, ir::Encoding encoding);

// Whether any matmul, in a region or not, has an encoding.
bool HasEncodings(const ir::Module& module);
// What to tell a user who asked for an encoding, if it has none.
inline constexpr char kNothingQuantized[] =
    "nothing was quantised: no matmul has a constant matrix of 64 x 16 or more on its right";

}  // namespace hvm::passes
