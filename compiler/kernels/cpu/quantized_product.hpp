// Products with a panel of quantised weights, which are unpacked in registers.
//
// A block starts with its grids, as rows of one word for each column: a step and a shift as two
// bf16, or each as an f32. Codes of 8 bits follow as a row of bytes for each k, which widen as they
// are loaded. Of codes of 4 bits a word has its column's next eight, so they need no shuffle.
//
// With few rows, whole numbers of 4 bits would be bound by their unpacking, so they get the least
// that there can be: a mask and a conversion. The code's place in its word is made up for in A, by
// a power of two, and the grid is applied once, to the sum of its run.
#pragma once

#include "compiler/kernels/cpu/thin_product.hpp"
#include "compiler/kernels/common/weight_format.hpp"

namespace hvm::kernel {

template <typename P, int kRowStride>
class QuantizedProduct {
  using Format = typename P::Format;
  static constexpr int kLanes = P::kLanes;
  static constexpr int kVectors = P::kVectors;

 public:
  static constexpr int kWidth = kLanes * kVectors;
  using Panels = QuantizedPanels<Format, kWidth>;

  // Makes rows of A ready for Run, in place. The sum of each run goes into the row's padding.
  static HVM_NOINLINE void Prepare(f32* a, int rows, int depth) {
    for (int row = 0; row < rows + rows % 2; ++row, a += kRowStride) {
      for (int k = depth; k % kGroupSize != 0; ++k) a[k] = 0;
      if constexpr (kIsMasked) {
        static_assert(P::kDepth + P::kDepth / kRun <= kRowStride);
        for (int start = 0; start < (depth + kGroupSize - 1) / kGroupSize * kGroupSize;
             start += kRun) {
          Vector<f32, kTurns> sums = {};
          for (f32* word = a + start; word < a + start + kRun; word += kTurns) {
            constexpr f32 kPlaces[] = {1, 0x1p-4, 0x1p-8, 0x1p-12, 0x1p-16, 0x1p-20, 0x1p-24, 1};
            sums += LoadVector<kTurns>(word);
            StoreVector(word, LoadVector<kTurns>(word) * LoadVector<kTurns>(kPlaces));
          }
          f32 total = 0;
          for (int l = 0; l < kTurns; ++l) total += sums[l];
          a[P::kDepth + start / kRun] = total;
        }
      }
    }
  }

  // As ThinProduct, on whole groups.
  static HVM_INLINE void Run(const f32* a, const u8* blocks, f32* c, int rows, int depth,
                             bool accumulate) {
    if (rows == 1) return Strip<1>(a, blocks, c, depth, accumulate);
    if (rows == 2) return Strip<2>(a, blocks, c, depth, accumulate);
    Strip<kThinRows>(a, blocks, c, depth, accumulate);
  }

  // Writes the weights of whole groups as dense floats, for many rows to share.
  static HVM_NOINLINE void Unpack(const u8* blocks, f32* b, int depth) {
    ForEachRun(blocks, depth, [&](i64 start, const i32* grid, const i32* codes) HVM_LAMBDA {
      ForEachVector(start, codes, [&](i64 k, int turn, int vector, const i32* row) HVM_LAMBDA {
        StoreVector(b + (k + turn) * kWidth + vector * kLanes,
                    OnGrid(Codes(row, turn, vector), grid + vector * kLanes));
      });
    });
  }

 private:
  using Floats = Vector<f32, kLanes>;
  using Words = Vector<i32, kLanes>;
  static constexpr bool kIsMasked = Format::kBits == 4 && !Format::kIsFloat;
  static constexpr int kTurns = 32 / Format::kBits;
  // The weights of a column that share a grid.
  static constexpr int kRun = Format::kGrids > 0 ? kGroupSize / Format::kGrids : kGroupSize;
  // What MaskedCodes adds to each code.
  static constexpr f32 kExcess = Format::kIsSigned ? 8 : 0;

  static HVM_INLINE Floats Codes(const i32* row, int turn, int vector) {
    Words words = LoadVector<kLanes>(row + vector * kLanes);
    if constexpr (Format::kBits == 8) {
      const i8* const bytes = reinterpret_cast<const i8*>(row) + turn * kWidth + vector * kLanes;
#pragma GCC unroll 16
      for (int l = 0; l < kLanes; ++l) words[l] = bytes[l];
    } else if constexpr (Format::kIsSigned) {
      words = words << (28 - 4 * turn) >> 28;
    } else {
      words = words >> 4 * turn & 15;
    }
    if constexpr (Format::kIsFloat) return FloatCodes(words);
    return __builtin_convertvector(words, Floats);
  }

  // Unsigned, and left in their place, but for the last, which would be taken for a sign.
  static HVM_INLINE Floats MaskedCodes(const i32* row, int turn, int vector) {
    auto words = Vector<u32, kLanes>(LoadVector<kLanes>(row + vector * kLanes));
    if constexpr (Format::kIsSigned) words ^= 0x88888888;
    return __builtin_convertvector(Words(turn == 7 ? words >> 28 : words & 15U << 4 * turn),
                                   Floats);
  }

  // The bits of each sign-extended code move to where an f32 has them.
  static HVM_INLINE Floats FloatCodes(Words words) {
    constexpr int kPlace = 23 - Format::kMantissaBits;
    constexpr i32 kSign = i32(0x80000000);
    constexpr i32 kMagnitude = ((1 << (Format::kBits - 1)) - 1) << kPlace;
    if constexpr (Format::kBits == 8) {
      // A product makes up for the exponent's bias.
      return Floats(words << kPlace & (kSign | kMagnitude)) * PowerOfTwo(127 - Format::kBias);
    }
    // Here subnormals are common, and a product of one is slow. Each is read as if it had a leading
    // one, which is then taken off. That would only increase any other code.
    const Floats normal = Floats((words << kPlace & kMagnitude) + ((127 - Format::kBias) << 23));
    const Floats subnormal = 2 * normal - PowerOfTwo(1 - Format::kBias);
    return Floats(Words(subnormal < normal ? subnormal : normal) | (words & kSign));
  }

  static HVM_INLINE Floats Step(const i32* grid) {
    if constexpr (Format::kGrids == 0) return Floats{} + 1;
    return Floats(LoadVector<kLanes>(grid) << (Format::kWideGrids ? 0 : 16));
  }

  static HVM_INLINE Floats OnGrid(Floats codes, const i32* grid) {
    if constexpr (Format::kGrids == 0) return codes;
    const Words last = LoadVector<kLanes>(grid + (Format::kGridWords - 1) * kWidth);
    return Format::OnGrid(codes, Step(grid), Floats(Format::kWideGrids ? last : last & ~0xffff));
  }

  // Calls visit(k, grid, codes) for each run.
  static HVM_INLINE void ForEachRun(const u8* blocks, int depth, const auto& visit) {
    constexpr int kGridWords = Format::kGridWords * kWidth;
#pragma GCC unroll 1
    for (i64 start = 0; start < depth; start += kGroupSize, blocks += Panels::kBlockBytes) {
      const i32* const grids = reinterpret_cast<const i32*>(blocks);
      const i32* const codes = grids + Format::kGrids * kGridWords;
      PrefetchAhead<4 * Format::kGrids * kGridWords>(grids);
#pragma GCC unroll 1
      for (int k = 0; k < kGroupSize; k += kRun) {
        visit(start + k, grids + k / kRun * kGridWords, codes + k / kTurns * kWidth);
      }
    }
  }

  // Calls visit(k, turn, vector, row) for the weights at k + turn, where `turn` is a constant.
  static HVM_INLINE void ForEachVector(i64 start, const i32* row, const auto& visit) {
#pragma GCC unroll 1
    for (i64 k = start; k < start + kRun; k += kTurns, row += kWidth) {
      PrefetchAhead<4 * kWidth>(row);
#pragma GCC unroll 32
      for (int i = 0; i < kTurns * kVectors; ++i) visit(k, i / kVectors, i % kVectors, row);
    }
  }

  template <int kHeight>
  static HVM_NOINLINE void Strip(const f32* a, const u8* blocks, f32* c, int depth,
                                 bool accumulate) {
    // One row alone would wait for each addition, so it keeps two sets of sums.
    constexpr int kSets = kHeight == 1 ? 2 : 1;
    Floats totals[kHeight * kVectors] = {};
    ForEachRun(blocks, depth, [&](i64 start, const i32* grid, const i32* codes) HVM_LAMBDA {
      Floats sums[kSets][kHeight * kVectors] = {};
      ForEachVector(start, codes, [&](i64 k, int turn, int vector, const i32* row) HVM_LAMBDA {
        const Floats weights = kIsMasked ? MaskedCodes(row, turn, vector)
                                         : OnGrid(Codes(row, turn, vector), grid + vector * kLanes);
#pragma GCC unroll 4
        for (int i = 0; i < kHeight; ++i) {
          sums[turn % kSets][i * kVectors + vector] += a[i * kRowStride + k + turn] * weights;
        }
      });
#pragma GCC unroll 16
      for (int i = 0; i < kHeight * kVectors; ++i) {
        const Floats sum = kSets == 1 ? sums[0][i] : sums[0][i] + sums[kSets - 1][i];
        if constexpr (kIsMasked) {
          const i32* const own = grid + i % kVectors * kLanes;
          const f32 sum_of_a = a[i / kVectors * kRowStride + P::kDepth + start / kRun];
          totals[i] += sum * Step(own) + sum_of_a * OnGrid(Floats{} - kExcess, own);
        } else {
          totals[i] += sum;
        }
      }
    });
    StoreSums(c, totals, accumulate);
  }
};

}  // namespace hvm::kernel
