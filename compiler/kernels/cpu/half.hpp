// The two-byte floats, converted without branches so that loops over them are vectorised.
#pragma once

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

HVM_INLINE f32 Widen(bf16 x) { return BitCast<f32>(u32(x.bits) << 16); }

HVM_INLINE bf16 ToBF16(f32 x) {
  const u32 bits = BitCast<u32>(x);
  const u32 nearest_even = bits + 0x7fff + ((bits >> 16) & 1);
  const u32 quiet = bits | 0x400000;
  return {u16(Select(x != x, quiet, nearest_even) >> 16)};
}

// What an f32's exponent field has more than an f16's, in place.
inline constexpr u32 kHalfRebias = (127 - 15) << 23;

HVM_INLINE f32 Widen(f16 x) {
  const u32 bits = x.bits;
  const i32 magnitude = bits & 0x7fff;
  const u32 normal = (magnitude << 13) + Select(magnitude >= 0x7c00, 2 * kHalfRebias, kHalfRebias);
  const u32 subnormal = BitCast<u32>(f32(magnitude) * 0x1p-24F);
  return BitCast<f32>(Select(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

HVM_INLINE f16 ToF16(f32 x) {
  const u32 bits = BitCast<u32>(x);
  const u32 magnitude = bits & 0x7fffffff;
  const f32 size = BitCast<f32>(magnitude);
  const u32 normal = (magnitude - kHalfRebias + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // The last place of 0.5 is 2^-24, as a subnormal's is, so the addition does the rounding.
  const u32 subnormal = BitCast<u32>(size + 0.5F) - BitCast<u32>(0.5F);
  const u32 number = Select(size < 0x1p-14F, subnormal, Min(normal, 0x7c00U));
  return {u16(Select(x != x, 0x7e00U, number) | ((bits >> 16) & 0x8000))};
}

template <bool kAmongInfinities, int N>
HVM_INLINE bool OverflowsF16(const Pack<f32, N>& x) {
  u32 found = 0;
  HVM_LANES(N) {
    const f32 size = __builtin_fabsf(x[l]);
    found |= u32(size >= kF16Overflow) & u32(size < Infinity());
  }
  return found != 0;
}

}  // namespace hvm::kernel
