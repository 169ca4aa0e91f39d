#include "compiler/passes/choose_encodings.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "tests/compiler/passes/pass_test.h"

namespace hvm::passes {
namespace {

using ChooseEncodingsTest = test::PassTest;

TEST_F(ChooseEncodingsTest, GivesAHeadEightBits) {
  ir::Value* x = Input("x", {s_, 64});
  x = ops::Add(ops::Matmul(x, Weight("inner", {64, 64})), x);
  Return(ops::Relu(ops::Matmul(x, Weight("head", {64, 16}))));
  ChooseEncodings(graph_, ir::Encoding::kInt4);
  EXPECT_EQ(ir::EncodingOf(*graph_.nodes()[0]), ir::Encoding::kInt4);
  EXPECT_EQ(ir::EncodingOf(*graph_.nodes()[2]), ir::Encoding::kInt8);
}

TEST_F(ChooseEncodingsTest, LeavesWhatIsNoLargeMatrixOfFloats) {
  Return(ops::Matmul(Input("a", {s_, 63}), Weight("shallow", {63, 64})));
  Return(ops::Matmul(Input("b", {s_, 64}), Weight("narrow", {64, 15})));
  Return(ops::Matmul(Input("c", {2, s_, 64}), Weight("batched", {2, 64, 64})));
  Return(ops::Matmul(Input("d", {s_, 64}), Input("e", {64, 64})));
  Return(ops::Matmul(Input("f", {s_, 64}, DType::kF64), Weight("wide", {64, 64}, DType::kF64)));
  ChooseEncodings(graph_, ir::Encoding::kInt8);
  for (const auto& node : graph_.nodes()) EXPECT_FALSE(ir::EncodingOf(*node));
}

}  // namespace
}  // namespace hvm::passes
