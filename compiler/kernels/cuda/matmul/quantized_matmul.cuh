// A matmul of any number of rows by quantised weights.
//
// It works out the transposed product. Each warp unpacks a few panels of weights into registers, as
// the left operand, and multiplies them by all of the tile's rows, so a block unpacks each weight
// once. The sums turn back on their way through shared memory, where those of the teams that split
// K are added up.
//
// Problem: Element, Half (what the weights are unpacked to), the constants that these classes read,
// M(), ReadA(m, k), Write(m, n) on kLanes columns, and `weight`, as quantized_block.cuh describes.
#pragma once

#include "compiler/kernels/cuda/matmul/quantized_ring.cuh"

namespace hvm::kernel {

template <typename P>
class QuantizedMatmul {
 public:
  HVM_INLINE explicit QuantizedMatmul(const P& problem) : problem_(problem), ring_(problem) {}

  HVM_INLINE void Run() const {
    if (kGathers<P> && ring_.end() == 0) return;
    HVM_LANES(kAhead) ring_.FillBlocks(l, l);
    WaitForPredecessor();
    LaunchDependents();
    HVM_LANES(kAhead) {
      ring_.FillRows(l, l);
      CommitCopies();
    }
    MultiplyRows<P::kTileM>();
    HVM_NO_UNROLL
    for (int turn = 0; turn < Stores::kTurns; turn += kStoresAtOnce) {
      const auto finish = MakeArray<kStoresAtOnce>([&](int i) { return StartStore(turn + i); });
      HVM_LANES(kStoresAtOnce) finish[l]();
    }
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Ring = QuantizedRing<P>;
  using Block = typename Ring::Block;
  template <int kRows>
  using WarpSums = Sums<Ring::kPanels * kPanelWidth, kRows>;
  static constexpr Core kCore = Core(P::kCore);
  static constexpr bool kWarpgroups = kCore == Core::kWarpgroupMma;
  static constexpr int kThreads = 32 * Ring::kWarps;
  static constexpr int kRounds = CeilDiv(P::kK, kGroupSize* P::kWarpsK);
  // A warpgroup's last product goes on into the next round, and holds its stage.
  static constexpr int kAhead = P::kStages - (kWarpgroups ? 2 : 1);
  static_assert(kAhead <= kRounds);
  static constexpr int kFewestRows = 32;  // Of a wgmma.

  static constexpr int kPitch = layout::TransposedSumPitch(P::kTileN);
  using Stores = cover<P::kTileM, P::kTileN / P::kLanes, kThreads>;
  static constexpr int kStoresAtOnce = Stores::kTurns < 4 ? Stores::kTurns : 4;

  // An expert's last tile is often nearly empty, and then takes narrower products.
  template <int kRows>
  HVM_INLINE void MultiplyRows() const {
    if constexpr (kGathers<P> && kRows / 2 >= kFewestRows) {
      if (ring_.end() - ring_.m() <= kRows / 2) return MultiplyRows<kRows / 2>();
    }
    ShareSums(MainLoop<kRows>());
  }

  template <int kRows>
  HVM_INLINE WarpSums<kRows> MainLoop() const {
    WarpSums<kRows> sums;
    HVM_NO_UNROLL
    for (u32 round = 0; round < kRounds; ++round) {
      WaitForCopies<kAhead - 1>();
      if constexpr (kWarpgroups) FenceForWarpgroupMma();
      SyncBlock();
      Multiply(sums, round % P::kStages, [&] {
        if (const u32 next = round + kAhead; next < kRounds) {
          ring_.FillBlocks(next % P::kStages, next);
          ring_.FillRows(next % P::kStages, next);
        }
        CommitCopies();
      });
    }
    if constexpr (kWarpgroups) sums.Await();
    return sums;
  }

  HVM_INLINE auto Blocks(int stage, int lane) const {
    return MakeArray<Ring::kPanels>([&](int i) { return Block(ring_.BlockIn(stage, i), lane); });
  }

  // Calls `refill` once the tensor cores have work to do.
  template <int kRows, typename Refill>
  HVM_INLINE void Multiply(WarpSums<kRows>& sums, int stage, Refill refill) const
    requires(kCore != Core::kFma)
  {
    const auto rows = ring_.RowsIn(stage);
    const auto blocks = Blocks(stage, Lane());
    HVM_UNROLL
    for (int slice = 0; slice < Block::kSlices; ++slice) {
      const auto left = MakeArray<Ring::kPanels>([&](int i) { return blocks[i].Operand(slice); });
      if constexpr (kWarpgroups) {
        BeginWarpgroupMmas();
        HVM_LANES(Ring::kPanels) {
          WarpgroupMmaHeld<T, kRows>(sums.blocks[l], left[l], rows.Chunk(0, 2 * slice));
        }
        CommitWarpgroupMmas();
        WaitForWarpgroupMmas<1>();
      } else {
        HVM_UNROLL
        for (int j = 0; j < kRows / 8; j += 2) {
          const int row = 8 * j + Lane() / 16 * 8 + Lane() % 8;
          const auto right = LoadMatrices<false>(rows.Chunk(row, 2 * slice + Lane() / 8 % 2));
          HVM_LANES(Ring::kPanels) {
            Mma<T>(sums.blocks[l][j], left[l], right[0], right[1]);
            Mma<T>(sums.blocks[l][j + 1], left[l], right[2], right[3]);
          }
        }
      }
      if (slice == 0) refill();
    }
  }

  // Four lanes share a channel's weights, and with no tensor core each must unpack them all.
  template <int kRows, typename Refill>
  HVM_INLINE void Multiply(WarpSums<kRows>& sums, int stage, Refill refill) const
    requires(kCore == Core::kFma)
  {
    static_assert(Ring::kPanels == 1);
    refill();
    const auto rows = ring_.RowsIn(stage);
    HVM_NO_UNROLL
    for (int holder = 0; holder < 4; ++holder) {
      const Block block = Blocks(stage, Lane() / 4 * 4 + holder)[0];
      ForEachTask(repeat<Block::kSlices, 2>(), 0, [&](int, int slice, int side) {
        const auto weights =
            MakeArray<2>([&](int half) { return block.Exact(slice, 2 * side + half); });
        const int k = 16 * slice + 8 * side + 2 * holder;
        sums.ForEachPair([&](int half, int, int row, f32& first, f32& second) {
          const auto x = LoadPack<2>(rows.Chunk(row, k / 4) + k % 4);
          const auto next = LoadPack<2>(rows.Chunk(row + 1, k / 4) + k % 4);
          HVM_LANES(2) first += weights[half][l] * x[l], second += weights[half][l] * next[l];
        });
      });
    }
  }

  HVM_INLINE static f32* Partial(int team, int row) {
    return reinterpret_cast<f32*>(SharedMemory()) + (team * P::kTileM + row) * kPitch;
  }

  template <int kRows>
  HVM_INLINE void ShareSums(WarpSums<kRows> sums) const {
    SyncBlock();
    sums.ForEachPair([&](int, int column, int row, f32 first, f32 second) {
      Partial(ring_.Team(), row)[ring_.Column() + column] = first;
      Partial(ring_.Team(), row + 1)[ring_.Column() + column] = second;
    });
    SyncBlock();
  }

  // Starts the epilogue's loads, at a place that is inside even if the task is not.
  HVM_INLINE auto StartStore(int turn) const {
    const Task task = Stores::At(Worker<kThreads>(), turn);
    const Index m = ring_.m() + task.row;
    const int n = ring_.n() + task.column * P::kLanes;
    const int inner_n = Min(n, P::kN - P::kLanes);
    return [task, inside = task.row < P::kTileM && m < ring_.end() && n < P::kN,
            scales = LoadPack<P::kLanes>(ring_.Scales() + inner_n),
            write = problem_.Write(P::Tiles::Row(problem_, Min(m, ring_.end() - 1)), inner_n)] {
      if (!inside) return;
      Pack<f32, P::kLanes> total = {};
      HVM_UNROLL
      for (int team = 0; team < P::kWarpsK; ++team) {
        const auto part = LoadPack<P::kLanes>(Partial(team, task.row) + task.column * P::kLanes);
        HVM_LANES(P::kLanes) total[l] += part[l] * scales[l];
      }
      write(total);
    };
  }

  const P& problem_;
  const Ring ring_;
};

}  // namespace hvm::kernel
