// A quantised weight as kernels take it. Its channels are cut into panels, and a block holds one
// group of each of a panel's channels, arranged as the target likes:
//
//   u8 blocks[panels][groups][width * group_bytes()];
//   f32 scales[panels * width];
//
// The channels that fill up the last panel are zero.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "compiler/weights/channels.h"

namespace hvm::weights {

// A format as one kernel holds it. A grid is one word, of a step and a shift in the kernel's
// two-byte type, if that holds them exactly. Otherwise each is an f32.
struct Packing {
  Format format;
  DType half;  // f16 or bf16.

  bool has_wide_grids() const;
  int grid_words() const { return has_wide_grids() && format.shift != Shift::kNone ? 2 : 1; }
  // Of one channel.
  int group_bytes() const;
  // The first grid_words() of these are stored.
  std::array<uint32_t, 2> Words(const Grid& grid) const;
  // The WeightFormat of compiler/kernels/common/weight_format.hpp, which chooses the unpacker.
  std::string KernelType() const;
};

// Fills a block from its groups. Several threads call it at once.
using ArrangeBlock = std::function<void(std::span<const Group> groups, std::byte* block)>;

// The pending bytes. Reading them throws GraphError for a code that is NaN.
ir::ConstantPtr InPanels(const Channels& channels, DType half, int width, ArrangeBlock arrange);

}  // namespace hvm::weights
