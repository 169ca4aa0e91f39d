// Matmul and, through its reader of A, convolution, of floats or of bytes.
//
// B is cut into panels of columns, each as wide as the register tile. A task takes a block of rows
// and a few panels. For each step along K it finds or copies that much of A, and multiplies it by
// each panel into sums that stay in scratch until the epilogue takes them.
#pragma once

#include "compiler/kernels/cpu/left_operand.hpp"
#include "compiler/kernels/cpu/quantized_product.hpp"
#include "compiler/kernels/cpu/thin_product.hpp"

namespace hvm::kernel {

template <typename P>
class Matmul {
 public:
  HVM_INLINE Matmul(const P& problem, i64 row_block, i64 panel_block, i64 batch, void* scratch)
      : problem_(problem),
        scratch_(*static_cast<Scratch*>(scratch)),
        batch_(batch),
        row_(row_block * problem.BlockRows()),
        rows_(StepSize(row_, problem.BlockRows(), problem.M())),
        first_panel_(panel_block * problem.BlockPanels()),
        panels_(StepSize(first_panel_, problem.BlockPanels(), problem.Panels())) {
    if constexpr (kGathers) FindExpert(row_block);
  }

  HVM_INLINE void Run() {
    if (kGathers && rows_ == 0) return;
    if (P::kStreams && rows_ <= kThinRows) {
      if constexpr (P::kStreams) StreamWeights();
    } else {
      MultiplyTiles();
    }
    Finish();
  }

 private:
  using Dot = typename P::Dot;
  using Word = typename Dot::Word;
  using Right = typename Dot::Right;
  using Product = TileProduct<Dot, P::kLanes, P::kVectors, P::kTileRows>;
  static constexpr int kWidth = Product::kWidth;

  using Copied = CopiedRows<P>;
  using Thin = ThinProduct<P::kLanes, P::kVectors, Copied::kRowStride>;
  // Never instantiated for a problem without a Format.
  using Quantized = QuantizedProduct<P, Copied::kRowStride>;

  static constexpr bool kIsQuantized = requires { typename P::Format; };
  static constexpr bool kGathers = requires { P::kExperts; };
  static constexpr bool kHasWeight = requires(P problem) { problem.weight; };
  static constexpr bool kWeightIsReady =
      requires(P problem, const Right* ready) { ready = problem.weight; };

  struct Scratch {
    Word sums[P::kMaxPanels][P::kMaxRows][kWidth];
    Right b[P::kDepth * kWidth];
    union {
      Copied copied;
      typename Either<P::kInPlace, AddressedRows<P>, Copied>::Type a;
    };
  };
  static_assert(sizeof(Scratch) <= P::kScratchBytes);

  // The rows of a gathered matmul are sorted by expert, and each expert has blocks of its own. The
  // expert is the batch.
  HVM_INLINE void FindExpert(i64 row_block) {
    rows_ = 0;
    for (int expert = 0; expert < P::kExperts; ++expert) {
      const i64 start = problem_.starts[expert];
      const i64 end = problem_.starts[expert + 1];
      const i64 blocks = (end - start + problem_.BlockRows() - 1) / problem_.BlockRows();
      if (row_block < blocks) {
        batch_ = expert;
        row_ = start + row_block * problem_.BlockRows();
        rows_ = StepSize(row_, problem_.BlockRows(), end);
        return;
      }
      row_block -= blocks;
    }
  }

  HVM_INLINE i64 RowOfC(int i) const {
    if constexpr (kGathers) return problem_.order[row_ + i];
    return row_ + i;
  }

  // Calls visit(k, depth) for each step that starts in [begin, end). Where K is 0, one empty step
  // clears the sums.
  HVM_INLINE void ForEachStep(i64 begin, i64 end, const auto& visit) const {
#pragma GCC unroll 1
    for (i64 k = begin; k == 0 || k < end; k += P::kDepth) {
      visit(k, StepSize(k, P::kDepth, problem_.K()));
    }
  }

  HVM_INLINE void MultiplyTiles() {
    ForEachStep(0, problem_.K(), [&](i64 k, int depth) HVM_LAMBDA {
      const auto a = scratch_.a.Step(problem_, batch_, row_, rows_, k, depth);
      for (int j = 0; j < panels_; ++j) {
        const Right* const b = Panel(first_panel_ + j, k, depth);
        const Right* upcoming = b;
        if constexpr (kWeightIsReady) {
          upcoming =
              j + 1 < panels_ ? Weight(first_panel_ + j + 1, k) : Weight(first_panel_, k + depth);
        }
        Product::Run(a, reinterpret_cast<const Word*>(b), scratch_.sums[j][0], rows_, k > 0,
                     reinterpret_cast<const Word*>(upcoming));
      }
    });
  }

  // A few rows leave room for many steps of A at once, so weights are read in the order of memory.
  HVM_INLINE void StreamWeights() {
    constexpr i64 kHeld = P::kMaxRows / kThinRows * P::kDepth;
    for (i64 first = 0; first == 0 || first < problem_.K(); first += kHeld) {
      const i64 end = Min<i64>(first + kHeld, problem_.K());
      const auto slot = [&](i64 k) HVM_LAMBDA { return int((k - first) / P::kDepth * kThinRows); };
      ForEachStep(first, end, [&](i64 k, int depth) HVM_LAMBDA {
        auto* const a = scratch_.copied.Copy(problem_, slot(k), batch_, row_, rows_, k, depth);
        if constexpr (kIsQuantized) Quantized::Prepare(a[0], rows_, depth);
      });
      for (int j = 0; j < panels_; ++j) {
        ForEachStep(first, end, [&](i64 k, int depth) HVM_LAMBDA {
          const f32* const a = scratch_.copied.At(slot(k))[0];
          f32* const sums = scratch_.sums[j][0];
          if constexpr (kIsQuantized) {
            Quantized::Run(a, Blocks(first_panel_ + j, k), sums, rows_, depth, k > 0);
          } else {
            Thin::Run(a, Weight(first_panel_ + j, k), sums, rows_, depth, k > 0);
          }
        });
      }
    }
  }

  HVM_INLINE void Finish() {
    for (int i = 0; i < rows_; ++i) {
      for (int j = 0; j < panels_; ++j) {
        const i64 column = (first_panel_ + j) * kWidth;
        auto* const sums = reinterpret_cast<typename P::Sum*>(scratch_.sums[j][i]);
        if constexpr (kIsQuantized) HVM_LANES(kWidth) sums[l] *= QuantizedB().Scales()[column + l];
        HVM_RUNS(P, C)::Write(problem_, sums, column, StepSize(column, kWidth, problem_.N()),
                              batch_, RowOfC(i));
      }
    }
  }

  static HVM_INLINE i64 InWholeWords(i64 depth) {
    return (depth + Dot::kInWord - 1) / Dot::kInWord * Dot::kInWord;
  }

  // The weight is stored as [batch, panel, word along K, column, factor in the word].
  HVM_INLINE auto* Weight(i64 panel, i64 k) const {
    const i64 index = P::kWeightIsBatched ? batch_ * problem_.Panels() + panel : panel;
    return problem_.weight + (index * InWholeWords(problem_.K()) + k) * kWidth;
  }

  HVM_INLINE auto QuantizedB() const {
    return typename Quantized::Panels(problem_.quantized, problem_.K(), problem_.N(),
                                      kGathers ? batch_ : 0);
  }
  HVM_INLINE const u8* Blocks(i64 panel, i64 k) const {
    return QuantizedB().Block(panel, k / kGroupSize);
  }

  // The rows [k, k + depth) of a panel, as the product takes them.
  HVM_INLINE const Right* Panel(i64 panel, i64 k, int depth) {
    Right* const b = scratch_.b;
    if constexpr (kWeightIsReady) {
      return Weight(panel, k);
    } else if constexpr (kIsQuantized) {
      Quantized::Unpack(Blocks(panel, k), b, depth);
    } else if constexpr (kHasWeight) {
      const auto* const narrow = Weight(panel, k);
      HVM_LANES(int(InWholeWords(depth)) * kWidth) b[l] = Widen(narrow[l]);
    } else {
      const int columns = StepSize(panel * kWidth, kWidth, problem_.N());
      for (int first = 0; first < depth; first += Dot::kInWord) {
        Right rows[Dot::kInWord][kWidth] = {};
        for (int i = 0; i < Min(Dot::kInWord, depth - first); ++i) {
          HVM_RUNS(P, B)::Read(problem_, rows[i], panel * kWidth, columns, batch_, k + first + i);
        }
        HVM_LANES(kWidth) {
          for (int i = 0; i < Dot::kInWord; ++i)
            b[first * kWidth + l * Dot::kInWord + i] = rows[i][l];
        }
      }
    }
    return b;
  }

  const P& problem_;
  Scratch& scratch_;
  i64 batch_, row_;
  int rows_;
  const i64 first_panel_;
  const int panels_;
};

}  // namespace hvm::kernel
