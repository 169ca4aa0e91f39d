// The bytecode's integer operations.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "schema/bytecode.h"

namespace hvm::schema {

// `opcode` is one of kAdd to kLessEqual. Empty if the result does not fit.
inline std::optional<int64_t> Compute(Opcode opcode, int64_t a, int64_t b) {
  using enum Opcode;
  const auto rounds_up = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  int64_t result = 0;
  switch (opcode) {
    case kAdd:
      return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case kSub:
      return __builtin_sub_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case kMul:
      return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case kFloorDiv:
      if (b == 0 || b == -1) return Compute(kMul, a, b);
      return a / b - (rounds_up() ? 1 : 0);
    case kFloorMod:
      if (b == 0 || b == -1) return 0;
      return a % b + (rounds_up() ? b : 0);
    case kMin:
      return std::min(a, b);
    case kMax:
      return std::max(a, b);
    case kEqual:
      return a == b ? 1 : 0;
    case kLess:
      return a < b ? 1 : 0;
    default:
      return a <= b ? 1 : 0;
  }
}

}  // namespace hvm::schema
