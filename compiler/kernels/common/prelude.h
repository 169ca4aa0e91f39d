// The vocabulary of generated code on both targets: element types, packs of them, and the exact
// scalar functions. A target's own prelude defines these first and then includes this:
//
//   HVM_INLINE, HVM_LAMBDA  what marks a function, and a lambda, as inlined in a kernel
//   HVM_UNROLL              a pragma for a short loop of constant length
//
// and afterwards supplies what depends on its instructions:
//
//   f32 Widen(f16), f32 Widen(bf16), f16 ToF16(f32), bf16 ToBF16(f32)
//   LoadPack<N>(const T*) and StorePack(T*, Pack<T, N>), at addresses aligned as the Pack is
//   for f32 and f64: Abs, Rem, Pow, and each unary ir::Fn from Floor to Atanh
//   for f32 and f64: RoundedMul, which is never contracted with an addition into an FMA
//   bool OverflowsF16<kAmongInfinities>(Pack<f32, N>): whether f16 would round a finite lane to
//     infinity. Without kAmongInfinities, it need not look past a lane that is infinite already
#pragma once

namespace hvm::kernel {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct f8e4m3 {
  u8 bits;
};

template <typename A, typename B>
inline constexpr bool kSame = false;
template <typename A>
inline constexpr bool kSame<A, A> = true;

template <typename T>
concept Real = kSame<T, f32> || kSame<T, f64>;
template <typename T>
concept Whole =
    !Real<T> && !kSame<T, f16> && !kSame<T, bf16> && !kSame<T, f8e4m3> && !kSame<T, bool>;
template <typename T>
inline constexpr bool kSigned = T(-1) < T(0);

template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T lanes[N];

  HVM_INLINE T& operator[](int lane) { return lanes[lane]; }
  HVM_INLINE const T& operator[](int lane) const { return lanes[lane]; }
};

// Where a vector is or, if it is not `present`, that it is all zeros and must not be read.
template <typename T>
struct Address {
  const T* pointer;
  bool present;
};

// Before a short reduction. A target that gains by unrolling one defines this.
#ifndef HVM_UNROLL_REDUCTION
#define HVM_UNROLL_REDUCTION
#endif

#define HVM_LANES(count) HVM_UNROLL for (int l = 0; l < (count); ++l)

HVM_INLINE f32 Widen(f16 x);
HVM_INLINE f32 Widen(bf16 x);
HVM_INLINE f16 ToF16(f32 x);
HVM_INLINE bf16 ToBF16(f32 x);
HVM_INLINE f32 Widen(f8e4m3 x);
HVM_INLINE f8e4m3 ToF8E4M3(f32 x);

template <typename T>
HVM_INLINE T Widen(T x) {
  return x;
}

// To the type that a value is stored in.
template <typename T, typename U>
HVM_INLINE T Narrow(U x) {
  if constexpr (kSame<T, f16>) {
    return ToF16(f32(x));
  } else if constexpr (kSame<T, bf16>) {
    return ToBF16(f32(x));
  } else if constexpr (kSame<T, f8e4m3>) {
    return ToF8E4M3(f32(x));
  } else {
    return T(x);
  }
}

// The least number that rounds to infinity in f16.
inline constexpr f32 kF16Overflow = 65520;

HVM_INLINE f32 RoundToF16(f32 x) { return Widen(ToF16(x)); }
HVM_INLINE f32 RoundToBF16(f32 x) { return Widen(ToBF16(x)); }
HVM_INLINE f32 RoundToF8E4M3(f32 x) { return Widen(ToF8E4M3(x)); }

template <typename T, typename U>
HVM_INLINE T BitCast(U x) {
  static_assert(sizeof(T) == sizeof(U));
  union {
    U from;
    T to;
  } both = {x};
  return both.to;
}

HVM_INLINE f32 Infinity() { return BitCast<f32>(0x7f800000U); }
HVM_INLINE f32 NotANumber() { return BitCast<f32>(0x7fc00000U); }

// An E4M3 has the exponent and the mantissa of an f16 that is 256 times smaller.
HVM_INLINE f32 Widen(f8e4m3 x) {
  const u32 rest = x.bits & 0x7fU;
  return 256 * Widen(f16{u16((x.bits & 0x80U) << 8 | (rest == 0x7f ? 0x7e00 : rest << 7))});
}

// To the nearest even value. It saturates at 448, and keeps NaN.
HVM_INLINE f8e4m3 ToF8E4M3(f32 x) {
  const u32 bits = BitCast<u32>(x) & 0x7fffffff;
  const f32 size = BitCast<f32>(bits);
  const u32 normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
  // Floats just above 2^14 are spaced as its subnormals are, so the addition does the rounding.
  const u32 finite = size < 0x1p-6F ? BitCast<u32>(size + 0x1p14F) & 0xf : normal;
  const u32 rest = size != size ? 0x7f : (size > 448 ? 0x7e : finite);
  return {u8((BitCast<u32>(x) >> 24 & 0x80) | rest)};
}

template <Whole T>
inline constexpr T kHighest = T(~0ULL >> (64 - 8 * sizeof(T) + kSigned<T>));
template <Whole T>
inline constexpr T kLowest = T(~kHighest<T>);

template <typename T, typename U>
HVM_INLINE T Cast(U x) {
  if constexpr (Whole<T> && Real<U>) {
    if (x != x) return 0;
    if (x <= U(kLowest<T>)) return kLowest<T>;
    if (x >= U(kHighest<T>)) return kHighest<T>;
  }
  return T(x);
}

// Integers wrap round, which C++ promises only of unsigned ones.
// clang-format off
template <Whole T> HVM_INLINE T Neg(T a) { return T(0 - u64(a)); }
template <Whole T> HVM_INLINE T Add(T a, T b) { return T(u64(a) + u64(b)); }
template <Whole T> HVM_INLINE T Sub(T a, T b) { return T(u64(a) - u64(b)); }
template <Whole T> HVM_INLINE T Mul(T a, T b) { return T(u64(a) * u64(b)); }
template <Whole T> HVM_INLINE T Abs(T a) { return a > 0 ? a : Neg(a); }
template <Whole T> HVM_INLINE T Not(T a) { return T(~a); }
template <Real T> HVM_INLINE T Neg(T a) { return -a; }
template <Real T> HVM_INLINE T Add(T a, T b) { return a + b; }
template <Real T> HVM_INLINE T Sub(T a, T b) { return a - b; }
template <Real T> HVM_INLINE T Mul(T a, T b) { return a * b; }
template <Real T> HVM_INLINE T Div(T a, T b) { return a / b; }
HVM_INLINE bool Not(bool a) { return !a; }

template <typename T> HVM_INLINE T Min(T a, T b) { return (a < b) | (a != a) ? a : b; }
template <typename T> HVM_INLINE T Max(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <typename T> HVM_INLINE T And(T a, T b) { return T(a & b); }
template <typename T> HVM_INLINE T Or(T a, T b) { return T(a | b); }
template <typename T> HVM_INLINE T Xor(T a, T b) { return T(a ^ b); }
template <typename T> HVM_INLINE bool Equal(T a, T b) { return a == b; }
template <typename T> HVM_INLINE bool Less(T a, T b) { return a < b; }
template <typename T> HVM_INLINE bool LessEqual(T a, T b) { return a <= b; }
template <typename T> HVM_INLINE T Select(bool condition, T a, T b) { return condition ? a : b; }
// clang-format on

template <Whole T>
HVM_INLINE T Div(T a, T b) {
  if (b == 0) return 0;
  return kSigned<T> && b == T(-1) ? Neg(a) : T(a / b);
}

template <Whole T>
HVM_INLINE T Rem(T a, T b) {
  return Sub(b == 0 ? T(0) : a, Mul(Div(a, b), b));
}

template <Whole T>
HVM_INLINE T Pow(T base, T exponent) {
  if constexpr (kSigned<T>) {
    if (exponent < 0) return Abs(base) != 1 ? T(0) : (exponent & 1) != 0 ? base : T(1);
  }
  T result = 1;
  for (; exponent != 0; exponent = T(exponent >> 1), base = Mul(base, base)) {
    if ((exponent & 1) != 0) result = Mul(result, base);
  }
  return result;
}

template <Whole T>
HVM_INLINE T ShiftLeft(T a, T bits) {
  return u64(bits) < 8 * sizeof(T) ? T(u64(a) << bits) : T(0);
}

template <Whole T>
HVM_INLINE T ShiftRight(T a, T bits) {
  if (u64(bits) < 8 * sizeof(T)) return T(a >> bits);
  return kSigned<T> ? T(a >> (8 * sizeof(T) - 1)) : T(0);
}

// 0 <= index < extent, for an extent that is not negative.
template <Whole T>
HVM_INLINE bool Within(T index, T extent) {
  return sizeof(T) == 4 ? u32(index) < u32(extent) : u64(index) < u64(extent);
}

// Division of indices, as ir::Dim defines it.
template <Whole T>
HVM_INLINE T FloorDiv(T a, T b) {
  if (b == 0) return 0;
  return a / b - T(a % b != 0 && (a < 0) != (b < 0));
}

template <Whole T>
HVM_INLINE T FloorMod(T a, T b) {
  return b == 0 ? 0 : a - FloorDiv(a, b) * b;
}

// The same, and cheaper, where neither is negative.
template <Whole T>
HVM_INLINE T Quotient(T a, T b) {
  if (b == 0) return 0;
  return sizeof(T) == 4 ? T(u32(a) / u32(b)) : T(u64(a) / u64(b));
}

template <Whole T>
HVM_INLINE T Remainder(T a, T b) {
  if (b == 0) return 0;
  return sizeof(T) == 4 ? T(u32(a) % u32(b)) : T(u64(a) % u64(b));
}

// An index from data, forced into [0, extent). If it was not there and it is `needed`, the run
// fails with `code`, unless it has failed already: an illegal address would ruin the host program's
// CUDA context instead.
template <Whole T>
HVM_INLINE T CheckIndex(i64 index, T extent, bool needed, i32* status, i32 code) {
  if (u64(index) < u64(extent)) return T(index);
  if (needed && *status == 0) *status = code;
  return index < 0 || extent == 0 ? 0 : extent - 1;
}

// For one thread of a run at a time. The seed and the count of draws follow the status word.
HVM_INLINE u64 Draw(u64 seed_mask, i32* status) {
  u64* const words = reinterpret_cast<u64*>(status);
  return (words[1] & seed_mask) + ++words[2] * 0xd1342543de82ef95ULL;
}

// What was `found` at an index from data or, if that was out of range, something that no one will
// take for it: NaN, or an integer that is in turn out of range as an index.
template <typename T>
HVM_INLINE T UnlessSpoiled(bool in_range, T found) {
  if constexpr (Real<T>) return Select(in_range, found, T(NotANumber()));
  if constexpr (kSame<T, i32> || kSame<T, i64>) {
    return Select(in_range, found, T(-(1LL << 48) - (1LL << 30)));
  }
  return found;
}

}  // namespace hvm::kernel
