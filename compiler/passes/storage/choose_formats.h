// Says which matmuls hold their weights quantised: those of floats whose right operand is a
// constant matrix, unless it is too small to fill a block. A head, which is a matmul that leads to
// no other, takes int8 whatever the rest take, because nothing averages its errors out. A weight
// that came quantised keeps its own codes, unless it is asked to take narrower ones.
#pragma once

#include <optional>

#include "compiler/ir/graph.h"
#include "compiler/weights/format.h"

namespace hvm::passes {

// Returns whether any matmul now has a quantised weight. Each that does gets the attribute
// "format", which is only for people: schedules ask the constant. Functions that share a weight
// share its quantisation.
bool ChooseFormats(ir::Module& module, const std::optional<weights::Format>& wanted);

// What to tell a user who asked for a format, if none has one.
inline constexpr char kNothingQuantized[] =
    "nothing was quantised: no matmul has a constant matrix of 64 x 16 or more on its right";

}  // namespace hvm::passes
