// Matrix multiplication and, through the addresses that ReadA gives, convolution.
//
// A block makes one tile of C. Its operands stream through a ring of stages in shared memory. A
// step is 128 bytes of K, and a stage holds one round of kDepth steps. K may be split among a
// block's warps and among the blocks of a cluster: each part's sums go to the shared memory of the
// block that owns their rows, which adds them up and runs the epilogue on whole vectors.
//
// Problem: Element, the constants that Matmul reads, Batches(), M(), N(), K(), ReadA(batch, m, k),
// Write(batch, m, n) on kLanes columns, and either ReadB(batch, n, k) or, if kPacked, `weight`,
// which is [batch][step][N][128 bytes] with zeros after the end of K.
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

template <typename P>
class Matmul {
 public:
  HVM_INLINE explicit Matmul(const P& problem) : problem_(problem) {
    const u32 across = CeilDiv(problem.N(), P::kTileN);
    const u32 down = CeilDiv(problem.M(), P::kTileM);
    const u32 tile = BlockIndex() / P::kSplits;
    split_ = BlockIndex() % P::kSplits;
    batch_ = problem.Batches() == 1 ? 0 : tile / across / down;
    m_ = (tile / across - batch_ * down) * P::kTileM;
    n_ = Index(tile % across) * P::kTileN;
    const Index share = CeilDiv(AllSteps(), P::kSplits);
    first_step_ = split_ * share;
    const Index left = Max<Index>(AllSteps() - first_step_, 0);
    steps_ = AllSteps() % P::kSplits == 0 ? share : Min(share, left);
  }

  HVM_INLINE void Run() {
    if constexpr (P::kSplits > 1) {
      if (ThreadIndex() == 0) Expect(Counter(), P::kWarpsK * P::kTileM * P::kTileN * sizeof(f32));
      ArriveAtCluster();
    }
    if constexpr (P::kPacked) RequestWeights();
    if constexpr (P::kSplits > 1) WaitForCluster();
    WaitForPredecessor();
    LaunchDependents();
    StartPipeline();
    // A few stores' reads fit in registers beside the sums, and are hidden behind the main loop.
    if constexpr (Stores::kTurns <= 2) {
      const auto stores = StartStores<Stores::kTurns>(0);
      ShareSums(MainLoop());
      FinishStores(stores, 0);
    } else {
      ShareSums(MainLoop());
      HVM_NO_UNROLL
      for (int turn = 0; turn < Stores::kTurns; turn += 4) FinishStores(StartStores<4>(turn), turn);
    }
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  static constexpr Core kCore = Core(P::kCore);
  static constexpr int kStep = 128 / sizeof(T);
  static constexpr int kSlices = 4;
  static constexpr int kThreads = 32 * P::kWarpsM * P::kWarpsN * P::kWarpsK;
  static constexpr int kWarpM = P::kTileM / P::kWarpsM;
  static constexpr int kWarpN = P::kTileN / P::kWarpsN;
  // How many rounds after its own a stage is free to be filled again.
  static constexpr int kLag = kCore == Core::kWarpgroupMma && P::kRefills && P::kStages > 3 ? 2 : 1;
  using TileA = SharedTile<T, P::kTileM, kStep>;
  using TileB = SharedTile<T, P::kTileN, kStep>;
  static constexpr int kSlotBytes = TileA::kBytes + TileB::kBytes;
  static constexpr int kSlots = P::kStages * P::kDepth;
  // Few enough that what all the resident blocks ask for stays in L2 until it is read.
  static constexpr int kPrefetchedSteps = (64 << 10) / TileB::kBytes;
  using WarpSums = Sums<kWarpM, kWarpN>;

  static constexpr int kParts = P::kSplits * P::kWarpsK;
  static constexpr int kOwnedRows = P::kTileM / P::kSplits;
  static constexpr int kPitch = P::kTileN + 8;
  using Stores = cover<kOwnedRows, P::kTileN / P::kLanes, kThreads>;

  HVM_INLINE Index AllSteps() const { return CeilDiv(problem_.K(), kStep); }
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

  // Another block may write here while this one's ring is still in use, so then they are apart.
  HVM_INLINE static f32* Partial(int part, int row, int column) {
    char* base = SharedMemory() + (P::kSplits > 1 ? kSlots * kSlotBytes : 0);
    return reinterpret_cast<f32*>(base) + (part * kOwnedRows + row) * kPitch + column;
  }

  // It lies in the padding of the first row.
  HVM_INLINE static u64* Counter() { return reinterpret_cast<u64*>(Partial(0, 0, P::kTileN)); }

  // What is left of an extent after `start`, or a constant that says the tile is never cut short.
  HVM_INLINE static Index Left(Index extent, Index start, int tile, bool whole) {
    return whole ? tile : extent - start;
  }

  HVM_INLINE const T* Weight(Index step, int row) const {
    const Index first = ((batch_ * AllSteps() + first_step_) * problem_.N() + n_) * kStep;
    return problem_.weight + first + i64(step) * problem_.N() * kStep + i64(row) * kStep;
  }

  HVM_INLINE void FillA(int slot, Index step) const {
    const Index k = (first_step_ + step) * kStep;
    Fill<kThreads>(A(slot), Left(problem_.M(), m_, P::kTileM, P::kWholeM),
                   Left(problem_.K(), k, kStep, P::kWholeK), [&](int row, int column) {
                     return problem_.ReadA(batch_, m_ + row, k + column);
                   });
  }

  HVM_INLINE void FillB(int slot, Index step) const {
    const Index rows = Left(problem_.N(), n_, P::kTileN, P::kWholeN);
    if constexpr (P::kPacked) {
      Fill<kThreads>(B(slot), rows, Index(kStep), [&](int row, int column) {
        return Address<T>{Weight(step, row) + column, true};
      });
    } else {
      const Index k = (first_step_ + step) * kStep;
      Fill<kThreads, P::kDownB>(
          B(slot), rows, Left(problem_.K(), k, kStep, P::kWholeK),
          [&](int row, int column) { return problem_.ReadB(batch_, n_ + row, k + column); });
    }
  }

  // While the kernel before still runs: the first stages' weights, and some more as far as L2.
  HVM_INLINE void RequestWeights() const {
    HVM_UNROLL
    for (int stage = 0; stage < P::kStages; ++stage) {
      ForEachStep(stage, stage, [&](int slot, Index step) { FillB(slot, step); });
    }
    const Index step = kSlots + ThreadIndex();
    if (P::kRefills && m_ == 0 && ThreadIndex() < kPrefetchedSteps && step < steps_) {
      PrefetchToL2(Weight(step, 0), Min<Index>(problem_.N() - n_, P::kTileN) * 128);
    }
  }

  HVM_INLINE void StartPipeline() const {
    HVM_UNROLL
    for (int stage = 0; stage < P::kStages; ++stage) {
      ForEachStep(stage, stage, [&](int slot, Index step) {
        FillA(slot, step);
        if constexpr (!P::kPacked) FillB(slot, step);
      });
      CommitCopies();
    }
  }

  HVM_INLINE Task WarpCorner() const {
    const Task warp = spatial<P::kWarpsN, P::kWarpsM>::At(warp_ % (P::kWarpsM * P::kWarpsN), 0);
    return {warp.column * kWarpM, warp.row * kWarpN};
  }
  HVM_INLINE int WarpPart() const {
    return P::kWarpsK == 1 ? 0 : warp_ / (P::kWarpsM * P::kWarpsN);
  }

  HVM_INLINE void Multiply(WarpSums& sums, int stage, Index round) const {
    const Task corner = WarpCorner();
    ForEachStep(stage, round, [&](int slot, Index) {
      if constexpr (kCore == Core::kWarpgroupMma) BeginWarpgroupMmas();
      HVM_UNROLL
      for (int i = 0; i < kSlices / P::kWarpsK; ++i) {
        const int slice = i * P::kWarpsK + WarpPart();
        if constexpr (kCore == Core::kWarpgroupMma) {
          WarpgroupMma<T, kWarpN>(sums.blocks[0], A(slot).Chunk(corner.row / 64 * 64, 2 * slice),
                                  B(slot).Chunk(corner.column, 2 * slice));
        } else {
          MultiplySlice<kCore>(sums, A(slot), corner.row, B(slot), corner.column, slice);
        }
      }
    });
    if constexpr (kCore == Core::kWarpgroupMma) CommitWarpgroupMmas();
  }

  HVM_INLINE WarpSums MainLoop() const {
    WarpSums sums;
    const auto next = [](int stage) { return stage + 1 == P::kStages ? 0 : stage + 1; };
    int free_stage = 0;
    int stage = 0;
    HVM_NO_UNROLL
    for (Index round = 0; round < Rounds(); ++round, stage = next(stage)) {
      WaitForCopies<P::kRefills ? P::kStages - kLag - 1 : P::kStages - 1>();
      if constexpr (kCore == Core::kWarpgroupMma) FenceForWarpgroupMma();
      SyncBlock();
      if constexpr (kCore == Core::kWarpgroupMma) Multiply(sums, stage, round);
      if (!P::kRefills || round >= kLag) {
        if constexpr (P::kRefills) {
          ForEachStep(free_stage, round - kLag + P::kStages, [&](int slot, Index step) {
            FillA(slot, step);
            FillB(slot, step);
          });
        }
        CommitCopies();
        free_stage = next(free_stage);
      }
      if constexpr (kCore == Core::kWarpgroupMma) {
        if constexpr (P::kRefills) WaitForWarpgroupMmas<kLag - 1>();
      } else {
        Multiply(sums, stage, round);
      }
    }
    if constexpr (kCore == Core::kWarpgroupMma) {
      WaitForWarpgroupMmas<0>();
      sums.ForEachPair([](int, int, int, f32& first, f32& second) { Pin(first), Pin(second); });
    }
    return sums;
  }

  HVM_INLINE void ShareSums(WarpSums sums) const {
    const Task corner = WarpCorner();
    const int part = split_ * P::kWarpsK + WarpPart();
    if constexpr (P::kSplits > 1) {
      sums.ForEachPair([&](int, int row, int column, f32 first, f32 second) {
        const u32 tile_row = corner.row + row;
        Send(tile_row / kOwnedRows,
             Partial(part, tile_row % kOwnedRows, 0) + corner.column + column, Counter(), first,
             second);
      });
      Receive(Counter());
    } else {
      SyncBlock();
      sums.ForEachPair([&](int, int row, int column, f32 first, f32 second) {
        StorePack(Partial(part, corner.row + row, corner.column + column),
                  Pack<f32, 2>{first, second});
      });
      SyncBlock();
    }
  }

  HVM_INLINE Index RowOf(Task task) const { return m_ + split_ * kOwnedRows + task.row; }
  HVM_INLINE Index ColumnOf(Task task) const { return n_ + task.column * P::kLanes; }

  // A task beyond the edge reads for the last one inside it, and is never finished.
  template <int kCount>
  HVM_INLINE auto StartStores(int first_turn) const {
    return MakeArray<kCount>([&](int i) {
      const Task task = Stores::At(Worker<kThreads>(), first_turn + i);
      return problem_.Write(batch_, Min(RowOf(task), problem_.M() - 1),
                            Min(ColumnOf(task), problem_.N() - P::kLanes));
    });
  }

  template <typename Finish, int kCount>
  HVM_INLINE void FinishStores(const Array<Finish, kCount>& stores, int first_turn) const {
    HVM_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Task task = Stores::At(Worker<kThreads>(), first_turn + i);
      if (task.row >= kOwnedRows || RowOf(task) >= problem_.M() || ColumnOf(task) >= problem_.N()) {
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
  const int warp_ = WarpIndex();
  int split_;
  Index batch_, m_, n_;
  Index first_step_, steps_;
};

}  // namespace hvm::kernel
