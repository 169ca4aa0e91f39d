// The register-blocked product at the heart of matmul and attention.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"

namespace hvm::kernel {

inline constexpr int kCacheLineFloats = 16;

// C (+)= A * B, where B and C are dense and `kVectors` registers of `kLanes` floats wide, and the
// element (i, k) of A is at i * kRowStride + k * kDepthStride. `kRows` rows of C stay in registers.
template <int kLanes, int kVectors, int kRows, int kRowStride, int kDepthStride>
class TileProduct {
 public:
  static constexpr int kWidth = kLanes * kVectors;

  // Rounds `rows` up to an even number, for which A and C must have room. Meanwhile it prefetches
  // as much as B holds from `upcoming`, which may be any address.
  static HVM_INLINE void Run(const f32* a, const f32* b, f32* c, int rows, int depth,
                             bool accumulate, const f32* upcoming) {
    const f32* const upcoming_end = upcoming + depth * kWidth;
    int row = 0;
    for (; row + kRows <= rows + 1; row += kRows) {
      Strip<kRows>(a + row * kRowStride, b, c + row * kWidth, depth, accumulate,
                   upcoming < upcoming_end ? upcoming : b);
      upcoming += depth * kCacheLineFloats;
    }
    for (; row < rows; row += 2) {
      Strip<2>(a + row * kRowStride, b, c + row * kWidth, depth, accumulate, b);
    }
  }

 private:
  static_assert(kRows % 2 == 0);
  typedef f32 Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

  template <int kHeight>
  static HVM_NOINLINE void Strip(const f32* a, const f32* b, f32* c, int depth, bool accumulate,
                                 const f32* upcoming) {
    Vector* const tile = reinterpret_cast<Vector*>(c);
    Vector sums[kHeight * kVectors];
#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kVectors; ++i) sums[i] = Vector{};

    for (i64 k = 0; k < depth; ++k) {
      __builtin_prefetch(upcoming + k * kCacheLineFloats, 0, 2);
      const Vector* const row = reinterpret_cast<const Vector*>(b + k * kWidth);
#pragma GCC unroll 32
      for (int i = 0; i < kHeight * kVectors; ++i) {
        sums[i] += a[i / kVectors * kRowStride + k * kDepthStride] * row[i % kVectors];
      }
    }

#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kVectors; ++i) tile[i] = accumulate ? tile[i] + sums[i] : sums[i];
  }
};

}  // namespace hvm::kernel
