// Matmul and, through its reader of A, convolution.
//
// B is cut into panels of columns, each as wide as the register tile. A task takes a block of rows
// and a few panels. For each step along K it copies that much of A to scratch, and multiplies it by
// each panel into sums that stay in scratch until the epilogue takes them. A few rows
// leave room for many steps of A at once, so that their weights are read in the order of memory.
#pragma once

#include "compiler/kernels/cpu/quantized_product.hpp"
#include "compiler/kernels/cpu/run.hpp"
#include "compiler/kernels/cpu/thin_product.hpp"
#include "compiler/kernels/cpu/tile_product.hpp"

namespace hvm::kernel {

template <typename P>
class Matmul {
 public:
  static HVM_INLINE void Run(const P& problem, i64 row_block, i64 panel_block, i64 batch,
                             void* memory) {
    Scratch& scratch = *static_cast<Scratch*>(memory);
    const i64 row = row_block * problem.BlockRows();
    const int rows = StepSize(row, problem.BlockRows(), problem.M());
    const i64 first_panel = panel_block * problem.BlockPanels();
    const int panels = StepSize(first_panel, problem.BlockPanels(), problem.Panels());

    const bool thin = (kIsQuantized || kHasWeight) && rows <= Thin::kMaxRows;
    const i64 held = thin ? P::kMaxRows / Thin::kMaxRows * P::kDepth : P::kDepth;
    // Where K is 0, one empty step clears the sums.
    for (i64 first = 0; first == 0 || first < problem.K(); first += held) {
      const auto for_each_step = [&](auto visit) HVM_LAMBDA {
        Row* a = scratch.a;
        const i64 end = Min<i64>(first + held, problem.K());
        for (i64 k = first; k == 0 || k < end; k += P::kDepth, a += Thin::kMaxRows) {
          visit(a, k, StepSize(k, P::kDepth, problem.K()));
        }
      };
      for_each_step([&](Row* a, i64 k, int depth) HVM_LAMBDA {
        if constexpr (P::kGathersA) {
          GatherA(problem, a, batch, row, rows, k, depth);
        } else {
          CopyA(problem, a, batch, row, rows, k, depth);
        }
        if constexpr (kIsQuantized) ClearEndOfGroup(a, rows, depth);
      });
      for (int j = 0; j < panels; ++j) {
        const i64 panel = first_panel + j;
        f32* const sums = scratch.sums[j][0];
        if (thin) {
          for_each_step([&](Row* a, i64 k, int depth) HVM_LAMBDA {
            if constexpr (kIsQuantized) {
              Quantized::Run(a[0], Blocks(problem, panel, k), sums, rows, depth, k > 0);
            } else if constexpr (kHasWeight) {
              Thin::Run(a[0], Weight(problem, batch, panel, k), sums, rows, depth, k > 0);
            }
          });
          continue;
        }
        const int depth = StepSize(first, P::kDepth, problem.K());
        const f32* const b = Panel(problem, scratch, batch, panel, first, depth);
        const f32* upcoming = b;
        if constexpr (kWeightIsReady) {
          upcoming = j + 1 < panels ? Weight(problem, batch, panel + 1, first)
                                    : Weight(problem, batch, first_panel, first + depth);
        }
        Product::Run(scratch.a[0], b, sums, rows, depth, first > 0, upcoming);
      }
    }

    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < panels; ++j) {
        const i64 column = (first_panel + j) * kWidth;
        const int columns = StepSize(column, kWidth, problem.N());
        if constexpr (kIsQuantized) {
          const f32* const scales = PanelsOf(problem).Scales() + column;
          HVM_LANES(kWidth) scratch.sums[j][i][l] *= scales[l];
        }
        HVM_RUNS(P, C)::Write(problem, scratch.sums[j][i], column, columns, batch, row + i);
      }
    }
  }

 private:
  // The padding keeps the rows of a strip out of each other's cache sets.
  static constexpr int kRowStride = P::kDepth + kCacheLineFloats;
  using Product = TileProduct<P::kLanes, P::kVectors, P::kTileRows, kRowStride, 1>;
  using Thin = ThinProduct<P::kLanes, P::kVectors, kRowStride>;
  static constexpr int kWidth = Product::kWidth;

  // Never instantiated for a problem without a Format.
  using Quantized = QuantizedProduct<P, kRowStride>;

  static constexpr bool kIsQuantized = requires { typename P::Format; };
  static constexpr bool kHasWeight = requires(P problem) { problem.weight; };
  static constexpr bool kWeightIsReady =
      requires(P problem, const f32* floats) { floats = problem.weight; };

  using Row = f32[kRowStride];
  struct Scratch {
    Row a[P::kMaxRows];
    f32 b[P::kDepth][kWidth];
    f32 sums[P::kMaxPanels][P::kMaxRows][kWidth];
  };
  static_assert(sizeof(Scratch) == P::kScratchBytes);

  static HVM_INLINE void CopyA(const P& problem, Row* a, i64 batch, i64 row, int rows, i64 k,
                               int depth) {
    for (int i = 0; i < rows; ++i) {
      HVM_RUNS(P, A)::Read(problem, a[i], k, depth, batch, row + i);
    }
    if (rows % 2 != 0) HVM_LANES(P::kDepth) a[rows][l] = 0;
  }

  // For an A such as an image of three channels. Several rows share the arithmetic on each k.
  static HVM_INLINE void GatherA(const P& problem, Row* a, i64 batch, i64 row, int rows, i64 k,
                                 int depth) {
    constexpr int kTogether = 4;
    static_assert(P::kMaxRows % kTogether == 0);
    for (int first = 0; first < rows; first += kTogether) {
      HVM_LANES(depth) {
#pragma GCC unroll 4
        for (int i = 0; i < kTogether; ++i) {
          a[first + i][l] = problem.ASingle(batch, row + Min(first + i, rows - 1), k + l)[0];
        }
      }
    }
  }

  // The weight is stored as [batch, panel, k, column].
  static HVM_INLINE auto* Weight(const P& problem, i64 batch, i64 panel, i64 k) {
    const i64 index = P::kWeightIsBatched ? batch * problem.Panels() + panel : panel;
    return problem.weight + (index * problem.K() + k) * kWidth;
  }

  static HVM_INLINE auto PanelsOf(const P& problem) {
    return typename Quantized::Panels(problem.quantized, problem.K(), problem.N());
  }
  static HVM_INLINE const u8* Blocks(const P& problem, i64 panel, i64 k) {
    return PanelsOf(problem).Block(panel, k / kGroupSize);
  }

  static HVM_INLINE void ClearEndOfGroup(Row* a, int rows, int depth) {
    for (int k = depth; k % kGroupSize != 0; ++k) {
      for (int i = 0; i < rows; ++i) a[i][k] = 0;
    }
  }

  // The rows [k, k + depth) of a panel, as dense floats.
  static HVM_INLINE const f32* Panel(const P& problem, Scratch& scratch, i64 batch, i64 panel,
                                     i64 k, int depth) {
    if constexpr (kWeightIsReady) {
      return Weight(problem, batch, panel, k);
    } else if constexpr (kIsQuantized) {
      Quantized::Unpack(Blocks(problem, panel, k), scratch.b[0], depth);
    } else if constexpr (kHasWeight) {
      const auto* const narrow = Weight(problem, batch, panel, k);
      for (i64 i = 0; i < depth; ++i) {
        HVM_LANES(kWidth) scratch.b[i][l] = Widen(narrow[i * kWidth + l]);
      }
    } else {
      const int columns = StepSize(panel * kWidth, kWidth, problem.N());
      for (int i = 0; i < depth; ++i) {
        if (columns < kWidth) HVM_LANES(kWidth) scratch.b[i][l] = 0;
        HVM_RUNS(P, B)::Read(problem, scratch.b[i], panel * kWidth, columns, batch, k + i);
      }
    }
    return scratch.b[0];
  }
};

}  // namespace hvm::kernel
