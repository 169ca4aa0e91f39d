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

void ExpectNearestEven(uint16_t (*narrow)(float), float (*widen)(uint16_t), uint16_t largest) {
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const float tie = widen(bits) + (widen(bits + 1) - widen(bits)) / 2;
    ASSERT_EQ(narrow(widen(bits)), bits);
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(narrow(tie), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(tie, INFINITY)), bits + 1);
  }
}

TEST(Halves, NarrowingRoundsToNearestEven) {
  ExpectNearestEven(FloatToF16, F16ToFloat, 0x7bff);
  ExpectNearestEven(FloatToBF16, BF16ToFloat, 0x7f7f);
}

}  // namespace
}  // namespace hvm
