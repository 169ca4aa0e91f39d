// A quantised weight as kernels take it. Its channels are cut into panels, and a block holds one
// group of each of a panel's channels, arranged as the target likes:
//
//   u8 blocks[panels][groups][width * GroupBytes(encoding)];
//   f32 scales[panels * width];
//
// The channels that fill up the last panel are zero.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "compiler/ir/constant.h"
#include "compiler/weights/quantize.h"

namespace hvm::ir {

// The codes and, for int4, a two-byte step and offset.
constexpr int GroupBytes(Encoding encoding) {
  return encoding == Encoding::kInt4 ? kGroupSize / 2 + 4 : kGroupSize;
}

// Fills a block from its groups. Several threads call it at once.
using ArrangeBlock = std::function<void(std::span<const QuantizedGroup> groups, std::byte* block)>;

// The pending bytes of the floats `weight`, [k, n].
ConstantPtr QuantizedPanels(const ConstantPtr& weight, Encoding encoding, int width,
                            ArrangeBlock arrange);

}  // namespace hvm::ir
