// Convolutions, boundaries and storage, whose point shows only in what all the passes give.
#include "compiler/passes/optimize.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"
#include "tests/compiler/passes/pass_test.h"

namespace hvm::ops {
namespace {

using ir::Value;

class OptimizeTest : public test::PassTest {
 protected:
  static constexpr passes::Options kCpu = {};
  static constexpr passes::Options kHalfGpu = {.dtype = DType::kF16, .gpu = true};

  std::string Optimized(const passes::Options& options) {
    return After([&](const ir::Graph& graph) { return Optimize(graph, options); });
  }
  static Window Square(int64_t kernel, int64_t stride, int64_t pad) {
    return {{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
  }
};

TEST_F(OptimizeTest, ConvolutionsRunChannelsLast) {
  Value* x = Conv(Input("x", {b_, 3, 8, 8}), Weight("stem", {8, 3, 3, 3}), Square(3, 2, 1), 1);
  x = MaxPool(Relu(x), Square(2, 2, 0));
  Return(Add(x, Conv(x, Weight("pointwise", {8, 8, 1, 1}), Square(1, 1, 0), 1)));
  EXPECT_EQ(Optimized(kHalfGpu), R"(?)");
}

TEST_F(OptimizeTest, UnevenWindowOverSymbolicSizes) {
  const Window window = {{2, 3}, {2, 1}, {1, 2}, {0, 2}, {1, 1}};
  Return(Conv(Exp(Input("x", {1, 3, 4, s_})), Weight("w", {5, 3, 2, 3}), window, 1));
  EXPECT_NE(Optimized(kCpu).find("im2col"), std::string::npos);
}

TEST_F(OptimizeTest, DisjointPatchesAreStored) {
  Value* y = Conv(Input("x", {b_, 3, 6, 7}), Weight("w", {8, 3, 3, 3}), Square(3, 3, 0), 1);
  Return(SwapAxes(Reshape(y, {b_, 8, 4}), 1, 2));
  EXPECT_EQ(Optimized(kHalfGpu), R"(?)");
}

TEST_F(OptimizeTest, WideGroupsAreBatchedAndDepthwiseOnesKept) {
  Value* x = Conv(Input("x", {b_, 16, 3, 3}), Weight("wide", {16, 8, 3, 3}), Square(3, 1, 1), 2);
  Return(Relu(Conv(x, Weight("depthwise", {16, 1, 3, 3}), Square(3, 1, 1), 16)));
  EXPECT_EQ(Optimized(kCpu), R"(?)");
}

TEST_F(OptimizeTest, EachOutputGetsANodeOfItsOwn) {
  Value* x = Input("x", {s_});
  Value* y = Exp(x);
  for (Value* output : {x, y, y, Weight("w", {4})}) Return(output);
  EXPECT_EQ(Optimized(kCpu), R"(?)");
}

TEST_F(OptimizeTest, MasksBiasesAndSumsStayInSinglePrecision) {
  Value* x = Gather(Weight("table", {512, 8}), Input("ids", {b_, 2, s_}, DType::kI64), 0);
  x = Add(x, Weight("bias", {8}));
  Value* mask = Mul(Cast(Input("hide", {b_, 2, s_, s_}, DType::kBool), DType::kF32), Number(-1e9));
  Value* y = Attention(x, x, x, mask, 1, false);
  Return(Sqrt(Reduce(ir::Fn::kAdd, Mul(y, y), {3}, false)));
  Return(Exp(Add(Slice(y, 3, 0, 1), Slice(mask, 3, 0, 1))));
  EXPECT_EQ(Optimized(kHalfGpu), R"(?)");
}

TEST_F(OptimizeTest, InputsAndOutputsAreCopiedForTensorCores) {
  Value* hidden = Matmul(Input("x", {s_, 8}), Weight("first", {8, 8}));
  Return(hidden);
  Return(Softmax(Matmul(Slice(hidden, 0, 0, 1), Weight("second", {8, 8}))));
  EXPECT_EQ(Optimized(kHalfGpu), R"(?)");
}

TEST_F(OptimizeTest, HalfModelWidens) {
  Return(Relu(Matmul(Input("x", {s_, 8}, DType::kF16), Weight("w", {8, 8}, DType::kF16))));
  EXPECT_EQ(Optimized({.dtype = DType::kF32}), R"(?)");
}

TEST_F(OptimizeTest, WeightBeyondHalfPrecisionIsRefused) {
  Value* weight = Mul(Weight("w", {8, 8}), Number(1e6));
  weight->name = "huge";
  Return(Matmul(Input("x", {s_, 8}), weight));
  const auto read = [&](DType dtype) -> std::string {
    try {
      passes::Optimize(graph_, {.dtype = dtype})->nodes().back()->operands[1]->constant->Read();
      return "fits";
    } catch (const ir::GraphError& error) {
      return error.what();
    }
  };
  EXPECT_TRUE(read(DType::kF16).starts_with("the weight 'huge' holds ")) << read(DType::kF16);
  EXPECT_EQ(read(DType::kBF16), "fits");
}

}  // namespace
}  // namespace hvm::ops
