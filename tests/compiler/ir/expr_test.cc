#include "compiler/ir/expr.h"

#include <gtest/gtest.h>

namespace hvm::ir {
namespace {

TEST(ExprTest, FoldsAsKernelsCompute) {
  EXPECT_EQ(ToString(Integer(100, DType::kI8) + Integer(100, DType::kI8)), "-56");
  EXPECT_EQ(ToString(Integer(-7) / Integer(2)), "-3");
  EXPECT_EQ(ToString(Call(Fn::kRem, {Integer(-7), Integer(2)})), "-1");
  EXPECT_EQ(ToString(Cast(Float(1e9), DType::kI16)), "32767");
  EXPECT_EQ(ToString(Cast(Float(-1), DType::kU8)), "0");
  EXPECT_EQ(ToString(Cast(Float(2049), DType::kF16)), "2048");
  EXPECT_EQ(ToString(Identity(Fn::kMax, DType::kI32)), "-2147483648");
}

TEST(ExprTest, DropsChecksThatBoundsProve) {
  const Dim n = Dim::Symbol("n");
  const Dim i = Dim::Variable("i", n);
  const auto load = [](const Dim& at) { return Load(0, DType::kF32, {at}); };
  EXPECT_EQ(ToString(If(InRange(i, n), load(i), Float(0))), "x0[i]");
  EXPECT_EQ(ToString(If(InRange(i - 1, n), load(i - 1), Float(0))),
            "If(LessEqual(0, i - 1), x0[i - 1], 0)");
  EXPECT_EQ(ToString(Bind(Index(i), n, "bad", load)), "x0[i]");
  EXPECT_EQ(ToString(Bind(Index(i + 1), n, "bad", load)), "Bind[d < n](i + 1, x0[d])");
}

TEST(ExprTest, ADefinitionCanBePutIntoItself) {
  const Dim i = Dim::Variable("i", 4);
  const Expr sum =
      Reduce(Fn::kAdd, 4, [&](const Dim& r) { return Load(0, DType::kF32, {i * 4 + r}); });
  const Expr twice = Substitute(
      sum, {i}, {0}, [&](int, DType, const Position& at) { return Substitute(sum, {i}, at); });
  const Expr inner = twice->args[0];
  EXPECT_NE(twice->dim, inner->dim);
  EXPECT_EQ(inner->args[0]->position[0], twice->dim * 4 + inner->dim);
}

}  // namespace
}  // namespace hvm::ir
