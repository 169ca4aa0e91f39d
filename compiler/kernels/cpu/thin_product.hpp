// A product with so few rows that it waits only for its weights, as in decoding. They are read once
// and in order, well behind a prefetch, and never copied.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"

namespace hvm::kernel {

// As TileProduct, but B may be of any float type.
template <int kLanes, int kVectors, int kRowStride>
class ThinProduct {
 public:
  static constexpr int kMaxRows = 4;

  // Rounds 3 rows up to 4, for which A and C must have room.
  static HVM_INLINE void Run(const f32* a, const auto* b, f32* c, int rows, int depth,
                             bool accumulate) {
    if (rows == 1) return Strip<1>(a, b, c, depth, accumulate);
    if (rows == 2) return Strip<2>(a, b, c, depth, accumulate);
    Strip<kMaxRows>(a, b, c, depth, accumulate);
  }

 private:
  static constexpr int kWidth = kLanes * kVectors;
  static constexpr int kLineBytes = 64;
  static constexpr int kPrefetchBytes = 4096;
  typedef f32 Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

  template <int kHeight, typename T>
  static HVM_NOINLINE void Strip(const f32* a, const T* b, f32* c, int depth, bool accumulate) {
    Vector* const tile = reinterpret_cast<Vector*>(c);
    Vector sums[kHeight * kVectors] = {};
    for (i64 k = 0; k < depth; ++k, b += kWidth) {
#pragma GCC unroll 4
      for (int byte = 0; byte < int(sizeof(T)) * kWidth; byte += kLineBytes) {
        __builtin_prefetch(reinterpret_cast<const char*>(b) + kPrefetchBytes + byte, 0, 2);
      }
      // A whole row at once: the compiler would widen one vector in halves, which stalls its load.
      f32 wide[kWidth];
      HVM_LANES(kWidth) wide[l] = Widen(b[l]);
      const Vector* const row = reinterpret_cast<const Vector*>(wide);
#pragma GCC unroll 16
      for (int i = 0; i < kHeight * kVectors; ++i) {
        sums[i] += a[i / kVectors * kRowStride + k] * row[i % kVectors];
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kHeight * kVectors; ++i) tile[i] = accumulate ? tile[i] + sums[i] : sums[i];
  }
};

}  // namespace hvm::kernel
