#include "schema/dtype.h"

#include <cmath>

#include "gtest/gtest.h"

namespace hvm {
namespace {

TEST(Halves, KnownValuesDecode) {
  EXPECT_EQ(F16ToFloat(0x0001), 0x1p-24F);
  EXPECT_EQ(F16ToFloat(0xbc00), -1.0F);
  EXPECT_EQ(F16ToFloat(0x7bff), 65504.0F);
  EXPECT_EQ(F16ToFloat(0x7c00), INFINITY);
  EXPECT_EQ(BF16ToFloat(0xc040), -3.0F);
}

TEST(Halves, NarrowingOverflowsToInfinityAndKeepsNan) {
  EXPECT_EQ(FloatToF16(65519.0F), 0x7bff);
  EXPECT_EQ(FloatToF16(-65520.0F), 0xfc00);
  EXPECT_EQ(FloatToBF16(3.4e38F), 0x7f80);
  EXPECT_TRUE(std::isnan(F16ToFloat(FloatToF16(NAN))));
  EXPECT_TRUE(std::isnan(BF16ToFloat(FloatToBF16(NAN))));
}

template <typename Bits>
void ExpectNearestEven(Bits (*narrow)(float), float (*widen)(Bits), Bits largest) {
  for (Bits bits = 0; bits < largest; ++bits) {
    const float tie = widen(bits) + (widen(bits + 1) - widen(bits)) / 2;
    ASSERT_EQ(narrow(widen(bits)), bits);
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(narrow(tie), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(tie, INFINITY)), bits + 1);
  }
}

TEST(Halves, NarrowingRoundsToNearestEven) {
  ExpectNearestEven<uint16_t>(FloatToF16, F16ToFloat, 0x7bff);
  ExpectNearestEven<uint16_t>(FloatToBF16, BF16ToFloat, 0x7f7f);
}

TEST(Fp8, RoundsToNearestEvenAndSaturates) {
  EXPECT_EQ(F8E4M3ToFloat(0x01), 0x1p-9F);
  EXPECT_EQ(F8E4M3ToFloat(0xb8), -1.0F);
  EXPECT_EQ(F8E4M3ToFloat(0x7e), 448.0F);
  ExpectNearestEven<uint8_t>(FloatToF8E4M3, F8E4M3ToFloat, 0x7e);
  EXPECT_EQ(FloatToF8E4M3(-INFINITY), 0xfe);
  EXPECT_TRUE(std::isnan(F8E4M3ToFloat(FloatToF8E4M3(NAN))));
}

}  // namespace
}  // namespace hvm
