// What the templates of a mixture of experts are told on either target. See compiler/ops/experts.h.
#pragma once

#include "compiler/codegen/problem_writer.h"

namespace hvm::codegen {

// Adds the routing that a "gathered_matmul" follows: kExperts, kSlots, `experts`, `order` and
// `starts`.
void AddGathering(ProblemWriter& writer, const ir::Node& matmul);

// Adds those of a "route", and all else that compiler/kernels/common/router.hpp reads.
void AddRouter(ProblemWriter& writer, const ir::Node& route);

}  // namespace hvm::codegen
