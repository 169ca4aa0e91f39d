#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"
#include "compiler/passes/algebra/fold_scales.h"
#include "compiler/passes/algebra/merge_matmuls.h"
#include "compiler/passes/algebra/share_subexpressions.h"
#include "compiler/passes/algebra/simplify.h"
#include "tests/compiler/passes/pass_test.h"

namespace hvm::ops {
namespace {

using ir::Value;
using passes::FoldScales;
using passes::MergeMatmuls;
using passes::ShareSubexpressions;
using passes::Simplify;

using SimplifyTest = test::PassTest;

TEST_F(SimplifyTest, NeutralOperandsVanish) {
  Value* always = LessEqual(Number(0, DType::kI64), Iota(s_));
  Return(Exp(Where(always, Mul(Input("x", {s_}), Number(1)), Number(7))));
  EXPECT_EQ(After(Simplify), R"(
%0 = exp(%x) : f32[s]
return %0
)");
}

TEST_F(SimplifyTest, ChainsOfViewsShorten) {
  Value* x = Input("x", {b_, 3, s_, 4});
  Value* swapped = Reshape(SwapAxes(Reshape(x, {3 * b_, s_, 4}), 1, 2), {b_, 3, 4, s_});
  Return(swapped);
  Return(Exp(SwapAxes(swapped, 2, 3)));
  EXPECT_EQ(After(Simplify), R"(
%0 = transpose(%x) {perm=[0, 1, 3, 2]} : f32[b, 3, 4, s]
%1 = exp(%x) : f32[b, 3, s, 4]
return %0, %1
)");
}

TEST_F(SimplifyTest, GatherAtARangeIsAView) {
  Value* odd = Add(Mul(Iota(s_), Number(2, DType::kI64)), Number(1, DType::kI64));
  Return(Gather(Input("x", {2 * s_, 4}), odd, 0));
  EXPECT_EQ(After(Simplify), R"(
%0 = view(%x) : f32[s, 4]
return %0
)");
}

TEST_F(SimplifyTest, MaskIsExpandedLast) {
  Value* keep = Expand(Reshape(Input("keep", {b_, s_}, DType::kBool), {b_, 1, s_}), {b_, s_, s_});
  Return(Where(keep, Number(0), Number(-1e9)));
  EXPECT_EQ(After(Simplify), R"(
%0 = map(%keep) : f32[b, 1, s]
%1 = expand(%0) : f32[b, s, s]
return %1
)");
}

TEST_F(SimplifyTest, OuterProductIsElementwise) {
  Return(Matmul(Input("x", {b_, s_, 1}), Weight("w", {1, 4})));
  EXPECT_EQ(After(Simplify), R"(
%0 = mul(%x, @w: f32[1, 4]) : f32[b, s, 4]
return %0
)");
}

TEST_F(SimplifyTest, KeepsCastsAndProductsWithZero) {
  Value* x = Input("x", {s_});
  Return(Cast(Cast(x, DType::kI32), DType::kF32));
  Return(Cast(Cast(x, DType::kF16), DType::kF32));
  Return(Mul(x, Number(0)));
  ExpectUnchangedBy(Simplify);
}

using ShareTest = test::PassTest;

TEST_F(ShareTest, RepeatedWorkIsDoneOnce) {
  Value* x = Input("x", {s_, 4});
  const auto work = [&] { return Softmax(Reduce(ir::Fn::kMax, Mul(x, Number(2)), {1}, false)); };
  Value* first = work();
  Return(Sub(first, work()));
  EXPECT_EQ(After(ShareSubexpressions), R"(
%0 = mul(%x, 2) : f32[s, 4]
%1 = reduce(%0) {axes=[1], combine=Max, keep=0} : f32[s]
%2 = softmax(%1) : f32[s]
%3 = sub(%2, %2) : f32[s]
return %3
)");
}

TEST_F(ShareTest, DefinitionsAndAttributesTellNodesApart) {
  Value* x = Input("x", {4, 4});
  for (const double number : {1.0, 1.0000001}) {
    Return(Map("step", {x}, x->dtype(), [=](const auto& in) { return in[0] + ir::Float(number); }));
    Return(Normalize(x, number, true));
  }
  Return(View("view", x, {4}, [](const auto& at) { return ir::Position{at[0], 0}; }));
  Return(View("view", x, {4}, [](const auto& at) { return ir::Position{0, at[0]}; }));
  ExpectUnchangedBy(ShareSubexpressions);
}

using FoldScalesTest = test::PassTest;

TEST_F(FoldScalesTest, BatchNormAfterConvolution) {
  const Window window = {{3}, {1}, {1}, {1}, {1}};
  Value* y = Conv(Input("x", {b_, 2, s_}), Weight("w", {4, 2, 3}), window, 1);
  y = Sub(Add(y, Weight("bias", {4, 1})), Weight("mean", {4, 1}));
  y = Mul(Weight("gamma", {1, 4, 1}), Div(y, Exp(Weight("deviation", {4, 1}))));
  Return(Add(y, Weight("beta", {4, 1})));
  EXPECT_EQ(After(FoldScales), R"(
require 1 <= s  # the input [b, 2, s] must hold a window of 3
%0 = conv(%x, @w: f32[4, 2, 3]) {ceil_mode=0, dilations=[1], groups=1, kernel=[3], pads_after=[1], pads_before=[1], strides=[1]} : f32[b, 4, s]
%1 = add(%0, @0: f32[1, 4, 1]) : f32[b, 4, s]
return %1
)");
}

TEST_F(FoldScalesTest, ScaleAfterMatmul) {
  Return(Mul(Matmul(Input("x", {s_, 3}), Weight("w", {3, 4})), Weight("scale", {4})));
  EXPECT_EQ(After(FoldScales), R"(
%0 = matmul(%x, @w: f32[3, 4]) : f32[s, 4]
return %0
)");
}

TEST_F(FoldScalesTest, LeavesWhatWouldBeWrongOrWasteful) {
  Value* x = Input("x", {4, 4});
  const auto product = [&] { return Matmul(x, Weight("w", {4, 4})); };
  Return(Mul(product(), Weight("per_row", {4, 1})));
  Value* numerator = Weight("numerator", {4});
  Return(Div(numerator, product()));
  Value* tiny = Mul(Weight("tiny", {4}), Number(1e-9));
  Return(Mul(product(), tiny));
  Value* shared = product();
  Return(shared);
  Return(Mul(shared, Weight("scale", {4})));
  ExpectUnchangedBy(FoldScales);
}

using MergeTest = test::PassTest;

TEST_F(MergeTest, ProjectionsWithAndWithoutBias) {
  Value* x = Input("x", {s_, 4});
  Value* q = Matmul(x, Weight("q", {4, 16}));
  Return(Reshape(Add(Weight("bias", {16}), q), {s_, 2, 8}));
  Return(Reshape(Matmul(x, Weight("k", {4, 8})), {s_, 1, 8}));
  EXPECT_EQ(After(MergeMatmuls), R"(
%0 = matmul(%x, @q: f32[4, 24]) : f32[s, 24]
%1 = add(%0, @0: f32[24]) : f32[s, 24]
%2 = slice(%1) {axis=1, start=[0], step=[1]} : f32[s, 16]
%3 = reshape(%2) : f32[s, 2, 8]
%4 = slice(%1) {axis=1, start=[16], step=[1]} : f32[s, 8]
%5 = reshape(%4) : f32[s, 1, 8]
return %3, %5
)");
}

TEST_F(MergeTest, LeavesThoseWithEpilogues) {
  Value* x = Input("x", {s_, 4});
  Value* gate = Relu(Matmul(x, Weight("gate", {4, 8})));
  Return(Mul(gate, Matmul(x, Weight("up", {4, 8}))));
  ExpectUnchangedBy(MergeMatmuls);
}

}  // namespace
}  // namespace hvm::ops
