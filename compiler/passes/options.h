// What the rewrites know of the target and of the user's wishes.
#pragma once

#include <optional>

#include "schema/dtype.h"

namespace hvm::passes {

struct Options {
  std::optional<DType> dtype;  // What to store floats in: f32, f16 or bf16. By default, their own.
  bool gpu = false;
};

}  // namespace hvm::passes
