#include "compiler/kernels/cpu/prelude.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "schema/dtype.h"

namespace hvm::kernel {
namespace {

using Limits = std::numeric_limits<f32>;

// Floats of every exponent and either sign, and the special ones.
std::vector<f32> Samples() {
  std::vector<f32> samples = {-0.0F, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
  for (u64 bits = 0; bits <= 0xffffffff; bits += 9973) samples.push_back(BitCast<f32>(u32(bits)));
  return samples;
}

void ExpectWithinTwoUlp(const auto& function) {
  for (const f32 x : Samples()) {
    const f32 got = function(x);
    const f64 exact = function(f64{x});
    const f32 size = std::abs(f32(exact));
    if (std::isnan(exact)) {
      ASSERT_TRUE(std::isnan(got)) << x;
    } else if (std::isinf(size)) {
      ASSERT_EQ(got, f32(exact)) << x;
    } else {
      ASSERT_NEAR(got, exact, 2 * (std::nextafter(size, Limits::infinity()) - size)) << x;
      ASSERT_EQ(std::signbit(got), std::signbit(exact)) << x;
    }
  }
}

// The f64 overloads are the C library's.
TEST(CpuPrelude, Exp) {
  ExpectWithinTwoUlp([](auto x) { return Exp(x); });
}

TEST(CpuPrelude, Tanh) {
  ExpectWithinTwoUlp([](auto x) { return Tanh(x); });
}

TEST(CpuPrelude, Erf) {
  ExpectWithinTwoUlp([](auto x) { return Erf(x); });
}

TEST(CpuPrelude, Sin) {
  ExpectWithinTwoUlp([](auto x) { return Sin(x); });
}

TEST(CpuPrelude, Cos) {
  ExpectWithinTwoUlp([](auto x) { return Cos(x); });
}

TEST(CpuPrelude, EveryHalfWidensExactlyAndComesBack) {
  for (u32 bits = 0; bits <= 0xffff; ++bits) {
    const f32 wide = Widen(f16{u16(bits)});
    ASSERT_EQ(std::isnan(wide), std::isnan(F16ToFloat(bits))) << bits;
    if (std::isnan(wide)) continue;
    ASSERT_EQ(wide, F16ToFloat(bits)) << bits;
    ASSERT_EQ(ToF16(wide).bits, bits);
  }
}

TEST(CpuPrelude, NarrowingRoundsToNearestEven) {
  std::vector<f32> samples = Samples();
  for (u64 tie = 0; tie <= 0xffffffff; tie += 0x7000) samples.push_back(BitCast<f32>(u32(tie)));
  for (const f32 x : samples) {
    if (std::isnan(x)) {
      ASSERT_TRUE(std::isnan(RoundToF16(x)) && std::isnan(RoundToBF16(x)));
    } else {
      ASSERT_EQ(ToF16(x).bits, FloatToF16(x)) << x;
      ASSERT_EQ(ToBF16(x).bits, FloatToBF16(x)) << x;
    }
  }
}

}  // namespace
}  // namespace hvm::kernel
