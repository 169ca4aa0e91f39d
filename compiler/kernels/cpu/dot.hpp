// The step that a product repeats: each lane of the sums takes in the dot product of a word of A,
// which all lanes share, and its own word of B. A word is four bytes, and holds `kInWord` factors.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"

namespace hvm::kernel {

struct FloatDot {
  using Left = f32;
  using Right = f32;
  using Word = f32;
  static constexpr int kInWord = 1;

  template <typename V>
  static HVM_INLINE V Add(V sums, f32 a, V b) {
    return sums + a * b;
  }
};

// Four unsigned bytes by four signed ones. It needs VNNI: pmaddubsw would saturate.
struct ByteDot {
  using Left = u8;
  using Right = i8;
  using Word = u32;
  static constexpr int kInWord = 4;

  template <typename V>
  static HVM_INLINE V Add(V sums, u32 a, V b) {
    if constexpr (sizeof(V) == 64) {
      asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(V{} + a), "v"(b));
    } else {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(V{} + a), "x"(b));
    }
    return sums;
  }
};

// Bytes that were widened to 16 bits, in pairs.
struct PairDot {
  using Left = i16;
  using Right = i16;
  using Word = u32;
  static constexpr int kInWord = 2;

  template <typename V>
  static HVM_INLINE V Add(V sums, u32 a, V b) {
#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
    V products;
    asm("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(V{} + a), "v"(b));
    return sums + products;
#else
    using Signed = Vector<i32, sizeof(V) / 4>;
    return sums + V(i16(a) * (Signed(b << 16) >> 16) + i16(a >> 16) * (Signed(b) >> 16));
#endif
  }
};

}  // namespace hvm::kernel
