// A quantised matmul's tile, and the ring in shared memory that its operands stream through. A step
// is one group of K. A stage holds a round, which is one step for each of kWarpsK teams of warps.
#pragma once

#include "compiler/kernels/cuda/matmul/layouts.hpp"
#include "compiler/kernels/cuda/matmul/quantized_block.cuh"
#include "compiler/kernels/cuda/matmul/tile_scheduler.cuh"
#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

template <typename P>
class QuantizedRing {
 public:
  using Index = typename P::Index;
  using Block = QuantizedBlock<typename P::Format, typename P::Half>;
  using Rows = SharedTile<typename P::Element, P::kTileM, kGroupSize>;
  static constexpr int kWarps = P::kWarpsN * P::kWarpsK;
  static constexpr int kPanels = P::kTileN / kPanelWidth / P::kWarpsN;  // Of one warp.
  static constexpr layout::Quantized kLayout =
      layout::OfQuantized(P::kTileM, P::kTileN, P::kWarpsK, P::kStages,
                          kGroupSize * sizeof(typename P::Element), Block::kBytes / kPanelWidth);
  static_assert(kLayout.weights == P::kStages * P::kWarpsK * Rows::kBytes);

  HVM_INLINE explicit QuantizedRing(const P& problem)
      : problem_(problem),
        tile_(P::Tiles::Place(problem, BlockIndex())),
        rows_(problem, tile_),
        weight_(problem.weight, P::kK, P::kN, tile_.batch) {
    HVM_LANES(kPanels) {
      const i64 panel = Min<i64>((n() + Column()) / kPanelWidth + l, weight_.panels - 1);
      panels_[l] = weight_.Block(panel, 0) + 16 * Lane();
    }
  }

  HVM_INLINE Index m() const { return tile_.m; }
  HVM_INLINE Index end() const { return tile_.end; }
  HVM_INLINE int n() const { return tile_.n; }
  HVM_INLINE const f32* Scales() const { return weight_.Scales(); }

  // This warp's team, and its first column in the tile.
  HVM_INLINE int Team() const { return P::kWarpsK == 1 ? 0 : u32(warp_) / P::kWarpsN; }
  HVM_INLINE int Column() const { return u32(warp_) % P::kWarpsN * kPanels * kPanelWidth; }

  // What this warp multiplies.
  HVM_INLINE Rows RowsIn(int stage) const {
    return {SharedMemory() + (stage * P::kWarpsK + Team()) * Rows::kBytes};
  }
  HVM_INLINE char* BlockIn(int stage, int panel) const {
    return SharedMemory() + kLayout.weights +
           ((stage * kWarps + warp_) * kPanels + panel) * Block::kBytes;
  }

  // A team fills its own rows, with zeros beyond the edges.
  HVM_INLINE void FillRows(int stage, int round) const {
    const int k = Step(round) * kGroupSize;
    const Index columns = P::kK % (P::kWarpsK * kGroupSize) == 0 ? kGroupSize : P::kK - k;
    Fill<32 * P::kWarpsN>(RowsIn(stage), end() - m(), columns, [&](int row, int column) {
      return problem_.ReadA(rows_[row], k + column);
    });
  }

  // A warp fills its own blocks. One beyond the edges repeats the last.
  HVM_INLINE void FillBlocks(int stage, int round) const {
    const u32 step = kSteps % P::kWarpsK == 0 ? Step(round) : Min(Step(round), kSteps - 1);
    HVM_LANES(kPanels) {
      const u8* const from = panels_[l] + step * Block::kBytes;
      char* const to = BlockIn(stage, l) + 16 * Lane();
      CopyAsync(to, from, true);
      if (kWarpBytes + 16 * Lane() < Block::kBytes)
        CopyAsync(to + kWarpBytes, from + kWarpBytes, true);
      if constexpr (Block::kBytes > 2 * kWarpBytes) {
        if (2 * kWarpBytes + 16 * Lane() < Block::kBytes)
          CopyAsync(to + 2 * kWarpBytes, from + 2 * kWarpBytes, true);
      }
    }
  }

 private:
  static constexpr int kSteps = CeilDiv(P::kK, kGroupSize);
  static constexpr int kWarpBytes = 32 * 16;  // Of one copy.
  static_assert(Block::kBytes <= 3 * kWarpBytes);

  HVM_INLINE int Step(int round) const { return round * P::kWarpsK + Team(); }

  const P& problem_;
  const PlacedTile<Index> tile_;
  const typename P::Tiles::template Rows<32 * P::kWarpsN, Rows> rows_;
  const typename Block::Panels weight_;
  const int warp_ = WarpIndex();
  const u8* panels_[kPanels];  // Where this lane's copies start.
};

}  // namespace hvm::kernel
