// The order in which blocks take a matmul's tiles: down a band of rows, and then across it. So
// those that run together share both operands in L2.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

// In tiles.
HVM_INLINE constexpr u32 BandHeight(int rows_in_a_tile) { return 2048 / rows_in_a_tile; }

// Finds a tile's first row and column, in a result of `down` by `across` tiles.
template <typename P, typename Row, typename Column>
HVM_INLINE void PlaceTile(u32 tile, u32 down, u32 across, u32 band, Row& m, Column& n) {
  const u32 top = tile / (band * across) * band;
  const u32 height = Min(down - top, band);
  m = Row(top + (tile - top * across) % height) * P::kTileM;
  n = Column((tile - top * across) / height) * P::kTileN;
}

}  // namespace hvm::kernel
