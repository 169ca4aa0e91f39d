// The number of multiprocessors of the GPU that runs a program, as a size.
#pragma once

#include <cstdint>

#include "compiler/ir/dim.h"

namespace hvm::codegen {

inline constexpr const char* kMultiprocessorsSymbol = "#multiprocessors";

// A launch's grid and its fields may use it. The bytecode asks the device for its value.
inline ir::Dim Multiprocessors(int64_t typical) {
  return ir::Dim::Symbol(kMultiprocessorsSymbol, {1, 1 << 16}, typical);
}

}  // namespace hvm::codegen
