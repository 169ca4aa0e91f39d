#include "compiler/ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "compiler/ir/shape.h"

namespace hvm::ir {
namespace {

struct DimTest : testing::Test {
  Dim a = Dim::Symbol("a");
  Dim b = Dim::Symbol("b");
  Dim i = Dim::Variable("i", a);
  Dim j = Dim::Variable("j", b);
  Dim lane = Dim::Variable("l", 8);
};

TEST_F(DimTest, PolynomialsHaveOneForm) {
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a + 1 - a, 1);
  EXPECT_EQ(ToString(3 - b + 2 * b * a), "2*a*b - b + 3");
}

TEST_F(DimTest, DividesWhatItCan) {
  EXPECT_EQ(768 * a * b / (12 * b), 64 * a);
  EXPECT_EQ((a * b + a * 3) / (b + 3), a);
  EXPECT_EQ((i * b + j) / b, i);
  EXPECT_EQ((i * b + j) % b, j);
  EXPECT_EQ((8 * i + lane) / 64, i / 8);
  EXPECT_EQ((8 * i + lane) % 64, 8 * (i % 8) + lane);
  EXPECT_EQ(((a + 1) / 2 + 1) / 2, (a + 3) / 4);
  EXPECT_EQ(i % 768 % 64, i % 64);
  EXPECT_EQ(i % 768 / 64, i / 64 % 12);
  EXPECT_EQ(Dim(-7) / 2, -4);
  EXPECT_EQ(Dim(7) % -2, -1);
}

TEST_F(DimTest, ProvesThroughSymbolicBounds) {
  const Dim flat = Dim::Variable("f", a * b);
  EXPECT_TRUE(ProveLess(flat / b, a));
  EXPECT_TRUE(ProveLess(i * b + j, a * b));
  EXPECT_TRUE(ProveLessEqual(Min(a, 512), a));
  EXPECT_FALSE(ProveLess(i, b));
  EXPECT_FALSE(ProveLess(0, a));
  EXPECT_EQ(Min(a, kUnbounded), a);
  EXPECT_EQ(Max(a, -kUnbounded - 1), a);
}

TEST_F(DimTest, FlatteningUndoesUnflattening) {
  const Shape shape = {a, (b + 1) / 2, b - 2, 64};
  const Dim flat = Dim::Variable("f", ElementCount(shape));
  EXPECT_EQ(Flatten(Unflatten(flat, {a, b, 7, 64}), {a, b, 7, 64}), flat);
  EXPECT_EQ(Flatten(Unflatten(flat, shape), shape), flat);
  EXPECT_EQ(Reposition({i, j, 0, lane}, {a, b, 12, 64}, {a, b, 768}), (Position{i, j, lane}));
}

// An expression, and its value by plain arithmetic.
struct Sample {
  Dim dim;
  int64_t value;
};

int64_t FloorDiv(int64_t x, int64_t y) { return (x - (((x % y) + y) % y)) / y; }

Sample Grow(const std::vector<Sample>& leaves, int depth, std::mt19937& random) {
  if (depth == 0) {
    const auto constant = std::to_array<int64_t>({-3, 1, 2, 3, 4, 8, 12, 64}).at(random() % 8);
    return random() % 3 == 0 ? Sample{constant, constant} : leaves[random() % leaves.size()];
  }
  const auto [x, u] = Grow(leaves, depth - 1, random);
  const auto [y, v] = Grow(leaves, static_cast<int>(random() % depth), random);
  const auto choice = random() % 9;
  if (choice == 0) return {x - y, u - v};
  if (choice == 1) return {Min(x, y), std::min(u, v)};
  if (choice == 2) return {Max(x, y), std::max(u, v)};
  if (choice == 3 && v != 0) return {x / y, FloorDiv(u, v)};
  if (choice == 4 && v != 0) return {x % y, u - (FloorDiv(u, v) * v)};
  return choice < 7 ? Sample{x + y, u + v} : Sample{x * y, u * v};
}

TEST_F(DimTest, RulesAndProofsAgreeWithArithmetic) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int round = 0; round < 20000; ++round) {
    const int64_t rows = 1 + below(6);
    const int64_t columns = 1 + below(6);
    const std::vector<Sample> leaves = {
        {a, rows}, {b, columns}, {i, below(rows)}, {j, below(columns)}, {lane, below(8)}};
    const auto evaluate = [&](const Dim& dim) {
      return Substitute(dim, [&](const Atom& leaf) {
        const auto is_leaf = [&](const Sample& s) { return s.dim.atom()->name == leaf.name; };
        return Dim(std::ranges::find_if(leaves, is_leaf)->value);
      });
    };
    const Sample x = Grow(leaves, 4, random);
    const Sample y = Grow(leaves, 2, random);
    SCOPED_TRACE(ToString(x.dim) + " and " + ToString(y.dim));
    ASSERT_EQ(evaluate(x.dim).constant(), x.value);
    ASSERT_EQ(evaluate(Recombine(x.dim)).constant(), x.value);
    ASSERT_LE(BoundsOf(x.dim).min, x.value);
    ASSERT_GE(BoundsOf(x.dim).max, x.value);
    ASSERT_TRUE(!ProveLess(x.dim, y.dim) || x.value < y.value);
    ASSERT_TRUE(!ProveLessEqual(y.dim, x.dim) || y.value <= x.value);
  }
}

}  // namespace
}  // namespace hvm::ir
