// Matrix multiplication and, through the addresses that ReadA gives, convolution.
//
// A block makes one tile of C. K may be split among its warps and among the blocks of a cluster:
// each part's sums go to the shared memory of the block that owns their rows, which adds them up
// and runs the epilogue on whole vectors.
//
// Problem: Element, Tiles, the constants that these classes read, Batches(), M(), N(), K(),
// ReadA(batch, m, k), Write(batch, m, n) on kLanes columns, and either ReadB(batch, n, k) or, if
// kPacked, `weight`. That is [batch][step][N][128 bytes], swizzled as a SharedTile is, with zeros
// after the end of K.
#pragma once

#include "compiler/kernels/cuda/matmul/pipelines.cuh"

namespace hvm::kernel {

template <typename P>
class Matmul {
 public:
  HVM_INLINE explicit Matmul(const P& problem)
      : problem_(problem), operands_(problem, BlockIndex()) {}

  HVM_INLINE void Run() {
    if (kGathers<P> && operands_.end() == 0) return;
    if constexpr (P::kProducerThreads > 0) {
      Run(WarpSpecializedPipeline<P, kThreads - P::kProducerThreads>(Barriers()));
    } else {
      Run(LockstepPipeline<P, kThreads>());
    }
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Operands = MatmulOperands<P>;
  static constexpr Core kCore = Core(P::kCore);
  static constexpr int kSlices = 4;
  static constexpr int kThreads = P::kProducerThreads + 32 * P::kWarpsM * P::kWarpsN * P::kWarpsK;
  static constexpr int kWarpM = P::kTileM / P::kWarpsM;
  static constexpr int kWarpN = P::kTileN / P::kWarpsN;
  using WarpSums = Sums<kWarpM, kWarpN, kCore == Core::kFma>;

  static constexpr int kParts = P::kSplits * P::kWarpsK;
  static constexpr int kOwnedRows = P::kTileM / P::kSplits;
  static constexpr int kPitch = layout::SumPitch(P::kTileN);
  static constexpr layout::Tiled kLayout = layout::OfTiled(
      P::kTileM, P::kTileN, Operands::kSlots, P::kWarpsK, P::kSplits, P::kProducerThreads > 0);
  using Stores = cover<kOwnedRows, P::kTileN / P::kLanes, kThreads>;

  template <typename Pipeline>
  HVM_INLINE void Run(Pipeline pipeline) {
    if constexpr (P::kSplits > 1) {
      if (ThreadIndex() == 0) Expect(Counter(), P::kWarpsK * P::kTileM * P::kTileN * sizeof(f32));
      ArriveAtCluster();
    }
    pipeline.Prepare(operands_);
    if constexpr (P::kSplits > 1) WaitForCluster();
    WaitForPredecessor();
    LaunchDependents();
    pipeline.Start(operands_);
    // A few stores' reads fit in registers beside the sums, and are hidden behind the main loop.
    if constexpr (Stores::kTurns <= 2) {
      const auto stores = StartStores<Stores::kTurns>(0);
      ShareSums(MainLoop(pipeline));
      FinishStores(stores, 0);
    } else {
      constexpr int kBatch = CeilDiv(Stores::kTurns, CeilDiv(Stores::kTurns, 4));
      ShareSums(MainLoop(pipeline));
      HVM_NO_UNROLL
      for (int turn = 0; turn < Stores::kTurns; turn += kBatch) {
        FinishStores(StartStores<kBatch>(turn), turn);
      }
    }
  }

  HVM_INLINE static f32* Partial(int part, int row, int column) {
    return reinterpret_cast<f32*>(SharedMemory() + kLayout.sums) +
           (part * kOwnedRows + row) * kPitch + column;
  }

  HVM_INLINE static u64* Barriers() {
    return reinterpret_cast<u64*>(SharedMemory() + kLayout.barriers);
  }

  // It lies in the padding of the first row.
  HVM_INLINE static u64* Counter() { return reinterpret_cast<u64*>(Partial(0, 0, P::kTileN)); }

  HVM_INLINE bool Multiplies() const {
    return P::kProducerThreads == 0 || warp_ < (kThreads - P::kProducerThreads) / 32;
  }
  HVM_INLINE Task WarpCorner() const {
    const Task warp =
        spatial<P::kWarpsN, P::kWarpsM>::At(u32(warp_) % (P::kWarpsM * P::kWarpsN), 0);
    return {warp.column * kWarpM, warp.row * kWarpN};
  }
  HVM_INLINE int WarpPart() const {
    return P::kWarpsK == 1 ? 0 : u32(warp_) / (P::kWarpsM * P::kWarpsN);
  }

  HVM_INLINE void Multiply(WarpSums& sums, int stage, Index round) const {
    const Task corner = WarpCorner();
    operands_.ForEachStep(stage, round, [&](int slot, Index) {
      if constexpr (kCore == Core::kWarpgroupMma) BeginWarpgroupMmas();
      HVM_UNROLL
      for (int i = 0; i < kSlices / P::kWarpsK; ++i) {
        const int slice = i * P::kWarpsK + WarpPart();
        if constexpr (kCore == Core::kWarpgroupMma) {
          WarpgroupMma<T, kWarpN>(sums.blocks[0],
                                  Operands::A(slot).Chunk(corner.row / 64 * 64, 2 * slice),
                                  Operands::B(slot).Chunk(corner.column, 2 * slice));
        } else {
          MultiplySlice<kCore>(sums, Operands::A(slot), corner.row, Operands::B(slot),
                               corner.column, slice);
        }
      }
    });
    if constexpr (kCore == Core::kWarpgroupMma) CommitWarpgroupMmas();
  }

  template <typename Pipeline>
  HVM_INLINE WarpSums MainLoop(Pipeline& pipeline) const {
    WarpSums sums;
    if (!Multiplies()) return sums;
    pipeline.Consume(operands_, [&](int stage, Index round) { Multiply(sums, stage, round); });
    if constexpr (kCore == Core::kWarpgroupMma) sums.Await();
    return sums;
  }

  HVM_INLINE void ShareSums(WarpSums sums) const {
    const Task corner = WarpCorner();
    const int part = operands_.split() * P::kWarpsK + WarpPart();
    if constexpr (P::kSplits == 1) SyncBlock();
    if (Multiplies()) {
      sums.ForEachPair([&](int, int row, int column, f32 first, f32 second) {
        const u32 tile_row = corner.row + row;
        f32* const to = Partial(part, P::kSplits > 1 ? tile_row % kOwnedRows : tile_row, 0) +
                        corner.column + column;
        if constexpr (P::kSplits > 1) {
          Send(tile_row / kOwnedRows, to, Counter(), first, second);
        } else {
          StorePack(to, Pack<f32, 2>{first, second});
        }
      });
    }
    if constexpr (P::kSplits > 1) {
      Receive(Counter());
    } else {
      SyncBlock();
    }
  }

  HVM_INLINE Index RowOf(Task task) const {
    return operands_.m() + operands_.split() * kOwnedRows + task.row;
  }
  HVM_INLINE Index ColumnOf(Task task) const { return operands_.n() + task.column * P::kLanes; }

  // A task beyond the edge reads for the last one inside it, and is never finished.
  template <int kCount>
  HVM_INLINE auto StartStores(int first_turn) const {
    return MakeArray<kCount>([&](int i) {
      const Task task = Stores::At(Worker<kThreads>(), first_turn + i);
      const Index row = P::Tiles::Row(problem_, Min(RowOf(task), operands_.end() - 1));
      return problem_.Write(operands_.batch(), row, Min(ColumnOf(task), problem_.N() - P::kLanes));
    });
  }

  template <typename Finish, int kCount>
  HVM_INLINE void FinishStores(const Array<Finish, kCount>& stores, int first_turn) const {
    HVM_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Task task = Stores::At(Worker<kThreads>(), first_turn + i);
      if (task.row >= kOwnedRows || RowOf(task) >= operands_.end() ||
          ColumnOf(task) >= problem_.N()) {
        continue;
      }
      auto total = LoadPack<P::kLanes>(Partial(0, task.row, task.column * P::kLanes));
      HVM_UNROLL
      for (int part = 1; part < kParts; ++part) {
        const auto more = LoadPack<P::kLanes>(Partial(part, task.row, task.column * P::kLanes));
        HVM_LANES(P::kLanes) total[l] += more[l];
      }
      stores[i](total);
    }
  }

  const P& problem_;
  const Operands operands_;
  const int warp_ = WarpIndex();
};

}  // namespace hvm::kernel
