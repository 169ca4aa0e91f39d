// Quantised weights for a GEMV. See gemv_weights.cuh.
#pragma once

#include "compiler/kernels/cuda/matmul/gemv.cuh"
#include "compiler/kernels/cuda/matmul/quantized_block.cuh"

namespace hvm::kernel {

// A warp takes kGroups at a time, and K has a whole number of such steps. A stage has each panel's
// blocks in turn.
template <typename P, int kGroups>
struct QuantizedWeights {
  using T = typename P::Element;
  using Block = QuantizedBlock<typename P::Format, T>;
  static constexpr int kStep = kGroups * kGroupSize;
  static constexpr int kPanels = P::kTileN / kPanelWidth;
  static constexpr int kGroupsInRound = P::kWarps * kGroups;
  static constexpr int kStageBytes = kPanels * kGroupsInRound * Block::kBytes;

  HVM_INLINE static auto Panels(const P& problem, int matrix) {
    return typename Block::Panels(problem.weight, P::kK, P::kN, matrix);
  }

  template <typename Visit>
  HVM_INLINE static void ForEachRun(const P& problem, int matrix, int column, int round,
                                    Visit visit) {
    const auto weight = Panels(problem, matrix);
    const int first = round * kGroupsInRound;
    const int bytes = Min(int(weight.groups) - first, kGroupsInRound) * Block::kBytes;
    HVM_LANES(kPanels) {
      const int panel = column / kPanelWidth + l;
      if (panel < weight.panels) {
        visit(l * kGroupsInRound * Block::kBytes, weight.Block(panel, first), bytes);
      }
    }
  }

  template <int kRows, int kTokens, typename X>
  HVM_INLINE static void Multiply(Sums<kRows, kTokens>& sums, char* stage, int warp, const X& x) {
    HVM_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      const auto blocks = MakeArray<kPanels>([&](int i) {
        return Block(stage + (i * kGroupsInRound + warp * kGroups + group) * Block::kBytes, Lane());
      });
      const auto right =
          MakeArray<2>([&](int half) { return x.Fragments(group * kGroupSize + 32 * half); });
      ForEachTask(repeat<Block::kSlices, kPanels>(), 0, [&](int, int slice, int i) {
        const auto left = blocks[i].Operand(slice);
        HVM_LANES(kTokens / 8) {
          const Pack<u32, 4>& b = right[slice / 2][l];
          Mma<T>(sums.blocks[i][l], left, b[slice % 2 * 2], b[slice % 2 * 2 + 1]);
        }
      });
    }
  }

  HVM_INLINE static auto Scale(const P& problem, int matrix, int column) {
    return LoadPack<P::kLanes>(Panels(problem, matrix).Scales() + column);
  }
};

}  // namespace hvm::kernel
