// How a matmul's task gets its rows of A, one step along K at a time. Either form lives in scratch.
#pragma once

#include "compiler/kernels/cpu/run.hpp"
#include "compiler/kernels/cpu/tile_product.hpp"

namespace hvm::kernel {

// Copies them, and so can compute them on the way.
template <typename P>
class CopiedRows {
  using Left = typename P::Dot::Left;
  using Word = typename P::Dot::Word;
  static constexpr int kInWord = P::Dot::kInWord;

 public:
  // The padding keeps the rows of a strip out of each other's cache sets.
  static constexpr int kRowStride = P::kDepth + kCacheLineBytes / sizeof(Left);
  using Row = Left[kRowStride];

  // Puts the columns [k, k + depth) of these rows in the slots from `slot` on. A float that is left
  // there from before might be slow to multiply, so the rest of a pair of rows is cleared.
  HVM_INLINE Row* Copy(const P& problem, int slot, i64 batch, i64 row, int rows, i64 k, int depth) {
    Fill(problem, rows_ + slot, batch, row, rows, k, depth);
    if (rows % 2 != 0) HVM_LANES(P::kDepth) rows_[slot + rows][l] = 0;
    return rows_ + slot;
  }
  HVM_INLINE Row* At(int slot) { return rows_ + slot; }

  HVM_INLINE auto Step(const P& problem, i64 batch, i64 row, int rows, i64 k, int depth) {
    const Row* const copy = Copy(problem, 0, batch, row, rows, k, depth);
    return StridedRows<Word, kRowStride / kInWord>{reinterpret_cast<const Word*>(copy),
                                                   (depth + kInWord - 1) / kInWord};
  }

 private:
  static HVM_NOINLINE void Fill(P problem, Row* a, i64 batch, i64 row, int rows, i64 k, int depth) {
    if constexpr (P::kRun > 0) {
      for (int i = 0; i < rows; ++i) {
        for (int done = 0; done < depth; done += P::kRun) {
          const auto [from, present] = problem.A(batch, row + i, k + done);
          HVM_LANES(P::kRun) a[i][done + l] = present ? Widen(from[l]) : 0;
        }
      }
    } else if constexpr (P::kGathersA) {
      // For an A whose neighbours lie apart. Several rows share the arithmetic on each k.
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
    } else {
      for (int i = 0; i < rows; ++i) HVM_RUNS(P, A)::Read(problem, a[i], k, depth, batch, row + i);
    }
  }

  Row rows_[P::kMaxRows];
};

// Only notes where their runs of kRun elements start. Those in a convolution's padding are zeros.
template <typename P>
class AddressedRows {
  using Word = typename P::Dot::Word;
  static constexpr int kRunWords = P::kRun / P::Dot::kInWord;
  using Rows = IndirectRows<Word, kRunWords, P::kDepth / P::kRun>;

 public:
  HVM_INLINE Rows Step(const P& problem, i64 batch, i64 row, int rows, i64 k, int depth) {
    static constexpr Word kZeros[kRunWords] = {};
    const int runs = depth / P::kRun;
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 1
      for (int run = 0; run < runs; ++run) {
        const auto [from, present] = problem.A(batch, row + i, (k / P::kRun + run) * P::kRun);
        table_[i][run] = present ? reinterpret_cast<const Word*>(from) : kZeros;
      }
    }
    if (rows % 2 != 0) HVM_LANES(runs) table_[rows][l] = kZeros;
    return {table_, runs};
  }

 private:
  typename Rows::Starts table_[P::kMaxRows];
};

}  // namespace hvm::kernel
