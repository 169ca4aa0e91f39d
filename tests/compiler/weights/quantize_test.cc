#include "compiler/weights/quantize.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "compiler/ir/graph.h"
#include "compiler/weights/grid_search.h"
#include "tests/cases/quantized_cases.h"

namespace hvm::weights {
namespace {

using Weights = std::vector<double>;

Weights RoundTrip(const Weights& weights, const Format& format) {
  return cases::Dequantized({{std::ssize(weights), 1}, weights}, format).values;
}

Weights Gaussian(size_t count, float deviation) {
  std::mt19937 random(count);
  Weights weights(count);
  std::ranges::generate(weights, [&] { return std::normal_distribution(0.0F, deviation)(random); });
  return weights;
}

double SquaredError(const Weights& a, const Weights& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

TEST(Quantize, RoundsToTheNearestInt8) {
  EXPECT_EQ(RoundTrip({-254, 0, 0.9, 1.1, 3, 5, 253.5}, kInt8),
            (Weights{-254, 0, 0, 2, 4, 4, 254}));
}

TEST(Quantize, RoundsToTheNearestFp8) {
  EXPECT_EQ(RoundTrip({-448, 431, 433, 17, 19, 1.97, 0x1.ep-7, -0x1.7p-9, 0x1p-10}, kFp8),
            (Weights{-448, 416, 448, 16, 20, 2, 0x1p-6, -0x1p-9, 0}));
}

TEST(Quantize, FindsABetterInt4GridThanPlainRounding) {
  const Weights weights = Gaussian(size_t{100} * kGroupSize, 0.02F);
  Weights plain;
  for (auto group = weights.begin(); group != weights.end(); group += kGroupSize) {
    const auto [low, high] = std::ranges::minmax(std::span(group, kGroupSize));
    const double step = (high - low) / 15;
    for (const double x : std::span(group, kGroupSize)) {
      plain.push_back(low + step * std::round((x - low) / step));
    }
  }
  EXPECT_LT(SquaredError(RoundTrip(weights, kInt4), weights), 0.9 * SquaredError(plain, weights));
}

TEST(Quantize, KeepsAnInt4GridThatIsThereAlready) {
  Weights weights;
  for (int i = 0; i < kGroupSize + 16; ++i) weights.push_back(0.375 * (i * 7 % 16) - 2);
  EXPECT_EQ(RoundTrip(weights, kInt4), weights);
}

// A long channel goes through the widest vectors that there are, and one group through the least.
TEST(Quantize, FindsEachInt4GridAsIfAloneAndExactInBothHalves) {
  std::vector<float> weights;
  for (const double x : Gaussian((size_t{37} * kGroupSize) + 5, 1)) {
    weights.push_back(std::ldexp(static_cast<float>(x), -static_cast<int>(weights.size() / 64)));
  }
  const auto [scale, groups] = Quantize(weights, kInt4);
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::span rest = std::span(weights).subspan(i * kGroupSize);
    Group alone;
    SearchGrids(rest.first(std::min<size_t>(rest.size(), kGroupSize)), scale, {&alone, 1});
    EXPECT_EQ(groups[i].codes, alone.codes) << i;
    for (const auto part : {&Grid::step, &Grid::shift}) {
      EXPECT_EQ(groups[i].grids[0].*part, F16ToFloat(FloatToF16(alone.grids[0].*part))) << i;
      EXPECT_EQ(groups[i].grids[0].*part, BF16ToFloat(FloatToBF16(alone.grids[0].*part))) << i;
    }
  }
}

TEST(Quantize, TakesAnyFiniteMagnitude) {
  for (const Format& format : {kInt8, kFp8, kInt4}) {
    SCOPED_TRACE(Name(format));
    for (const Weights& flat : {Weights(70, 0), Weights(70, -3)}) {
      EXPECT_LT(SquaredError(RoundTrip(flat, format), flat), 1e-10);
    }
    for (const float deviation : {1e-33F, 1.0F, 5e37F}) {
      const Weights weights = Gaussian(100, deviation);
      EXPECT_LT(SquaredError(RoundTrip(weights, format), weights),
                0.01 * SquaredError(Weights(100), weights));
    }
    using Limits = std::numeric_limits<double>;
    EXPECT_THROW(RoundTrip({1, -Limits::infinity()}, format), ir::GraphError);
    EXPECT_THROW(RoundTrip({Limits::quiet_NaN(), 1}, format), ir::GraphError);
  }
}

}  // namespace
}  // namespace hvm::weights
