#include "compiler/fusion/fuse.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/ops/anchors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/control.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::fusion {
namespace {

struct FuseTest : testing::Test {
  ir::Value* Input(const ir::Shape& shape) { return graph.AddInput("x", {DType::kF32, shape}); }

  // One line for each group: "prologue [root] epilogue".
  std::string Groups(const std::vector<ir::Value*>& outputs) {
    for (ir::Value* output : outputs) graph.AddOutput("y", output);
    std::string text;
    for (const Group& group : Fuse(graph)) {
      for (const ir::Node* node : group.prologue) text += node->op + " ";
      text += "[" + group.root->op + "]";
      for (const ir::Node* node : group.epilogue) text += " " + node->op;
      text += "\n";
    }
    return text;
  }

  ir::Graph graph{"main"};
  ir::Dim n = ir::Dim::Symbol("n", {}, 32);
  ir::Value* x = Input({n, 64});
  ir::Value* product = ops::Matmul(x, Input({64, 64}));
};

TEST_F(FuseTest, AnEpilogueTakesADiamondAndAResidual) {
  ir::Value* y = ops::Add(ops::Mul(product, ops::Sigmoid(product)), x);
  EXPECT_EQ(Groups({ops::Reshape(y, {n, 8, 8})}), "[matmul] sigmoid mul add reshape\n");
}

TEST_F(FuseTest, AGroupStoresAValueThatEscapesAndGoesOn) {
  ir::Value* sum = ops::Add(product, x);
  ir::Value* active = ops::Relu(ops::Mul(sum, ops::Neg(Input({64}))));
  ir::Value* next = ops::Add(ops::Matmul(active, Input({64, 64})), sum);
  EXPECT_EQ(Groups({next}), "neg [matmul] add mul relu\n[matmul] add\n");
  EXPECT_EQ(Fuse(graph).front().outputs, (std::vector<const ir::Value*>{sum, active}));
}

TEST_F(FuseTest, AnElementwiseGroupHasSeveralOutputsToo) {
  ir::Value* y = ops::Exp(x);
  EXPECT_EQ(Groups({product, y, ops::Neg(y), ops::Relu(y)}), "[matmul]\n[exp] neg relu\n");
}

TEST_F(FuseTest, AFollowerThatReadsElsewhereOrPastACopyKeepsItsGroup) {
  ir::Value* copy = ops::Copy(ops::Matmul(x, Input({64, 64})));
  EXPECT_EQ(Groups({product, ops::Neg(ops::Transpose(product, {1, 0})), copy, ops::Relu(copy)}),
            "[matmul]\n[matmul] copy\ntranspose [neg]\n[relu]\n");
}

TEST_F(FuseTest, AFollowerDoesNotMoveAheadOfTheSymbolsThatItUses) {
  const ir::Shape read = ops::Read(graph.AddInput("size", {DType::kI64, {1}}), "size", {});
  ir::Value* y = ops::Add(product, ops::Cast(ops::FromDim(graph, read[0]), DType::kF32));
  EXPECT_TRUE(Groups({product, y}).starts_with("[matmul]\n[read]\n"));
}

TEST_F(FuseTest, AnEpilogueDoesNotTakeWhatNeedsTwoElements) {
  ir::Value* square = ops::Matmul(Input({64, 64}), Input({64, 64}));
  ir::Value* y = ops::Add(square, ops::Transpose(square, {1, 0}));
  EXPECT_EQ(Groups({product, y}), "[matmul]\n[matmul]\ntranspose [add]\n");
}

TEST_F(FuseTest, AnEpilogueTakesNeitherASliceNorABroadcast) {
  ir::Value* other = ops::Matmul(x, Input({64, 1}));
  EXPECT_EQ(Groups({ops::Slice(product, 1, 0, 8), ops::Add(other, x)}),
            "[matmul]\n[matmul]\n[slice]\n[add]\n");
}

TEST_F(FuseTest, AnEpilogueTakesAGateOnAdjacentColumns) {
  ir::Value* pairs = ops::Add(product, Input({64}));
  ir::Value* gates = ops::Relu(ops::Slice(pairs, 1, 0, 32, 2));
  EXPECT_EQ(Groups({ops::Mul(gates, ops::Slice(pairs, 1, 1, 32, 2))}),
            "[matmul] add slice relu slice mul\n");
}

TEST_F(FuseTest, AnEpilogueTakesNoGateWhoseSidesPartOrThatPairsRows) {
  ir::Value* rows = ops::Transpose(ops::Matmul(Input({64, 64}), Input({64, 64})), {1, 0});
  EXPECT_EQ(Groups({ops::Slice(product, 1, 0, 32, 2), ops::Slice(product, 1, 1, 32, 2),
                    ops::Mul(ops::Slice(rows, 1, 0, 32, 2), ops::Slice(rows, 1, 1, 32, 2))})
                .find("[matmul] "),
            std::string::npos);
}

TEST_F(FuseTest, AMatmulIsOfferedANormThatItAloneReadsAndThatTreatsRowsAlike) {
  const auto weight = [&](const ir::Shape& shape) {
    const std::vector ones(ir::Typical(ir::ElementCount(shape)), ir::Float(1));
    return graph.AddConstant(ir::MakeConstant({DType::kF32, shape}, ones));
  };
  const auto linear = [&](ir::Value* gain) {
    ir::Value* y =
        ops::Matmul(ops::Mul(ops::Normalize(Input({2, 8}), 1e-5, false), gain), weight({8, 8}));
    graph.AddOutput("y", y);
    return y->producer;
  };
  const ir::Node* offered = linear(weight({8}));
  linear(weight({2, 8}));
  linear(Input({8}));
  graph.AddOutput("y", ops::Exp(linear(weight({8}))->operands[0]));
  for (const Group& group : Fuse(graph)) EXPECT_EQ(group.offer != nullptr, group.root == offered);
}

TEST_F(FuseTest, PagedAttentionTakesArithmeticOnItsOperands) {
  const auto integers = [&](const ir::Shape& shape) {
    return graph.AddInput("i", {DType::kI32, shape});
  };
  const ops::PagedBatch batch = {
      graph.AddInput("cache", ops::KvCacheType(9, {DType::kF32, 1, 1, 16})), integers({n}),
      integers({n, 3}), integers({n})};
  ir::Value* heads = ops::Reshape(product, {n, 4, 16});
  ir::Value* y = ops::PagedAttention(ops::Exp(ops::Slice(heads, 1, 0, 2)),
                                     ops::Neg(ops::Slice(heads, 1, 2, 1)),
                                     ops::Slice(heads, 1, 3, 1), batch, {});
  const std::string groups = Groups({ops::Reshape(y, {n, 32})});
  EXPECT_EQ(std::ranges::count(groups, '\n'), 2) << groups;
  EXPECT_TRUE(groups.ends_with("[paged_attention] reshape\n")) << groups;
}

TEST_F(FuseTest, TensorCoresTakeViewsButNoArithmetic) {
  ir::Value* left = ops::Transpose(ops::Exp(x), {1, 0});
  EXPECT_EQ(Groups({ops::Matmul(left, product)}), "[matmul]\n[exp]\ntranspose [matmul]\n");
}

TEST_F(FuseTest, ARowTakesArithmeticOnBothSides) {
  ir::Value* y = ops::Mul(ops::Normalize(ops::Add(x, x), 1e-5, true), Input({64}));
  EXPECT_EQ(Groups({product, y}), "[matmul]\nadd [normalize] mul\n");
}

TEST_F(FuseTest, WhatTwoKernelsNeedIsStoredOnce) {
  ir::Value* shared = ops::Exp(x);
  ir::Value* sum = ops::Reduce(ir::Fn::kAdd, shared, {1}, true);
  EXPECT_EQ(Groups({product, ops::Div(shared, sum)}), "[matmul]\n[exp]\n[reduce]\n[div]\n");
}

TEST_F(FuseTest, AChainOfStencilsDoesNotExplode) {
  ir::Value* y = x;
  for (int width = 63; width > 43; --width) {
    y = ops::Add(ops::Slice(y, 1, 0, width), ops::Slice(y, 1, 1, width));
  }
  graph.AddOutput("y", y);
  for (const Group& group : Fuse(graph)) EXPECT_LE(group.prologue.size(), 8);
}

}  // namespace
}  // namespace hvm::fusion
