// The matmul for problems of many tiles, on sm_90a. A block stays on its multiprocessor and makes
// one tile after another, so its producer warps fetch the next tile's operands during an epilogue.
//
// Two warpgroups multiply. As one team they share each tile. As two teams they take tiles in turn,
// and one's epilogue runs beside the other's main loop.
//
// Problem: as in matmul.cuh, with packed weights and 8 lanes; kTeams; and `blocks`, the grid's
// size.
#pragma once

#include "compiler/kernels/cuda/matmul/pipelines.cuh"

namespace hvm::kernel {

template <typename P>
class PersistentMatmul {
 public:
  HVM_INLINE explicit PersistentMatmul(const P& problem) : problem_(problem) {}

  HVM_INLINE void Run() {
    if (ThreadIndex() == 0) HVM_LANES(P::kTeams) InitBarrier(Turn(l), kTeamWarps);
    pipeline_.Prepare(Operands(problem_, BlockIndex()));
    WaitForPredecessor();
    LaunchDependents();
    if (warp_ >= kWarps) {
      GiveUpRegisters<88>();
      Produce();
    } else {
      TakeRegisters<208>();
      MakeTiles();
    }
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Operands = MatmulOperands<P>;
  static constexpr int kWarps = layout::kPersistentWarps;
  static constexpr int kTeamWarps = kWarps / P::kTeams;
  // A warp has 16 rows of each band, and finishes its sums in patches of 16 x 64.
  static constexpr int kBandRows = 16 * kTeamWarps;
  static constexpr int kBands = P::kTileM / kBandRows;
  static constexpr int kPatchesAcross = P::kTileN / 64;
  static constexpr int kPatches = kBands * kPatchesAcross;
  static constexpr layout::Persistent kLayout =
      layout::OfPersistent(P::kTileM, P::kTileN, Operands::kSlots);
  // How many patches' reads are in flight. They need the registers that the sums leave.
  static constexpr int kAhead = kPatches <= 3 ? kPatches : 2;
  using WarpSums = Sums<16 * kBands, P::kTileN>;
  using Stores = cover<16, 64 / P::kLanes, 32>;

  HVM_INLINE static u64* Turn(int team) {
    return reinterpret_cast<u64*>(SharedMemory() + kLayout.turns) + team;
  }

  HVM_INLINE int Team() const { return P::kTeams == 1 ? 0 : warp_ / kTeamWarps; }
  HVM_INLINE int WarpRow() const { return warp_ % kTeamWarps * 16; }

  HVM_INLINE void Produce() {
    HVM_NO_UNROLL
    for (u32 tile = BlockIndex(); tile < P::Tiles::Count(problem_); tile += problem_.blocks) {
      pipeline_.Produce(Operands(problem_, tile), tile == BlockIndex());
    }
    CommitCopies();
    WaitForCopies<0>();
  }

  HVM_INLINE void MakeTiles() {
    int parity = Team() == 0 ? 1 : 0;  // The first team's first turn has already come.
    HVM_NO_UNROLL
    for (u32 tile = BlockIndex() + Team() * problem_.blocks; tile < P::Tiles::Count(problem_);
         tile += P::kTeams * problem_.blocks, parity ^= 1) {
      const Operands operands(problem_, tile);
      if constexpr (P::kTeams == 2) {
        if (tile != BlockIndex()) pipeline_.Skip(operands);
        WaitAtBarrier(Turn(Team()), parity);
      }
      WarpSums sums;
      pipeline_.Consume(operands, [&](int stage, Index) { Multiply(sums, stage); });
      if constexpr (P::kTeams == 2) ArriveAsWarp(Turn(Team() ^ 1));
      StartPatches<0>(operands, sums);
    }
  }

  HVM_INLINE void Multiply(WarpSums& sums, int stage) const {
    BeginWarpgroupMmas();
    ForEachTask(repeat<4, kBands>(), 0, [&](int, int slice, int band) {
      const int row = band * kBandRows + WarpRow() / 64 * 64;
      WarpgroupMma<T, P::kTileN>(sums.blocks[band], Operands::A(stage).Chunk(row, 2 * slice),
                                 Operands::B(stage).Chunk(0, 2 * slice));
    });
    CommitWarpgroupMmas();
  }

  // The first patches' reads are hidden behind the last products.
  template <int kPatch, typename... Started>
  HVM_INLINE void StartPatches(const Operands& operands, WarpSums& sums, Started... started) {
    if constexpr (kPatch < kAhead) {
      StartPatches<kPatch + 1>(operands, sums, started..., StartPatch(operands, kPatch));
    } else {
      sums.Await();
      pipeline_.FreeLastStage();
      // A test before each store would keep one vector's arithmetic from overlapping the next's.
      if (Inside(operands.m() + P::kTileM - 1, operands.n() + P::kTileN - 1)) {
        FinishPatches</*kWhole=*/true, 0>(operands, sums, started...);
      } else {
        FinishPatches</*kWhole=*/false, 0>(operands, sums, started...);
      }
    }
  }

  template <bool kWhole, int kPatch, typename First, typename... Rest>
  HVM_INLINE void FinishPatches(const Operands& operands, WarpSums& sums, First first,
                                Rest... rest) const {
    FinishPatch<kWhole>(operands, sums, kPatch, first);
    if constexpr (kPatch + kAhead < kPatches) {
      FinishPatches<kWhole, kPatch + 1>(operands, sums, rest...,
                                        StartPatch(operands, kPatch + kAhead));
    } else if constexpr (kPatch + 1 < kPatches) {
      FinishPatches<kWhole, kPatch + 1>(operands, sums, rest...);
    }
  }

  HVM_INLINE bool Inside(Index row, Index column) const {
    return (P::kWholeM || row < problem_.M()) && (P::kWholeN || column < problem_.N());
  }
  HVM_INLINE Index RowOf(const Operands& operands, int patch, Task task) const {
    return operands.m() + patch / kPatchesAcross * kBandRows + WarpRow() + task.row;
  }
  HVM_INLINE static Index ColumnOf(const Operands& operands, int patch, Task task) {
    return operands.n() + patch % kPatchesAcross * 64 + task.column * P::kLanes;
  }

  // A task beyond the edge reads for the last one inside it, and is never finished.
  HVM_INLINE auto StartPatch(const Operands& operands, int patch) const {
    return MakeArray<Stores::kTurns>([&](int turn) {
      const Task task = Stores::At(Lane(), turn);
      const Index row = RowOf(operands, patch, task);
      const Index column = ColumnOf(operands, patch, task);
      return problem_.Write(operands.batch(), P::kWholeM ? row : Min(row, problem_.M() - 1),
                            P::kWholeN ? column : Min(column, problem_.N() - P::kLanes));
    });
  }

  // In the warp's own patch of shared memory, swizzled so that neither pairs going in nor vectors
  // coming out share a bank.
  HVM_INLINE f32* Staged(int row, int column) const {
    const int chunk = column / 4 ^ row % 4 * 2 ^ column / 32;
    return reinterpret_cast<f32*>(SharedMemory() + kLayout.patches + warp_ * layout::kPatchBytes) +
           row * 64 + chunk * 4 + column % 4;
  }

  template <bool kWhole, typename Started>
  HVM_INLINE void FinishPatch(const Operands& operands, WarpSums& sums, int patch,
                              const Started& stores) const {
    SyncWarp();
    ForEachTask(repeat<2, 8>() * spatial<8, 4>(), Lane(), [&](int turn, int row, int pair) {
      const f32* values =
          sums.blocks[patch / kPatchesAcross][patch % kPatchesAcross * 8 + turn % 8] + turn / 8 * 2;
      StorePack(Staged(row, 2 * pair), Pack<f32, 2>{values[0], values[1]});
    });
    SyncWarp();
    ForEachTask(Stores(), Lane(), [&](int turn, int row, int vector) {
      const Pack<Pack<f32, 4>, 2> total = {LoadPack<4>(Staged(row, 8 * vector)),
                                           LoadPack<4>(Staged(row, 8 * vector + 4))};
      const Task task = {row, vector};
      if (kWhole || Inside(RowOf(operands, patch, task), ColumnOf(operands, patch, task))) {
        stores[turn](BitCast<Pack<f32, 8>>(total));
      }
    });
  }

  const P& problem_;
  const int warp_ = WarpIndex();
  WarpSpecializedPipeline<P, 32 * kWarps, kTeamWarps> pipeline_{
      reinterpret_cast<u64*>(SharedMemory() + kLayout.barriers)};
};

}  // namespace hvm::kernel
