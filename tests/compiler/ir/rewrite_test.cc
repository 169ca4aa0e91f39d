#include "compiler/ir/rewrite.h"

#include <gtest/gtest.h>

#include "compiler/ir/printer.h"
#include "compiler/ir/validate.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"

namespace hvm::ir {
namespace {

class RewriteTest : public testing::Test {
 protected:
  const Dim n_ = Dim::Symbol("n");
  Graph graph_{"main"};
  Value* x_ = graph_.AddInput("x", {DType::kF32, {n_}});
};

TEST_F(RewriteTest, KeepsGuardsSourcesAndRegionsAndDropsDeadNodes) {
  graph_.RequireLessEqual(n_, 8, "too long");
  ops::Log(x_);
  const auto body = std::make_shared<Graph>("body");
  body->AddOutput("", ops::Exp(body->AddInput("x", x_->type)));
  Node call = {.op = "call", .operands = {x_}, .regions = {body}, .sources = {"outer"}};
  graph_.AddOutput("y", graph_.AddNode(std::move(call), {x_->type})->result());
  EXPECT_EQ(ToString(*Rewrite(graph_, nullptr)), R"(graph main(%x: f32[n]) {
  require n <= 8  # too long
  %0 = call(%x) : f32[n]  # outer
    graph body(%x.0: f32[n]) {
      %1 = exp(%x.0) : f32[n]
      return %1
    }
  return y = %0
}
)");
}

TEST_F(RewriteTest, FoldsWhatAReplacementMakesConstant) {
  Value* y = graph_.AddInput("y", {DType::kF32, {}});
  graph_.AddOutput("z", ops::Mul(x_, ops::Neg(ops::Abs(y))));
  const auto result = RewriteValues(graph_, [](Value* value) {
    return value->producer->op == "abs" ? ops::ScalarLike(value, 3) : nullptr;
  });
  EXPECT_EQ(ToString(*result), R"(graph main(%x: f32[n], %y: f32[]) {
  %0 = mul(%x, -3) : f32[n]
  return z = %0
}
)");
}

TEST_F(RewriteTest, RefusesAReplacementOfAnotherType) {
  graph_.AddOutput("y", ops::Exp(x_));
  EXPECT_THROW(RewriteValues(graph_, [](Value* value) { return ops::ScalarLike(value, 0); }),
               GraphError);
}

using ValidateTest = RewriteTest;

TEST_F(ValidateTest, FindsEachKindOfFault) {
  Value* first = ops::Exp(x_);
  Value* second = ops::Log(first);
  Node& node = *first->producer;
  const Node sound = node;
  const auto fault = [&]() -> std::string {
    try {
      Validate(graph_);
      return "";
    } catch (const GraphError& error) {
      node = sound;
      return error.what();
    }
  };
  EXPECT_EQ(fault(), "");
  node.operands = {second};
  EXPECT_EQ(fault(), "invalid graph: exp uses a value before it is defined");
  node.compute = Compute{sound.compute->axes, second->producer->compute->body};
  EXPECT_EQ(fault(), "invalid graph: exp uses a variable that is not its own");
  node.compute = Compute{sound.compute->axes, Load(1, DType::kF32, {0})};
  EXPECT_EQ(fault(), "invalid graph: exp loads an operand that it does not have");
  first->storage.dtype = DType::kI32;
  EXPECT_EQ(fault(), "invalid graph: exp has a value stored in a type of another kind");
}

}  // namespace
}  // namespace hvm::ir
