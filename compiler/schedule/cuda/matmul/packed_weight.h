// How the matmul templates want a plain weight laid out.
#pragma once

#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cuda {

// [batch..., k, n] as [batch..., step, n, 128 bytes of k], so that a stage of any tile is one run.
Packed PackSteps(const ir::Value& weight, DType element, bool tf32);

}  // namespace hvm::schedule::cuda
