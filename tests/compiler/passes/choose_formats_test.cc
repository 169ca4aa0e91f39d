#include "compiler/passes/storage/choose_formats.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/algebra/fold_scales.h"
#include "compiler/passes/algebra/merge_matmuls.h"
#include "compiler/weights/quantize.h"
#include "tests/compiler/passes/pass_test.h"

namespace hvm::passes {
namespace {

using Names = std::vector<std::string>;

class FormatsTest : public test::PassTest {
 protected:
  ir::Value* Quantized(const ir::Shape& shape, const weights::Format& format) {
    return graph_.AddConstant(weights::Quantize(Weight("w", shape)->constant, format));
  }

  ir::Module Chosen(const weights::Format& format, int copies = 1) {
    ir::Module module;
    for (int i = 0; i < copies; ++i) module.functions.push_back(ir::Rewrite(graph_, nullptr));
    found_any_ = ChooseFormats(module, format);
    return module;
  }

  // Of each matmul's weight.
  static Names FormatsIn(const ir::Graph& graph) {
    Names names;
    for (const auto& node : graph.nodes()) {
      if (node->op != "matmul") continue;
      const auto channels = weights::ChannelsOf(*node->operands[1]->constant);
      names.push_back(channels ? Name(channels->format) : "floats");
    }
    return names;
  }

  bool found_any_ = false;
};

TEST_F(FormatsTest, AHeadTakesEightBits) {
  ir::Value* x = Input("x", {s_, 64});
  x = ops::Add(ops::Matmul(x, Weight("inner", {64, 64})), x);
  Return(ops::Relu(ops::Matmul(x, Weight("head", {64, 16}))));
  EXPECT_EQ(FormatsIn(*Chosen(weights::kInt4).functions[0]), (Names{"int4", "int8"}));
}

TEST_F(FormatsTest, WhatIsNoLargeMatrixOfFloatsIsLeft) {
  Return(ops::Matmul(Input("a", {s_, 63}), Weight("shallow", {63, 64})));
  Return(ops::Matmul(Input("b", {s_, 64}), Weight("narrow", {64, 15})));
  Return(ops::Matmul(Input("c", {2, s_, 64}), Weight("batched", {2, 64, 64})));
  Return(ops::Matmul(Input("d", {s_, 64}), Input("e", {64, 64})));
  Return(ops::Matmul(Input("f", {s_, 64}, DType::kF64), Weight("wide", {64, 64}, DType::kF64)));
  Chosen(weights::kInt8);
  EXPECT_FALSE(found_any_);
}

TEST_F(FormatsTest, AWeightThatCameQuantisedOnlyTakesNarrowerCodes) {
  ir::Value* x = ops::Matmul(Input("x", {s_, 64}), Quantized({64, 64}, weights::kFp8));
  Return(ops::Matmul(x, Quantized({64, 64}, weights::kInt4)));
  EXPECT_EQ(FormatsIn(*Chosen(weights::kInt8).functions[0]), (Names{"fp8", "int4"}));
  EXPECT_EQ(FormatsIn(*Chosen(weights::kInt4).functions[0]), (Names{"int4", "int4"}));
}

TEST_F(FormatsTest, FunctionsShareAQuantisation) {
  Return(ops::Matmul(Input("x", {s_, 64}), Weight("w", {64, 64})));
  const ir::Module module = Chosen(weights::kInt8, /*copies=*/2);
  const auto weight = [&](int i) { return module.functions[i]->nodes()[0]->operands[1]->constant; };
  EXPECT_TRUE(found_any_);
  EXPECT_EQ(weight(0), weight(1));
}

TEST_F(FormatsTest, SiblingsMergeOnlyWithinAFormat) {
  ir::Value* x = Input("x", {s_, 64});
  for (ir::Value* weight : {Quantized({64, 16}, weights::kInt4), Weight("plain", {64, 16}),
                            Quantized({64, 8}, weights::kInt4)}) {
    Return(ops::Reshape(ops::Matmul(x, weight), {s_, 2, weight->dim(1) / 2}));
  }
  EXPECT_EQ(FormatsIn(*MergeMatmuls(graph_)), (Names{"int4", "floats"}));
}

TEST_F(FormatsTest, NoScaleIsFoldedIntoCodes) {
  ir::Value* product = ops::Matmul(Input("x", {s_, 64}), Quantized({64, 16}, weights::kFp8));
  Return(ops::Mul(product, Weight("scale", {16})));
  EXPECT_EQ(FormatsIn(*FoldScales(graph_)), Names{"fp8"});
}

}  // namespace
}  // namespace hvm::passes
