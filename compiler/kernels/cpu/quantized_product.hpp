// Products with a panel of quantised weights, which are unpacked in registers.
//
// A block starts with its grids, as rows of one word for each column: a step and a shift as two
// bf16, or each as an f32. Codes of 8 bits follow as a row of bytes for each k, which widen as they
// are loaded. Of codes of 4 bits a word has its column's next eight, so they need no shuffle.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"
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

  // As ThinProduct, on whole groups, to the end of which A must have numbers.
  static HVM_INLINE void Run(const f32* a, const u8* blocks, f32* c, int rows, int depth,
                             bool accumulate) {
    if (rows == 1) return Strip<1>(a, blocks, c, depth, accumulate);
    if (rows == 2) return Strip<2>(a, blocks, c, depth, accumulate);
    Strip<4>(a, blocks, c, depth, accumulate);
  }

  // Writes the weights of whole groups as dense floats, for many rows to share.
  static HVM_NOINLINE void Unpack(const u8* blocks, f32* b, int depth) {
    Vector* const rows = reinterpret_cast<Vector*>(b);
    ForEachVector(blocks, depth, [&](i64 k, int turn, int vector, Vector weights) HVM_LAMBDA {
      rows[(k + turn) * kVectors + vector] = weights;
    });
  }

 private:
  static constexpr int kTurns = 32 / Format::kBits;
  static constexpr int kGridVectors = Format::kGridWords * kVectors;
  static constexpr int kLineBytes = 64;
  static constexpr int kPrefetchBytes = 4096;
  typedef f32 Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  typedef i32 Words __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

  // In a template, GCC 12 sees that its typedefs are vectors only if they are deduced.
  static HVM_INLINE Vector Codes(const auto* row, int turn, int vector) {
    auto words = row[vector];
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
    return __builtin_convertvector(words, Vector);
  }

  // The bits of each sign-extended code move to where an f32 has them.
  static HVM_INLINE Vector FloatCodes(auto words) {
    constexpr int kPlace = 23 - Format::kMantissaBits;
    constexpr i32 kSign = i32(0x80000000);
    constexpr i32 kMagnitude = ((1 << (Format::kBits - 1)) - 1) << kPlace;
    const auto power_of_two = [](int exponent) { return BitCast<f32>((127 + exponent) << 23); };
    if constexpr (Format::kBits == 8) {
      // A product makes up for the exponent's bias.
      return Vector(words << kPlace & (kSign | kMagnitude)) * power_of_two(127 - Format::kBias);
    }
    // Here subnormals are common, and a product of one is slow. Each is read as if it had a leading
    // one, which is then taken off. That would only increase any other code.
    const Vector normal = Vector((words << kPlace & kMagnitude) + ((127 - Format::kBias) << 23));
    const Vector subnormal = 2 * normal - power_of_two(1 - Format::kBias);
    return Vector(decltype(words)(subnormal < normal ? subnormal : normal) | (words & kSign));
  }

  static HVM_INLINE Vector OnGrid(Vector codes, const auto* grid) {
    if constexpr (Format::kWideGrids) {
      return Format::OnGrid(codes, Vector(grid[0]), Vector(grid[kGridVectors - kVectors]));
    } else {
      return Format::OnGrid(codes, Vector(*grid << 16), Vector(*grid & ~0xffff));
    }
  }

  // Calls visit(k, turn, vector, weights) for the row k + turn, where `turn` is a constant.
  template <typename Visit>
  static HVM_INLINE void ForEachVector(const u8* blocks, int depth, Visit visit) {
    const Words* row = reinterpret_cast<const Words*>(blocks);
    for (i64 start = 0; start < depth; start += kGroupSize) {
      const Words* const grids = row;
      row += Format::kGrids * kGridVectors;
#pragma GCC unroll 1
      for (i64 k = start; k < start + kGroupSize; k += kTurns, row += kVectors) {
        const i64 grid = Format::kGrids > 1 ? (k - start) * Format::kGrids / kGroupSize : 0;
#pragma GCC unroll 4
        for (int byte = 0; byte < 4 * kWidth; byte += kLineBytes) {
          __builtin_prefetch(reinterpret_cast<const char*>(row) + kPrefetchBytes + byte, 0, 2);
        }
#pragma GCC unroll 32
        for (int i = 0; i < kTurns * kVectors; ++i) {
          const int turn = i / kVectors;
          const int vector = i % kVectors;
          Vector weights = Codes(row, turn, vector);
          if constexpr (Format::kGrids > 0) {
            weights = OnGrid(weights, grids + grid * kGridVectors + vector);
          }
          visit(k, turn, vector, weights);
        }
      }
    }
  }

  template <int kHeight>
  static HVM_NOINLINE void Strip(const f32* a, const u8* blocks, f32* c, int depth,
                                 bool accumulate) {
    // One row alone would wait for each addition, so it keeps two sets of sums.
    constexpr int kSets = kHeight == 1 ? 2 : 1;
    Vector sums[kSets][kHeight * kVectors] = {};
    ForEachVector(blocks, depth, [&](i64 k, int turn, int vector, Vector weights) HVM_LAMBDA {
#pragma GCC unroll 4
      for (int i = 0; i < kHeight; ++i) {
        sums[turn % kSets][i * kVectors + vector] += a[i * kRowStride + k + turn] * weights;
      }
    });
    Vector* const tile = reinterpret_cast<Vector*>(c);
#pragma GCC unroll 16
    for (int i = 0; i < kHeight * kVectors; ++i) {
      const Vector sum = kSets == 1 ? sums[0][i] : sums[0][i] + sums[kSets - 1][i];
      tile[i] = accumulate ? tile[i] + sum : sum;
    }
  }
};

}  // namespace hvm::kernel
