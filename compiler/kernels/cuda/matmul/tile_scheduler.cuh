// A tile scheduler says which part of a matmul's result a tile's number stands for. The templates
// know nothing else of batches or of the order of tiles, so a grouped matmul is another policy
// here.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

// For a dense or batched matmul. Tiles go down a band of rows and then across it, so those that run
// together share both operands in L2.
template <typename P>
struct BatchedTiles {
  HVM_INLINE static u32 Count(const P& problem) {
    return problem.Batches() * CeilDiv(problem.M(), P::kTileM) * CeilDiv(problem.N(), P::kTileN);
  }

  // Finds the tile's batch, which selects its B, and its first row and column.
  template <typename Index, typename Column>
  HVM_INLINE static void Place(const P& problem, u32 number, Index& batch, Index& m, Column& n) {
    constexpr u32 kBand = 2048 / P::kTileM;  // In tiles.
    const u32 across = CeilDiv(problem.N(), P::kTileN);
    const u32 down = CeilDiv(problem.M(), P::kTileM);
    batch = problem.Batches() == 1 ? 0 : number / (across * down);
    const u32 tile = number - batch * across * down;
    const u32 top = tile / (kBand * across) * kBand;
    const u32 height = Min(down - top, kBand);
    m = Index(top + (tile - top * across) % height) * P::kTileM;
    n = Column((tile - top * across) / height) * P::kTileN;
  }
};

}  // namespace hvm::kernel
