#include <limits>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/passes/algebra/simplify.h"
#include "compiler/passes/recognition/recognize_attention.h"
#include "compiler/passes/recognition/recognize_gelu.h"
#include "compiler/passes/recognition/recognize_norms.h"
#include "compiler/passes/recognition/recognize_softmax.h"
#include "tests/compiler/passes/pass_test.h"

namespace hvm::ops {
namespace {

using ir::Value;
using passes::RecognizeGelu;
using passes::RecognizeNorms;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLowest = std::numeric_limits<float>::lowest();

class NormTest : public test::PassTest {
 protected:
  static Value* Deviation(Value* x, const std::vector<int64_t>& axes, bool keep = true) {
    return Sqrt(Add(Mean(Pow(x, ScalarLike(x, 2)), axes, keep), ScalarLike(x, 0.25)));
  }
  static Value* Norm(Value* x, const std::vector<int64_t>& axes) {
    Value* centered = Sub(x, Mean(x, axes, true));
    return Div(centered, Deviation(centered, axes));
  }
};

TEST_F(NormTest, LayerNorm) {
  Return(Norm(Input("x", {s_, 8}), {1}));
  EXPECT_EQ(After(RecognizeNorms), R"(
%0 = normalize(%x) {center=1, epsilon=0.25} : f32[s, 8]
return %0
)");
}

TEST_F(NormTest, LayerNormInHalfPrecision) {
  Return(Norm(Input("x", {s_, 8}, DType::kF16), {1}));
  EXPECT_EQ(After(RecognizeNorms, 2e-3), R"(
%0 = normalize(%x) {center=1, epsilon=0.25} : f16[s, 8]
return %0
)");
}

TEST_F(NormTest, RmsNormByReciprocal) {
  Value* x = Input("x", {s_, 8});
  Return(Mul(Div(Number(1), Deviation(x, {1})), x));
  EXPECT_EQ(After(RecognizeNorms), R"(
%0 = normalize(%x) {center=0, epsilon=0.25} : f32[s, 8]
return %0
)");
}

TEST_F(NormTest, InstanceNormOverSymbolicAxes) {
  Return(Norm(Input("x", {2, 3, b_, s_}), {2, 3}));
  EXPECT_EQ(After(RecognizeNorms), R"(
%0 = reshape(%x) : f32[2, 3, b*s]
%1 = normalize(%0) {center=1, epsilon=0.25} : f32[2, 3, b*s]
%2 = reshape(%1) : f32[2, 3, b, s]
return %2
)");
}

TEST_F(NormTest, GroupNorm) {
  Value* x = Input("x", {b_, 6, s_});
  Return(Reshape(Norm(Reshape(x, {b_, 2, 3, s_}), {2, 3}), x->shape()));
  EXPECT_EQ(After(RecognizeNorms), R"(
%0 = reshape(%x) : f32[b, 2, 3*s]
%1 = normalize(%0) {center=1, epsilon=0.25} : f32[b, 2, 3*s]
%2 = reshape(%1) : f32[b, 2, 3, s]
%3 = reshape(%2) : f32[b, 6, s]
return %3
)");
}

TEST_F(NormTest, ChannelsFirst) {
  Return(Norm(Input("x", {b_, 4, s_}), {1}));
  EXPECT_EQ(After(RecognizeNorms), R"(
%0 = transpose(%x) {perm=[0, 2, 1]} : f32[b, s, 4]
%1 = normalize(%0) {center=1, epsilon=0.25} : f32[b, s, 4]
%2 = transpose(%1) {perm=[0, 2, 1]} : f32[b, 4, s]
return %2
)");
}

TEST_F(NormTest, MeanAlongAnotherAxisIsKept) {
  Value* x = Input("x", {4, 4});
  Value* centered = Sub(x, Mean(x, {0}, true));
  Return(Div(centered, Deviation(centered, {1})));
  EXPECT_EQ(After(RecognizeNorms), R"(
%0 = reduce(%x) {axes=[0], combine=Add, keep=1} : f32[1, 4]
%1 = div(%0, 4) : f32[1, 4]
%2 = sub(%x, %1) : f32[4, 4]
%3 = normalize(%2) {center=0, epsilon=0.25} : f32[4, 4]
return %3
)");
}

TEST_F(NormTest, LeavesLookalikes) {
  Value* x = Input("x", {4, 4});
  Return(Div(x, Deviation(x, {1}, /*keep=*/false)));
  Return(Div(x, Deviation(Input("y", {4, 4}), {1})));
  Return(Div(x, Sqrt(Div(Reduce(ir::Fn::kAdd, Mul(x, x), {1}, true), Number(3)))));
  ExpectUnchangedBy(RecognizeNorms);
}

using GeluTest = test::PassTest;

TEST_F(GeluTest, ErfFormInAnyOrder) {
  Value* x = Input("x", {s_});
  Value* gate = Add(Erf(Div(x, Number(1.41421356))), Number(1));
  Return(Mul(Mul(x, gate), Number(0.5)));
  Return(Mul(gate, Mul(Number(0.5), x)));
  EXPECT_EQ(After(RecognizeGelu), R"(
%0 = gelu(%x) : f32[s]
%1 = gelu(%x) : f32[s]
return %0, %1
)");
}

TEST_F(GeluTest, TanhForm) {
  Value* x = Input("x", {s_});
  Value* inner = Mul(Number(0.79788456), Add(x, Mul(Number(0.044715), Pow(x, Number(3)))));
  Return(Mul(Mul(x, Number(0.5)), Add(Number(1), Tanh(inner))));
  EXPECT_EQ(After(RecognizeGelu), R"(
%0 = gelu_tanh(%x) : f32[s]
return %0
)");
}

TEST_F(GeluTest, LeavesOtherCoefficientsAndOtherGates) {
  Value* x = Input("x", {s_});
  Value* half = Mul(x, Number(0.5));
  Return(Mul(half, Add(Erf(Div(x, Number(1.4))), Number(1))));
  Return(Mul(half, Add(Erf(Div(Input("y", {s_}), Number(1.41421356))), Number(1))));
  ExpectUnchangedBy(RecognizeGelu);
}

class SoftmaxTest : public test::PassTest {
 protected:
  static Value* Shifted(Value* x, int axis, bool keep = true) {
    return Sub(x, Reduce(ir::Fn::kMax, x, {axis}, keep));
  }
  static Value* Total(Value* x, int axis, bool keep = true) {
    return Reduce(ir::Fn::kAdd, x, {axis}, keep);
  }
};

TEST_F(SoftmaxTest, QuotientAndLogarithm) {
  Value* shifted = Shifted(Input("x", {s_, 8}), 1);
  Value* weights = Exp(shifted);
  Return(Div(weights, Total(weights, 1)));
  Return(Sub(shifted, Log(Total(weights, 1))));
  EXPECT_EQ(After(passes::RecognizeSoftmax), R"(
%0 = softmax(%x) : f32[s, 8]
%1 = log_softmax(%x) : f32[s, 8]
return %0, %1
)");
}

TEST_F(SoftmaxTest, LeavesLookalikes) {
  Value* x = Input("x", {4, 4});
  Value* weights = Exp(Shifted(x, 1));
  Return(Div(weights, Total(weights, 0)));
  Return(Div(weights, Total(weights, 1, /*keep=*/false)));
  Return(Div(Exp(x), Total(weights, 1)));
  Return(Sub(x, Log(Total(weights, 1))));
  Value* crossed = Exp(Shifted(x, 1, /*keep=*/false));
  Return(Div(crossed, Total(crossed, 1)));
  ExpectUnchangedBy(passes::RecognizeSoftmax);
}

class AttentionTest : public test::PassTest {
 protected:
  static std::unique_ptr<ir::Graph> Recognize(const ir::Graph& graph) {
    return passes::Simplify(*passes::RecognizeAttention(*passes::Simplify(graph)));
  }
  Value* Scores() { return Matmul(q_, SwapAxes(k_, 2, 3)); }
  void ReturnWeighted(Value* scores) { Return(Matmul(Softmax(scores), v_)); }
  // Whether each key is at most `ahead` of each query.
  Value* Band(int ahead) {
    Value* limits = Add(Reshape(Iota(s_), {s_, 1}), Number(ahead, DType::kI64));
    return LessEqual(Iota(s_), limits);
  }

  Value* q_ = Input("q", {b_, 2, s_, 4});
  Value* k_ = Input("k", {b_, 2, s_, 4});
  Value* v_ = Input("v", {b_, 2, s_, 4});
};

TEST_F(AttentionTest, DividedScoresAndAdditiveMask) {
  ReturnWeighted(Add(Div(Scores(), Number(2)), Input("mask", {b_, 1, 1, s_})));
  EXPECT_EQ(After(Recognize), R"(
%0 = expand(%mask) : f32[b, 2, s, s]
%1 = attention(%q, %k, %v, %0) {causal=0, scale=0.5} : f32[b, 2, s, 4]
return %1
)");
}

TEST_F(AttentionTest, ScaledOperandsRegroupedKeysAndClearedRows) {
  Value* keys = Reshape(SwapAxes(Reshape(k_, {2 * b_, s_, 4}), 1, 2), {b_, 2, 4, s_});
  Value* mask = Where(Input("rows", {b_, 1, s_, 1}, DType::kBool), Number(0), Number(-kInfinity));
  Value* p = Softmax(Add(Matmul(Mul(q_, Number(0.5)), Mul(keys, Number(0.5))), mask));
  Return(Matmul(Where(IsNan(p), Number(0), p), v_));
  EXPECT_EQ(After(Recognize), R"(
%0 = where(%rows, 0, -inf) : f32[b, 1, s, 1]
%1 = expand(%0) : f32[b, 2, s, s]
%2 = attention(%q, %k, %v, %1) {causal=0, scale=0.25} : f32[b, 2, s, 4]
return %2
)");
}

TEST_F(AttentionTest, MaskWithASymbolOfItsOwn) {
  ReturnWeighted(Add(Scores(), Input("mask", {b_, 1, 1, alias_})));
  EXPECT_NE(After(Recognize).find("= attention(%q, %k, %v, "), std::string::npos);
}

TEST_F(AttentionTest, MaskBeforeTheScaleIsScaled) {
  ReturnWeighted(Mul(Add(Input("mask", {b_, 2, s_, s_}), Scores()), Number(0.5)));
  EXPECT_EQ(After(Recognize), R"(
%0 = mul(%mask, 0.5) : f32[b, 2, s, s]
%1 = attention(%q, %k, %v, %0) {causal=0, scale=0.5} : f32[b, 2, s, 4]
return %1
)");
}

TEST_F(AttentionTest, WhereMaskKeepsFullyMaskedRowsEven) {
  ReturnWeighted(Where(Input("hide", {b_, 2, s_, 1}, DType::kBool), Number(-1e9), Scores()));
  EXPECT_EQ(After(Recognize), R"(
%0 = where(%hide, -3.40282e+38, 0) : f32[b, 2, s, 1]
%1 = expand(%0) : f32[b, 2, s, s]
%2 = attention(%q, %k, %v, %1) {causal=0, scale=1} : f32[b, 2, s, 4]
return %2
)");
}

TEST_F(AttentionTest, CausalMaskBecomesAnAttribute) {
  ReturnWeighted(Add(Scores(), Where(Band(0), Number(0), Number(kLowest))));
  EXPECT_EQ(After(Recognize), R"(
%0 = attention(%q, %k, %v) {causal=1, scale=1} : f32[b, 2, s, 4]
return %0
)");
}

TEST_F(AttentionTest, LargeScoresOutweighAMildCausalMask) {
  ReturnWeighted(Add(Mul(Scores(), Number(1 << 16)), Where(Band(0), Number(0), Number(-1e4))));
  EXPECT_NE(After(Recognize).find("causal=0"), std::string::npos);
}

TEST_F(AttentionTest, LowScoresLoseToAMildFill) {
  ReturnWeighted(Where(Band(0), Mul(Scores(), Number(1 << 16)), Number(-1e4)));
  ExpectUnchangedBy(passes::RecognizeAttention);
}

TEST_F(AttentionTest, MaskThatLooksAheadIsNotCausal) {
  ReturnWeighted(Where(Band(1), Scores(), Number(-kInfinity)));
  EXPECT_NE(After(Recognize).find("causal=0"), std::string::npos);
}

TEST_F(AttentionTest, ZeroMaskIsDropped) {
  ReturnWeighted(Add(
      Scores(), Where(LessEqual(Number(0, DType::kI64), Iota(s_)), Number(0), Number(kLowest))));
  EXPECT_EQ(After(Recognize), R"(
%0 = attention(%q, %k, %v) {causal=0, scale=1} : f32[b, 2, s, 4]
return %0
)");
}

TEST_F(AttentionTest, HeadsFoldedIntoTheBatch) {
  const auto fold = [&](Value* x) { return Reshape(x, {2 * b_, x->dim(2), x->dim(3)}); };
  Value* scores = Reshape(Matmul(fold(q_), SwapAxes(fold(k_), 1, 2)), {b_, 2, s_, s_});
  Return(Matmul(Softmax(fold(Add(scores, Input("mask", {b_, 1, s_, s_})))), fold(v_)));
  EXPECT_EQ(After(Recognize), R"(
%0 = expand(%mask) : f32[b, 2, s, s]
%1 = reshape(%q) : f32[2*b, 1, s, 4]
%2 = reshape(%k) : f32[2*b, 1, s, 4]
%3 = reshape(%v) : f32[2*b, 1, s, 4]
%4 = reshape(%0) : f32[2*b, 1, s, s]
%5 = attention(%1, %2, %3, %4) {causal=0, scale=1} : f32[2*b, 1, s, 4]
%6 = reshape(%5) : f32[2*b, s, 4]
return %6
)");
}

TEST_F(AttentionTest, SoftmaxInSinglePrecision) {
  Value* x = Input("x", {b_, 2, s_, 4}, DType::kF16);
  Value* scores = Cast(Matmul(x, SwapAxes(x, 2, 3)), DType::kF32);
  Return(Matmul(Cast(Softmax(scores), DType::kF16), x));
  EXPECT_EQ(After(Recognize, 2e-3), R"(
%0 = attention(%x, %x, %x) {causal=0, scale=1} : f16[b, 2, s, 4]
return %0
)");
}

TEST_F(AttentionTest, LeavesLookalikes) {
  ReturnWeighted(Tanh(Scores()));
  ReturnWeighted(SwapAxes(Scores(), 2, 3));
  ReturnWeighted(Where(Input("hide", {s_, s_}, DType::kBool), Number(-1), Scores()));
  Return(Matmul(SwapAxes(Softmax(Scores()), 2, 3), v_));
  Return(Matmul(Cast(Cast(Softmax(Scores()), DType::kF16), DType::kF32), v_));
  ExpectUnchangedBy(passes::RecognizeAttention);
}

}  // namespace
}  // namespace hvm::ops
