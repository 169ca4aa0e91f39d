// A product with so few rows that it waits only for its weights, as in decoding. They are read once
// and in order, well behind a prefetch, and never copied.
#pragma once

#include "compiler/kernels/cpu/tile_product.hpp"

namespace hvm::kernel {

inline constexpr int kThinRows = 4;
// How far ahead of a stream of weights its prefetches run.
inline constexpr int kPrefetchBytes = 4096;

template <int kBytes>
HVM_INLINE void PrefetchAhead(const void* weights) {
#pragma GCC unroll 4
  for (int byte = 0; byte < kBytes; byte += kCacheLineBytes) {
    __builtin_prefetch(static_cast<const char*>(weights) + kPrefetchBytes + byte, 0, 2);
  }
}

// As TileProduct, but B may be of any float type.
template <int kLanes, int kVectors, int kRowStride>
class ThinProduct {
 public:
  // Rounds 3 rows up to 4, for which A and C must have room.
  static HVM_INLINE void Run(const f32* a, const auto* b, f32* c, int rows, int depth,
                             bool accumulate) {
    if (rows == 1) return Strip<1>(a, b, c, depth, accumulate);
    if (rows == 2) return Strip<2>(a, b, c, depth, accumulate);
    Strip<kThinRows>(a, b, c, depth, accumulate);
  }

 private:
  static constexpr int kWidth = kLanes * kVectors;

  template <int kHeight, typename T>
  static HVM_NOINLINE void Strip(const f32* a, const T* b, f32* c, int depth, bool accumulate) {
    Vector<f32, kLanes> sums[kHeight * kVectors] = {};
    for (i64 k = 0; k < depth; ++k, b += kWidth) {
      PrefetchAhead<sizeof(T) * kWidth>(b);
      // A whole row at once: the compiler would widen one vector in halves, which stalls its load.
      f32 wide[kWidth];
      HVM_LANES(kWidth) wide[l] = Widen(b[l]);
#pragma GCC unroll 16
      for (int i = 0; i < kHeight * kVectors; ++i) {
        sums[i] +=
            a[i / kVectors * kRowStride + k] * LoadVector<kLanes>(wide + i % kVectors * kLanes);
      }
    }
    StoreSums(c, sums, accumulate);
  }
};

}  // namespace hvm::kernel
