// The register-blocked product at the heart of matmul and attention.
#pragma once

#include "compiler/kernels/cpu/dot.hpp"

namespace hvm::kernel {

// An A whose word (i, k) is at i * kRowStride + k * kDepthStride.
template <typename Word, int kRowStride, int kDepthStride = 1>
struct StridedRows {
  static constexpr int kStep = kDepthStride;
  static constexpr int runs = 1;

  HVM_INLINE StridedRows From(int row) const { return {words + row * kRowStride, depth}; }
  HVM_INLINE const Word* Start(int row, int) const { return words + row * kRowStride; }

  const Word* words;
  int depth;
};

// An A that is read where it lies: each row is some runs of `kDepth` adjacent words, and a table
// says where each starts. For a convolution, this is the indirect algorithm.
template <typename Word, int kDepth, int kMaxRuns>
struct IndirectRows {
  using Starts = const Word* [kMaxRuns];
  static constexpr int kStep = 1;
  static constexpr int depth = kDepth;

  HVM_INLINE IndirectRows From(int row) const { return {table + row, runs}; }
  HVM_INLINE const Word* Start(int row, int run) const { return table[row][run]; }

  const Starts* table;
  int runs;
};

template <typename Word, typename V, int kCount>
HVM_INLINE void StoreSums(Word* c, const V (&sums)[kCount], bool accumulate) {
  constexpr int kLanes = sizeof(V) / sizeof(Word);
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i, c += kLanes) {
    StoreVector(c, accumulate ? LoadVector<kLanes>(c) + sums[i] : sums[i]);
  }
}

// C (+)= A * B, where B and C are dense and `kVectors` registers of `kLanes` words wide. `kRows`
// rows of C stay in registers.
template <typename Dot, int kLanes, int kVectors, int kRows>
class TileProduct {
  using Word = typename Dot::Word;

 public:
  static constexpr int kWidth = kLanes * kVectors;

  // Rounds `rows` up to an even number, for which A and C must have room. Meanwhile it prefetches
  // as much as B holds from `upcoming`, which may be any address.
  static HVM_INLINE void Run(auto a, const Word* b, Word* c, int rows, bool accumulate,
                             const Word* upcoming) {
    const int depth = a.runs * a.depth;
    const Word* const upcoming_end = upcoming + depth * kWidth;
    int row = 0;
    for (; row + kRows <= rows + 1; row += kRows) {
      Strip<kRows>(a.From(row), b, c + row * kWidth, accumulate,
                   upcoming < upcoming_end ? upcoming : b);
      upcoming += depth * kLineWords;
    }
    for (; row < rows; row += 2) Strip<2>(a.From(row), b, c + row * kWidth, accumulate, b);
  }

 private:
  static_assert(kRows % 2 == 0);
  static constexpr int kLineWords = kCacheLineBytes / sizeof(Word);

  template <int kHeight, typename Rows>
  static HVM_NOINLINE void Strip(Rows a, const Word* b, Word* c, bool accumulate,
                                 const Word* upcoming) {
    Vector<Word, kLanes> sums[kHeight * kVectors];
#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kVectors; ++i) sums[i] = Vector<Word, kLanes>{};

#pragma GCC unroll 1
    for (int run = 0; run < a.runs; ++run) {
#pragma GCC unroll 4
      for (i64 k = 0; k < a.depth; ++k, b += kWidth, upcoming += kLineWords) {
        __builtin_prefetch(upcoming, 0, 2);
#pragma GCC unroll 32
        for (int i = 0; i < kHeight * kVectors; ++i) {
          sums[i] = Dot::Add(sums[i], a.Start(i / kVectors, run)[k * Rows::kStep],
                             LoadVector<kLanes>(b + i % kVectors * kLanes));
        }
      }
    }
    StoreSums(c, sums, accumulate);
  }
};

}  // namespace hvm::kernel
