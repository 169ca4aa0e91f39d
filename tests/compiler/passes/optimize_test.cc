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
  static constexpr passes::Options kHalfGpu = {.dtype = DType::kF16, .sm = 90};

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
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = transpose(%x) {perm=[0, 2, 3, 1]} : f32[b, 8, 8, 3] in order [0, 3, 1, 2]
%1 = im2col(%0) : f32[b, 8, 4, 9]
%2 = pad(%1, 0) {after=[0, 0, 0, 7], before=[0, 0, 0, 0]} : f32[b, 8, 4, 16]
%3 = copy(%2) : f32[b, 8, 4, 16] as f16
%4 = im2col(%3) : f32[b, 4, 4, 48] as f16
%5 = matmul(%4, @stem: f32[48, 8] as f16) : f32[b, 4, 4, 8] as f16
%6 = transpose(%5) {perm=[0, 3, 1, 2]} : f32[b, 8, 4, 4] as f16 in order [0, 2, 3, 1]
%7 = relu(%6) : f32[b, 8, 4, 4] as f16 in order [0, 2, 3, 1]
%8 = max_pool(%7) {ceil_mode=0, dilations=[1, 1], kernel=[2, 2], pads_after=[0, 0], pads_before=[0, 0], strides=[2, 2]} : f32[b, 8, 2, 2] as f16 in order [0, 2, 3, 1]
%9 = transpose(%8) {perm=[0, 2, 3, 1]} : f32[b, 2, 2, 8] as f16
%10 = matmul(%9, @pointwise: f32[8, 8] as f16) : f32[b, 2, 2, 8] as f16
%11 = transpose(%10) {perm=[0, 3, 1, 2]} : f32[b, 8, 2, 2] as f16 in order [0, 2, 3, 1]
%12 = add(%8, %11) : f32[b, 8, 2, 2]
return %12
)");
}

TEST_F(OptimizeTest, UnevenWindowOverSymbolicSizes) {
  const Window window = {{2, 3}, {2, 1}, {1, 2}, {0, 2}, {1, 1}};
  Return(Conv(Exp(Input("x", {1, 3, 4, s_})), Weight("w", {5, 3, 2, 3}), window, 1));
  EXPECT_NE(Optimized(kCpu).find("im2col"), std::string::npos);
}

TEST_F(OptimizeTest, DisjointPatchesAreStored) {
  Value* y = Conv(Input("x", {b_, 3, 6, 7}), Weight("w", {8, 3, 3, 3}), Square(3, 3, 0), 1);
  Return(SwapAxes(Reshape(y, {b_, 8, 4}), 1, 2));
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = transpose(%x) {perm=[0, 2, 3, 1]} : f32[b, 6, 7, 3] in order [0, 3, 1, 2]
%1 = im2col(%0) : f32[b, 2, 2, 27]
%2 = pad(%1, 0) {after=[0, 0, 0, 5], before=[0, 0, 0, 0]} : f32[b, 2, 2, 32]
%3 = copy(%2) : f32[b, 2, 2, 32] as f16
%4 = matmul(%3, @w: f32[32, 8] as f16) : f32[b, 2, 2, 8] as f16
%5 = reshape(%4) : f32[b, 4, 8]
return %5
)");
}

TEST_F(OptimizeTest, WideGroupsAreBatchedAndDepthwiseOnesKept) {
  Value* x = Conv(Input("x", {b_, 16, 3, 3}), Weight("wide", {16, 8, 3, 3}), Square(3, 1, 1), 2);
  Return(Relu(Conv(x, Weight("depthwise", {16, 1, 3, 3}), Square(3, 1, 1), 16)));
  EXPECT_EQ(Optimized(kCpu), R"(
%0 = transpose(%x) {perm=[0, 2, 3, 1]} : f32[b, 3, 3, 16] in order [0, 3, 1, 2]
%1 = copy(%0) : f32[b, 3, 3, 16]
%2 = im2col(%1) : f32[2, 9*b, 72] in order [1, 0, 2]
%3 = matmul(%2, @wide: f32[2, 72, 8]) : f32[2, 9*b, 8]
%4 = transpose(%3) {perm=[1, 0, 2]} : f32[9*b, 2, 8] in order [1, 0, 2]
%5 = reshape(%4) : f32[b, 3, 3, 16]
%6 = transpose(%5) {perm=[0, 3, 1, 2]} : f32[b, 16, 3, 3] in order [0, 2, 3, 1]
%7 = conv(%6, @depthwise: f32[16, 1, 3, 3]) {ceil_mode=0, dilations=[1, 1], groups=16, kernel=[3, 3], pads_after=[1, 1], pads_before=[1, 1], strides=[1, 1]} : f32[b, 16, 3, 3] in order [0, 2, 3, 1]
%8 = relu(%7) : f32[b, 16, 3, 3]
return %8
)");
}

TEST_F(OptimizeTest, EachOutputGetsANodeOfItsOwn) {
  Value* x = Input("x", {s_});
  Value* y = Exp(x);
  for (Value* output : {x, y, y, Weight("w", {4})}) Return(output);
  EXPECT_EQ(Optimized(kCpu), R"(
%0 = exp(%x) : f32[s]
%1 = copy(%x) : f32[s]
%2 = copy(%0) : f32[s]
%3 = copy(@w: f32[4]) : f32[4]
return %1, %0, %2, %3
)");
}

TEST_F(OptimizeTest, MasksBiasesAndSumsStayInSinglePrecision) {
  Value* x = Gather(Weight("table", {512, 8}), Input("ids", {b_, 2, s_}, DType::kI64), 0);
  x = Add(x, Weight("bias", {8}));
  Value* mask = Mul(Cast(Input("hide", {b_, 2, s_, s_}, DType::kBool), DType::kF32), Number(-1e9));
  Value* y = Attention(x, x, x, mask, 1, false);
  Return(Sqrt(Reduce(ir::Fn::kAdd, Mul(y, y), {3}, false)));
  Value* column = Slice(y, 3, 0, 1);
  Return(Tanh(Add(column, Slice(mask, 3, 0, 1))));
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = gather(@table: f32[512, 8] as f16, %ids) {axis=0} : f32[b, 2, s, 8] as f16
%1 = add(%0, @bias: f32[8]) : f32[b, 2, s, 8] as f16
%2 = cast(%hide) : f32[b, 2, s, s]
%3 = mul(%2, -1e+09) : f32[b, 2, s, s]
%4 = attention(%1, %1, %1, %3) {causal=0, scale=1} : f32[b, 2, s, 8] as f16
%5 = mul(%4, %4) : f32[b, 2, s, 8]
%6 = reduce(%5) {axes=[3], combine=Add, keep=0} : f32[b, 2, s]
%7 = sqrt(%6) : f32[b, 2, s]
%8 = slice(%4) {axis=3, start=[0], step=[1]} : f32[b, 2, s, 1] as f16
%9 = slice(%3) {axis=3, start=[0], step=[1]} : f32[b, 2, s, 1]
%10 = add(%8, %9) : f32[b, 2, s, 1]
%11 = tanh(%10) : f32[b, 2, s, 1]
return %7, %11
)");
}

TEST_F(OptimizeTest, VariantOfSoftmaxOfMaskedScoresStaysInSinglePrecision) {
  Value* scores = Add(Matmul(Input("x", {s_, 8}), Weight("w", {8, 8})), Input("mask", {s_, 8}));
  Value* weights = Exp(Sub(scores, Reduce(ir::Fn::kMax, scores, {1}, true)));
  Return(Div(weights, Add(Reduce(ir::Fn::kAdd, weights, {1}, true), Number(1))));
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = copy(%x) : f32[s, 8] as f16
%1 = matmul(%0, @w: f32[8, 8] as f16) : f32[s, 8]
%2 = add(%1, %mask) : f32[s, 8]
%3 = reduce(%2) {axes=[1], combine=Max, keep=1} : f32[s, 1]
%4 = sub(%2, %3) : f32[s, 8]
%5 = exp(%4) : f32[s, 8]
%6 = reduce(%5) {axes=[1], combine=Add, keep=1} : f32[s, 1]
%7 = add(%6, 1) : f32[s, 1]
%8 = div(%5, %7) : f32[s, 8]
return %8
)");
}

TEST_F(OptimizeTest, SquaresStayInSinglePrecisionWhateverReadsThem) {
  Value* y = Matmul(Input("x", {s_, 8}), Weight("w", {8, 8}));
  Value* squares = Mul(y, y);
  Return(Div(squares, Reduce(ir::Fn::kAdd, squares, {1}, true)));
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = copy(%x) : f32[s, 8] as f16
%1 = matmul(%0, @w: f32[8, 8] as f16) : f32[s, 8] as f16
%2 = mul(%1, %1) : f32[s, 8]
%3 = reduce(%2) {axes=[1], combine=Add, keep=1} : f32[s, 1]
%4 = div(%2, %3) : f32[s, 8]
return %4
)");
}

TEST_F(OptimizeTest, MaskInsideADefinitionStaysInSinglePrecision) {
  Value* y = Expand(Matmul(Input("x", {s_, 8}), Weight("w", {8, 8})), {b_, s_, 8});
  Return(Where(Input("keep", {s_, 8}, DType::kBool), y, Number(-1e9)));
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = copy(%x) : f32[s, 8] as f16
%1 = matmul(%0, @w: f32[8, 8] as f16) : f32[s, 8] as f16
%2 = map(%keep, %1) : f32[1, s, 8]
%3 = expand(%2) : f32[b, s, 8]
return %3
)");
}

TEST_F(OptimizeTest, InputsAndOutputsAreCopiedForTensorCores) {
  Value* hidden = Matmul(Input("x", {s_, 8}), Weight("first", {8, 8}));
  Return(hidden);
  Return(Softmax(Matmul(Slice(hidden, 0, 0, 1), Weight("second", {8, 8}))));
  EXPECT_EQ(Optimized(kHalfGpu), R"(
%0 = copy(%x) : f32[s, 8] as f16
%1 = matmul(%0, @first: f32[8, 8] as f16) : f32[s, 8]
%2 = slice(%1) {axis=0, start=[0], step=[1]} : f32[1, 8] as f16
%3 = copy(%2) : f32[1, 8] as f16
%4 = matmul(%3, @second: f32[8, 8] as f16) : f32[1, 8]
%5 = softmax(%4) : f32[1, 8]
return %1, %5
)");
}

TEST_F(OptimizeTest, HalfModelWidens) {
  Return(Relu(Matmul(Input("x", {s_, 8}, DType::kF16), Weight("w", {8, 8}, DType::kF16))));
  EXPECT_EQ(Optimized({.dtype = DType::kF32}), R"(
%0 = matmul(%x, @w: f16[8, 8] as f32) : f16[s, 8] as f32
%1 = relu(%0) : f16[s, 8]
return %1
)");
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
