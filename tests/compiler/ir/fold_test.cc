#include "compiler/ir/fold.h"

#include <gtest/gtest.h>

#include <memory>

#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::ir {
namespace {

std::string Text(const Value* value) {
  std::string text;
  for (const Expr& element : KnownElements(*value).value_or(std::vector<Expr>())) {
    text += ToString(element) + ";";
  }
  return text;
}

TEST(Fold, ArithmeticOnShapesStaysSymbolic) {
  Graph graph("main");
  Value* shape = ops::FromDims(graph, {Dim::Symbol("n"), 6, -1});
  Value* picked = ops::Gather(shape, ops::FromDims(graph, {-2, 0}), 0);
  Value* count = ops::Reduce(Fn::kMul, picked, {0}, /*keep=*/true);
  Value* joined = ops::Concat({count, shape}, 0);
  Value* unknown = ops::Equal(joined, ops::FromDim(graph, -1));
  EXPECT_EQ(Text(ops::Where(unknown, ops::FromDim(graph, 1), joined)), "6*n;n;6;1;");
}

TEST(Fold, AWeightIsNotReadUntilItsResultIs) {
  Graph graph("main");
  int reads = 0;
  const TensorType type = {DType::kF32, {300, 200}};
  Value* weight = graph.AddConstant(std::make_shared<Constant>(type, [&] {
    ++reads;
    return Bytes::Own(std::vector<std::byte>(sizeof(float) * 300 * 200));
  }));
  const Value* folded = ops::Exp(ops::Reshape(ops::SwapAxes(weight, 0, 1), {60000}));
  ASSERT_TRUE(folded->constant);
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(AsNumber(folded->constant->Elements().back()), 1);
  EXPECT_TRUE(graph.nodes().empty());
}

TEST(Fold, ALargeFillIsLeftToAKernel) {
  Graph graph("main");
  Value* two = ops::Scalar(graph, 2, DType::kF32);
  EXPECT_EQ(Text(ops::Expand(two, {3})), "2;2;2;");
  EXPECT_FALSE(ops::Expand(two, {1000, 1000})->constant);
}

}  // namespace
}  // namespace hvm::ir
