// The quantisers. A channel is one column of a [k, n] weight: all that is summed into one result.
// Each has an f32 scale, by which kernels multiply its sum, and is cut into groups along k.
//
//   int8   weight = scale * code, for a signed code from -127 to 127
//   fp8    weight = scale * code, for a code in E4M3 with no infinities, up to 448
//   int4   weight = scale * (step * code + offset), for a code from 0 to 15
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/weights/encoding.h"

namespace hvm::ir {

inline constexpr int kGroupSize = 64;

struct QuantizedGroup {
  std::array<uint8_t, kGroupSize> codes = {};  // Those beyond the channel's end stand for anything.
  // For int4. Both are exact in bf16 and in f16, so every target has the same weights.
  float step = 0;
  float offset = 0;
};

struct QuantizedChannel {
  float scale = 0;
  std::vector<QuantizedGroup> groups;
};

// Throws GraphError for a weight that is not finite.
QuantizedChannel Quantize(std::span<const float> weights, Encoding encoding);

}  // namespace hvm::ir
