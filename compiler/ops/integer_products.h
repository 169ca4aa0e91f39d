// Products of quantised tensors: bytes, signed or not, less their zero points. The sums are exact,
// in i32. Processors multiply unsigned bytes by signed ones, so each operand is shifted to that,
// and the zero points become corrections to the sums.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"
#include "compiler/ops/window.h"

namespace hvm::ops {

struct Levels {
  ir::Value* levels;
  ir::Value*
      zero_point;  // Broadcasts against the levels, and is the same in each sum. May be null.
};

// As BroadcastMatmul.
ir::Value* IntegerMatmul(const Levels& a, const Levels& b);
// As Conv. The padding of x is its zero point.
ir::Value* IntegerConv(const Levels& x, const Levels& w, const Window& window, int64_t groups);

// This many products of an unsigned byte and a signed one have a sum that f32 holds exactly, in any
// order; half as many, if each is less its zero point. Every float type holds the factors exactly.
inline constexpr int64_t kExactInFloats = 512;
// "whole_sums": such sums, as i32. They are never stored in a narrower float.
ir::Value* WholeSums(ir::Value* sums);

}  // namespace hvm::ops
