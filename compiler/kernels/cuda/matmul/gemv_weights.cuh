// How a GEMV reads its weights. A reader knows one layout of them, and has:
//
//   kStep                 the values of K that a warp takes in a round
//   kStageBytes           what a round of a tile takes in shared memory
//   ForEachRun(problem, matrix, column, round, visit)
//                         calls visit(offset in the stage, address, bytes) for each contiguous part
//                         of the round, in the tile that starts at `column`
//   Multiply(sums, stage, warp, x)
//                         adds a warp's step. The weights are the left operand, so the sums' rows
//                         are columns of the result, and their columns are tokens
//   Scale(problem, matrix, column)
//                         the factors of P::kLanes columns' totals
//
// `matrix` is an expert's place in a stack of them, and otherwise 0.
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

// Two-byte weights, packed as matmul.cuh has them: `weight` is [step][N][128 bytes], swizzled.
template <typename P>
struct PlainWeights {
  using T = typename P::Element;
  static constexpr int kStep = 64;
  using Tile = SharedTile<T, P::kTileN, kStep>;
  static constexpr int kStageBytes = P::kWarps * Tile::kBytes;

  template <typename Visit>
  HVM_INLINE static void ForEachRun(const P& problem, int matrix, int column, int round,
                                    Visit visit) {
    const int bytes = Min(P::kN - column, P::kTileN) * 128;
    const i64 step = i64(matrix) * CeilDiv(P::kK, kStep) + round * P::kWarps;
    const T* const first = problem.weight + (step * P::kN + column) * kStep;
    HVM_LANES(P::kWarps) {
      if ((round * P::kWarps + l) * kStep < P::kK) {
        visit(l * Tile::kBytes, first + i64(l) * P::kN * kStep, bytes);
      }
    }
  }

  // What to give Multiply as the stage, for a multiple of 16 columns further on in the tile.
  HVM_INLINE static char* FromColumn(char* stage, int column) { return stage + column * 128; }

  template <int kRows, int kTokens, typename X>
  HVM_INLINE static void Multiply(Sums<kRows, kTokens>& sums, char* stage, int warp, const X& x) {
    const Tile tile = {stage + warp * Tile::kBytes};
    const auto right = MakeArray<2>([&](int half) { return x.Fragments(32 * half); });
    ForEachTask(repeat<4, kRows / 16>(), 0, [&](int, int slice, int i) {
      // Half a block of rows is read twice.
      const int row = 16 * i + Lane() % (16 * i + 8 == P::kTileN ? 8 : 16);
      const auto left = LoadMatrices<false>(tile.Chunk(row, 2 * slice + Lane() / 16));
      HVM_LANES(kTokens / 8) {
        const Pack<u32, 4>& b = right[slice / 2][l];
        Mma<T>(sums.blocks[i][l], left, b[slice % 2 * 2], b[slice % 2 * 2 + 1]);
      }
    });
  }

  HVM_INLINE static Pack<f32, P::kLanes> Scale(const P&, int, int) {
    Pack<f32, P::kLanes> ones;
    HVM_LANES(P::kLanes) ones[l] = 1;
    return ones;
  }
};

}  // namespace hvm::kernel
