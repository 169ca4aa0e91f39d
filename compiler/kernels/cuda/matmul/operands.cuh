// A matmul block's tile, its share of K, and the ring in shared memory that its operands stream
// through. A step is 128 bytes of K and takes one slot; a stage holds a round of kDepth steps.
#pragma once

#include "compiler/kernels/cuda/matmul/layouts.hpp"
#include "compiler/kernels/cuda/matmul/tile_scheduler.cuh"
#include "compiler/kernels/cuda/shared_tile.cuh"

namespace hvm::kernel {

template <typename P>
class MatmulOperands {
 public:
  using T = typename P::Element;
  using Index = typename P::Index;
  static constexpr int kStep = layout::kStepBytes / sizeof(T);
  using TileA = SharedTile<T, P::kTileM, kStep>;
  using TileB = SharedTile<T, P::kTileN, kStep>;
  static constexpr int kSlots = P::kStages * P::kDepth;
  static constexpr int kSlotBytes = layout::SlotBytes(P::kTileM, P::kTileN);
  static_assert(kSlotBytes == TileA::kBytes + TileB::kBytes);

  HVM_INLINE MatmulOperands(const P& problem, u32 block)
      : problem_(problem),
        split_(block % P::kSplits),
        tile_(P::Tiles::Place(problem, block / P::kSplits)),
        rows_(problem, tile_) {
    const Index share = CeilDiv(AllSteps(), P::kSplits);
    first_step_ = split_ * share;
    const Index left = Max<Index>(AllSteps() - first_step_, 0);
    steps_ = AllSteps() % P::kSplits == 0 ? share : Min(share, left);
  }

  HVM_INLINE int split() const { return split_; }
  HVM_INLINE Index batch() const { return tile_.batch; }
  HVM_INLINE Index m() const { return tile_.m; }
  HVM_INLINE Index n() const { return tile_.n; }
  HVM_INLINE Index end() const { return tile_.end; }
  HVM_INLINE Index Rounds() const { return CeilDiv(steps_, P::kDepth); }

  HVM_INLINE static TileA A(int slot) { return {SharedMemory() + slot * kSlotBytes}; }
  HVM_INLINE static TileB B(int slot) { return {A(slot).base + TileA::kBytes}; }

  // Calls visit(slot, step) for each step of a round, if there is such a round.
  template <typename Visit>
  HVM_INLINE void ForEachStep(int stage, Index round, Visit visit) const {
    if (round >= Rounds()) return;
    HVM_UNROLL
    for (int i = 0; i < P::kDepth; ++i) {
      const Index step = round * P::kDepth + i;
      if (i == 0 || steps_ % P::kDepth == 0 || step < steps_) visit(stage * P::kDepth + i, step);
    }
  }

  // A team of kThreads takes part in each of these.
  template <int kThreads>
  HVM_INLINE void FillA(int stage, Index round) const {
    ForEachStep(stage, round, [&](int slot, Index step) {
      const Index k = (first_step_ + step) * kStep;
      Fill<kThreads>(A(slot), Left(end(), m(), P::kTileM, P::kWholeM),
                     Left(problem_.K(), k, kStep, P::kWholeK), [&](int row, int column) {
                       return problem_.ReadA(batch(), rows_[row], k + column);
                     });
    });
  }

  template <int kThreads>
  HVM_INLINE void FillB(int stage, Index round) const {
    ForEachStep(stage, round, [&](int slot, Index step) {
      if constexpr (P::kPacked) {
        ForEachTask(
            cover<P::kTileN, 8, kThreads>(), Worker<kThreads>(), [&](int, int row, int chunk) {
              const int offset = row * kStep + chunk * TileB::kChunk;
              CopyAsync(B(slot).Chunk(0, 0) + offset, Weights(step) + offset, row < RowsOfB());
            });
      } else {
        const Index k = (first_step_ + step) * kStep;
        Fill<kThreads, P::kDownB>(
            B(slot), RowsOfB(), Left(problem_.K(), k, kStep, P::kWholeK),
            [&](int row, int column) { return problem_.ReadB(batch(), n() + row, k + column); });
      }
    });
  }

  // The same for packed weights, by one thread. Rows beyond N keep whatever they held.
  HVM_INLINE void FillBInBulk(int stage, Index round, u64* barrier) const {
    ForEachStep(stage, round, [&](int slot, Index step) {
      CopyBulk(B(slot).base, Weights(step), WeightBytes(), barrier);
    });
  }

  // Asks for the weights that come after the ring's first turn, as far as L2.
  HVM_INLINE void PrefetchWeights() const {
    const Index step = kSlots + ThreadIndex();
    if (P::kRefills && m() == 0 && ThreadIndex() < kPrefetchedSteps && step < steps_) {
      PrefetchToL2(Weights(step), WeightBytes());
    }
  }

 private:
  static constexpr int kFillingThreads =
      P::kProducerThreads > 0 ? P::kProducerThreads : 32 * P::kWarpsM* P::kWarpsN* P::kWarpsK;
  // Few enough that what all the resident blocks ask for stays in L2 until it is read.
  static constexpr int kPrefetchedSteps = (64 << 10) / TileB::kBytes;

  // What is left of an extent after `start`, or a constant that says the tile is never cut short.
  HVM_INLINE static Index Left(Index extent, Index start, int tile, bool whole) {
    return whole ? tile : extent - start;
  }

  HVM_INLINE Index AllSteps() const { return CeilDiv(problem_.K(), kStep); }
  HVM_INLINE Index RowsOfB() const { return Left(problem_.N(), n(), P::kTileN, P::kWholeN); }
  HVM_INLINE int WeightBytes() const { return Min<Index>(RowsOfB(), P::kTileN) * 128; }

  HVM_INLINE const T* Weights(Index step) const {
    const Index first = ((batch() * AllSteps() + first_step_) * problem_.N() + n()) * kStep;
    return problem_.weight + first + i64(step) * problem_.N() * kStep;
  }

  const P& problem_;
  int split_;
  PlacedTile<Index> tile_;
  typename P::Tiles::template Rows<kFillingThreads, TileA> rows_;
  Index first_step_, steps_;
};

}  // namespace hvm::kernel
