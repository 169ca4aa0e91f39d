// What the rewrites know of the target and of the user's wishes.
#pragma once

#include <optional>

#include "schema/dtype.h"

namespace hvm::passes {

struct Options {
  std::optional<DType> dtype;  // What to store floats in: f32, f16 or bf16. By default, their own.
  int sm = 0;                  // 90 for sm_90a; 0 for the CPU.
};

}  // namespace hvm::passes
