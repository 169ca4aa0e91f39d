// Weights that come quantised as most files have them: a tensor of codes, and a scale and perhaps a
// zero point for each block of those. A block may be the whole tensor, a channel, a run or a tile.
#pragma once

#include <array>
#include <cstdint>

#include "compiler/ir/constant.h"
#include "compiler/weights/format.h"

namespace hvm::weights {

// A tensor of any type of one byte, with a code in the low bits of each.
struct Codes {
  Code code;
  ir::ConstantPtr bytes;
};

// What they stand for, as f16, which holds any code exactly.
ir::ConstantPtr ValuesOf(const Codes& codes);

// What an E8M0 scale stands for, as the bits of a bf16: 2 to the power of it less 127, or NaN.
constexpr uint16_t PowerOfTwoAsBF16(uint8_t scale) {
  return static_cast<uint16_t>(scale << 7 | (scale == 0 || scale == 255 ? 0x40 : 0));
}

// weight[i, j] = (code[i, j] - zero_points[b]) * scales[b] * factor,
// where b = [i / block[0], j / block[1]]
struct BlockedMatrix {
  Codes codes;
  std::array<int64_t, 2> block;
  ir::ConstantPtr scales;       // Floats of at most 32 bits.
  ir::ConstantPtr zero_points;  // Values that a code may have. May be null.
  float factor = 1;
};

// The matrix as floats. It knows its channels along each axis on which its blocks suit the kernels:
// they span that axis, or are a multiple of kSmallestGrid long.
ir::ConstantPtr Dequantized(DType dtype, BlockedMatrix matrix);

}  // namespace hvm::weights
