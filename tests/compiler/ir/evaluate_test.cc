#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "compiler/ir/graph.h"

namespace hvm::ir {
namespace {

template <typename T>
ConstantPtr Tensor(const TensorType& type, const std::vector<T>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return std::make_shared<Constant>(type, Bytes::Own({bytes.begin(), bytes.end()}));
}

ConstantPtr Counting(const Shape& shape) {
  std::vector<int32_t> elements(ElementCount(shape).offset());
  std::iota(elements.begin(), elements.end(), 0);
  return Tensor({DType::kI32, shape}, elements);
}

template <typename T>
std::vector<T> Result(const TensorType& type, const ConstantPtr& x,
                      const std::function<Expr(Operand x, const Position& at)>& definition) {
  const Position at = NewPosition(type.shape);
  const Bytes bytes = Evaluate(type, {at, definition({0, x->type().dtype}, at)}, {x})->Read();
  std::vector<T> elements(bytes.span.size() / sizeof(T));
  std::memcpy(elements.data(), bytes.span.data(), bytes.span.size());
  return elements;
}

TEST(EvaluateTest, RepacksIntoPaddedPanelsAcrossManyTiles) {
  constexpr int kRows = 301;
  constexpr int kColumns = 1000;
  std::vector<int32_t> expected;
  for (int panel = 0; panel < 42; ++panel) {
    for (int row = 0; row < kRows; ++row) {
      for (int column = panel * 24; column < panel * 24 + 24; ++column) {
        expected.push_back(column < kColumns ? column * kRows + row : -1);
      }
    }
  }
  const auto panels = [&](Operand x, const Position& at) {
    const Dim column = at[0] * 24 + at[2];
    return If(InRange(column, kColumns), x({column, at[1]}), Integer(-1, DType::kI32));
  };
  EXPECT_EQ(Result<int32_t>({DType::kI32, {42, kRows, 24}}, Counting({kColumns, kRows}), panels),
            expected);
}

TEST(EvaluateTest, OffsetsThatMixRowsAndColumns) {
  std::vector<int32_t> expected;
  for (int i = 0; i < 70 * 200; ++i) expected.push_back((i / 200) * (i % 200) % 97);
  const auto scramble = [](Operand x, const Position& at) { return x({at[0] * at[1] % 97}); };
  EXPECT_EQ(Result<int32_t>({DType::kI32, {70, 200}}, Counting({97}), scramble), expected);
}

TEST(EvaluateTest, ReductionWhoseExtentVaries) {
  const auto running_sum = [](Operand x, const Position& at) {
    return Reduce(Fn::kAdd, at[0] + 1, [&](const Dim& i) { return x({i}); });
  };
  EXPECT_EQ(Result<int32_t>({DType::kI32, {5}}, Counting({5}), running_sum),
            (std::vector{0, 1, 3, 6, 10}));
}

TEST(EvaluateTest, IntegersWrapAndCastsSaturate) {
  const auto bytes = Tensor<int8_t>({DType::kI8, {2}}, {100, -128});
  const auto doubled = [](Operand x, const Position& at) { return x(at) + x(at); };
  EXPECT_EQ(Result<int32_t>({DType::kI32, {2}}, bytes, doubled), (std::vector{-56, 0}));
  const auto floats = Tensor<float>({DType::kF32, {4}}, {-1.9F, 300, -300, std::nanf("")});
  EXPECT_EQ(
      Result<int8_t>({DType::kI8, {4}}, floats, [](Operand x, const auto& at) { return x(at); }),
      (std::vector<int8_t>{-1, 127, -128, 0}));
}

TEST(EvaluateTest, RoundsToHalfPrecision) {
  const auto x = Tensor<float>({DType::kF32, {5}}, {1, 2049, 2051, 65520, 0x1p-24F});
  EXPECT_EQ(
      Result<uint16_t>({DType::kF16, {5}}, x, [](Operand x, const auto& at) { return x(at); }),
      (std::vector<uint16_t>{0x3c00, 0x6800, 0x6802, 0x7c00, 0x0001}));
}

TEST(EvaluateTest, IndexOutOfRangeFailsOnlyWhereItIsUsed) {
  const auto lookup = [](int64_t used) {
    const auto definition = [=](Operand x, const Position& at) {
      const Expr element = Bind(x(at), 3, "bad index", [&](const Dim& i) { return x({i}); });
      return If(InRange(at[0], used), element, Integer(9, DType::kI32));
    };
    return Result<int32_t>({DType::kI32, {5}}, Counting({5}), definition);
  };
  EXPECT_EQ(lookup(3), (std::vector{0, 1, 2, 9, 9}));
  EXPECT_THROW(lookup(4), GraphError);
}

TEST(EvaluateTest, ReshapeSharesItsBytes) {
  const ConstantPtr x = Counting({6, 4});
  const Shape shape = {3, 8};
  const Position at = NewPosition(shape);
  const Expr body = Load(0, DType::kI32, Reposition(at, shape, x->type().shape));
  EXPECT_EQ(Evaluate({DType::kI32, shape}, {at, body}, {x})->Read().span.data(),
            x->Read().span.data());
}

}  // namespace
}  // namespace hvm::ir
