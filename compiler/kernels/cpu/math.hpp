// Real functions. Those that models spend time in (Exp, Tanh, Erf, Sin and Cos, in f32) are
// written out without branches, so that loops over them are vectorised. They are within 2 ulp.
#pragma once

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

#define HVM_LIBM(name, function)                                    \
  HVM_INLINE f32 name(f32 x) { return __builtin_##function##f(x); } \
  HVM_INLINE f64 name(f64 x) { return __builtin_##function(x); }

HVM_LIBM(Abs, fabs)
HVM_LIBM(Floor, floor)
HVM_LIBM(Ceil, ceil)
HVM_LIBM(Rint, rint)
HVM_LIBM(Sqrt, sqrt)
HVM_LIBM(Expm1, expm1)
HVM_LIBM(Log, log)
HVM_LIBM(Log1p, log1p)
HVM_LIBM(Tan, tan)
HVM_LIBM(Asin, asin)
HVM_LIBM(Acos, acos)
HVM_LIBM(Atan, atan)
HVM_LIBM(Sinh, sinh)
HVM_LIBM(Cosh, cosh)
HVM_LIBM(Asinh, asinh)
HVM_LIBM(Acosh, acosh)
HVM_LIBM(Atanh, atanh)

#undef HVM_LIBM

template <Real T>
HVM_INLINE T RoundedMul(T a, T b) {
#ifdef __clang__
#pragma clang fp contract(off)
#elif defined(__FP_FAST_FMA)
  // GCC has no such pragma. Adding -0 changes no product, and an FMA is not contracted again.
  return kSame<T, f32> ? T(__builtin_fmaf(a, b, -0.0F)) : T(__builtin_fma(a, b, -0.0));
#endif
  return a * b;
}

HVM_INLINE f32 Rem(f32 a, f32 b) { return __builtin_fmodf(a, b); }
HVM_INLINE f64 Rem(f64 a, f64 b) { return __builtin_fmod(a, b); }
HVM_INLINE f32 Pow(f32 a, f32 b) { return __builtin_powf(a, b); }
HVM_INLINE f64 Pow(f64 a, f64 b) { return __builtin_pow(a, b); }
HVM_INLINE f64 Exp(f64 x) { return __builtin_exp(x); }
HVM_INLINE f64 Tanh(f64 x) { return __builtin_tanh(x); }
HVM_INLINE f64 Erf(f64 x) { return __builtin_erf(x); }
HVM_INLINE f64 Sin(f64 x) { return __builtin_sin(x); }
HVM_INLINE f64 Cos(f64 x) { return __builtin_cos(x); }

// The coefficients start with the constant one.
template <Real T>
HVM_INLINE T Polynomial(T x, auto constant, auto... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return T(constant);
  } else {
    return Polynomial(x, higher...) * x + T(constant);
  }
}

HVM_INLINE f32 PowerOfTwo(i32 n) { return BitCast<f32>(u32(n + 127) << 23); }

// e^x = mantissa * 2^exponent.
struct Exponential {
  f32 mantissa;
  i32 exponent;
};

// For |x| below 170. A NaN comes out in the mantissa.
HVM_INLINE Exponential SplitExp(f32 x) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr f32 kRounder = 0x1.8p23F;
  // ln 2 in two parts, the first so short that its product with n is exact.
  constexpr f32 kLn2High = 0x1.62e4p-1F;
  constexpr f32 kLn2Low = 1.42860677e-6F;
  const f32 rounded = x * 1.44269504F + kRounder;
  const f32 n = rounded - kRounder;
  const f32 r = x - n * kLn2High - n * kLn2Low;
  return {Polynomial(r, 1, 1, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040),
          i32(BitCast<u32>(rounded) - BitCast<u32>(kRounder))};
}

// For |x| below 87, where the result is a normal number.
HVM_INLINE f32 ModerateExp(f32 x) {
  const Exponential e = SplitExp(x);
  return e.mantissa * PowerOfTwo(e.exponent);
}

HVM_INLINE f32 Exp(f32 x) {
  // A masked score gives 0 without underflowing, which some processors take very long over.
  const bool vanishes = x < -104.0F;
  const Exponential e = SplitExp(Select(vanishes, 0.0F, Select(x > 89.0F, 89.0F, x)));
  // Two factors reach the subnormals and infinity, which one exponent field cannot.
  const i32 half = e.exponent >> 1;
  return Select(vanishes, 0.0F, e.mantissa * PowerOfTwo(half) * PowerOfTwo(e.exponent - half));
}

HVM_INLINE f32 Tanh(f32 x) {
  const f32 a = Select(Abs(x) > 10.0F, 10.0F, Abs(x));
  // A minimax fit of (tanh(a) / a - 1) / a^2.
  const f32 fit =
      Polynomial(a * a, -0.333332837F, 0.133314908F, -0.0537434965F, 0.0206505861F, -0.0057170447F);
  const f32 near = a + a * (a * a * fit);
  const f32 far = 1 - 2 / (ModerateExp(2 * a) + 1);
  return __builtin_copysignf(Select(a < 0.625F, near, far), x);
}

HVM_INLINE f32 Erf(f32 x) {
  const f32 a = Select(Abs(x) > 4.0F, 4.0F, Abs(x));
  // Minimax fits of erf(a) / a - 1 up to 1, and of log(erfc(a)) from there.
  const f32 excess = Polynomial(a * a, 0.128379166F, -0.37612626F, 0.112836003F, -0.0268544443F,
                                0.00518953567F, -0.000802084222F, 7.88912294e-05F);
  const f32 log_erfc = Polynomial(a - 1, -1.84960556F, -2.6389668F, -0.84311831F, -0.0415006876F,
                                  0.00989089254F, -0.0018261635F, 0.00018557407F);
  return __builtin_copysignf(Select(a < 1, a + a * excess, 1 - ModerateExp(log_erfc)), x);
}

// The angle as a part of a turn, in [-1/2, 1/2]. This is Payne and Hanek's reduction, and so holds
// for every float: 1 / 2 pi comes in pieces so short that their products are exact in f64.
HVM_INLINE f64 Turns(f32 angle) {
  const auto fraction = [](f64 turns) HVM_LAMBDA { return turns - Rint(turns); };
  const f64 x = angle;
  return fraction(fraction(x * 0x1.45f306dp-3) + fraction(x * 0x1.9391054p-32) +
                  fraction(x * 0x1.4fe13abp-61) + fraction(x * 0x1.d1f534dp-90) +
                  fraction(x * 0x1.b81b6c5p-119) + x * 0x1.5993c439041fep-150);
}

// For at most a quarter of a turn either way.
HVM_INLINE f32 SinOfTurns(f64 turns) {
  const f64 r = turns * 6.283185307179586;
  return f32(r * Polynomial(r * r, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                            1. / 6227020800));
}

HVM_INLINE f32 Sin(f32 x) {
  const f64 turns = Turns(Abs(x));
  const f64 mirrored = __builtin_copysign(0.5, turns) - turns;
  return __builtin_copysignf(1, x) * SinOfTurns(Select(Abs(turns) > 0.25, mirrored, turns));
}

HVM_INLINE f32 Cos(f32 x) { return SinOfTurns(0.25 - Abs(Turns(x))); }

template <Real T>
HVM_INLINE T Sigmoid(T x) {
  return 1 / (1 + Exp(-x));
}

template <Real T>
HVM_INLINE T NormalCdf(T x) {
  return (1 + Erf(x * T(0.7071067811865476))) / 2;
}

}  // namespace hvm::kernel
