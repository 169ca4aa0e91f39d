// A tile scheduler says which part of a matmul's result a tile's number stands for. The templates
// know nothing else of batches, of experts or of the order of tiles. Each has:
//
//   Place(problem, number)   that tile
//   Row(problem, i)          the row of A and of C that is the i-th in the order of the tiles
//   Rows<kThreads, Shared>   the same, by a tile's own rows, for a thread that helps to Fill one
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

// Whether a router has chosen each row's B. Then there is what codegen::AddGathering adds.
template <typename P>
inline constexpr bool kGathers = requires { P::kExperts; };

template <typename Index>
struct PlacedTile {
  Index batch;  // It selects B.
  Index m, n;   // The first row and column.
  Index end;    // Of the rows that share this B.
};

// For a dense or batched matmul. Tiles go down a band of rows and then across it, so those that run
// together share both operands in L2.
template <typename P>
struct BatchedTiles {
  HVM_INLINE static u32 Count(const P& problem) {
    return problem.Batches() * CeilDiv(problem.M(), P::kTileM) * CeilDiv(problem.N(), P::kTileN);
  }

  HVM_INLINE static auto Place(const P& problem, u32 number) {
    using Index = typename P::Index;
    constexpr u32 kBand = 2048 / P::kTileM;  // In tiles.
    const u32 across = CeilDiv(problem.N(), P::kTileN);
    const u32 down = CeilDiv(problem.M(), P::kTileM);
    const u32 batch = problem.Batches() == 1 ? 0 : number / (across * down);
    const u32 tile = number - batch * across * down;
    const u32 top = tile / (kBand * across) * kBand;
    const u32 height = Min(down - top, kBand);
    return PlacedTile<Index>{Index(batch), Index(top + (tile - top * across) % height) * P::kTileM,
                             Index((tile - top * across) / height) * P::kTileN, problem.M()};
  }

  template <typename Index>
  HVM_INLINE static Index Row(const P&, Index i) {
    return i;
  }

  template <int kThreads, typename Shared>
  struct Rows {
    typename P::Index m;

    HVM_INLINE Rows(const P&, const PlacedTile<typename P::Index>& tile) : m(tile.m) {}
    HVM_INLINE auto operator[](int row) const { return m + row; }
  };
};

// For a grouped matmul, whose rows are sorted by expert. A tile has one expert's, so their number
// is data: the grid has room for the most that there can be, and the last are empty.
template <typename P>
struct GroupedTiles {
  // Each warp counts the experts' tiles for itself. Which weights a tile needs is known only once
  // the kernel before has ended.
  HVM_INLINE static auto Place(const P& problem, u32 number) {
    using Index = typename P::Index;
    constexpr int kEach = CeilDiv(P::kExperts, 32);
    const u32 across = CeilDiv(problem.N(), P::kTileN);
    const int first = Worker<32>() * kEach;
    WaitForPredecessor();
    const auto starts = MakeArray<kEach + 1>(
        [&](int i) { return u32(problem.starts[Min(first + i, int(P::kExperts))]); });
    const auto tiles_of = [&](int i) { return CeilDiv(starts[i + 1] - starts[i], P::kTileM); };
    u32 own = 0;
    HVM_LANES(kEach) own += tiles_of(l);
    // Counted from an expert's first tile. It wraps round for the experts after the one sought.
    u32 down = number / across - SumOfEarlierLanes(own);
    u32 expert = 0, m = 0, end = 0;
    HVM_LANES(kEach) {
      if (down < tiles_of(l)) {
        expert = first + l, m = starts[l] + down * P::kTileM, end = starts[l + 1];
      }
      down -= tiles_of(l);
    }
    return PlacedTile<Index>{Index(WarpMax(expert)), Index(WarpMax(m)),
                             Index(number % across) * P::kTileN, Index(WarpMax(end))};
  }

  template <typename Index>
  HVM_INLINE static Index Row(const P& problem, Index i) {
    return problem.order[i];
  }

  // A thread has the same rows at every step of K, and keeps them in registers.
  template <int kThreads, typename Shared>
  struct Rows {
    using Index = typename P::Index;
    using Chunks = cover<Shared::kRows, Shared::kChunks, kThreads>;
    static_assert(kThreads % Shared::kChunks == 0);

    i32 rows[Chunks::kTurns];

    HVM_INLINE Rows(const P& problem, const PlacedTile<Index>& tile) {
      HVM_LANES(Chunks::kTurns) {
        const Index i = tile.m + Chunks::At(Worker<kThreads>(), l).row;
        rows[l] = Row(problem, Max<Index>(Min(i, tile.end - 1), 0));
      }
    }
    HVM_INLINE Index operator[](int row) const {
      return rows[Chunks::kTurns == 1 ? 0 : u32(row) / (kThreads / Shared::kChunks)];
    }
  };
};

}  // namespace hvm::kernel
