// The fixture of the before-and-after tests.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "compiler/ir/printer.h"
#include "compiler/ir/validate.h"
#include "compiler/ops/constants.h"
#include "tests/compiler/passes/reference.h"

namespace hvm::test {

class PassTest : public ::testing::Test {
 protected:
  using Pass = std::function<std::unique_ptr<ir::Graph>(const ir::Graph&)>;

  ir::Value* Input(const std::string& name, const ir::Shape& shape, DType dtype = DType::kF32) {
    return graph_.AddInput(name, {dtype, shape});
  }
  ir::Value* Weight(const std::string& name, const ir::Shape& shape, DType dtype = DType::kF32) {
    return graph_.AddConstant(RandomTensor({dtype, shape}, ++seed_), name);
  }
  ir::Value* Number(double value, DType dtype = DType::kF32) {
    return ops::Scalar(graph_, value, dtype);
  }
  // 0, 1 ... count - 1.
  ir::Value* Iota(const ir::Dim& count) {
    return ops::Range(Number(0, DType::kI64), Number(1, DType::kI64), count);
  }
  void Return(ir::Value* value) { graph_.AddOutput("", value); }

  // The graph without its signature and indentation, after a newline as in a raw string.
  static std::string Body(const ir::Graph& graph) {
    std::string body;
    const std::string text = ToString(graph);
    for (size_t i = text.find('\n'); i + 2 < text.size(); ++i) {
      body += text[i];
      if (text[i] == '\n' && text[i + 1] == ' ') i += 2;
    }
    return body;
  }

  // Also checks that the new graph is valid, and computes what the old one does.
  std::string After(const Pass& pass, double tolerance = 1e-5) {
    const std::unique_ptr<ir::Graph> after = pass(graph_);
    Validate(*after);
    const Sizes sizes = {{b_, 2}, {s_, 5}, {alias_, 5}};
    const Constants inputs = RandomInputs(graph_, sizes, 100);
    EXPECT_EQ(FindDifference(RunReference(*after, sizes, inputs),
                             RunReference(graph_, sizes, inputs), tolerance),
              "");
    return Body(*after);
  }

  void ExpectUnchangedBy(const Pass& pass) {
    graph_.Prune();
    EXPECT_EQ(After(pass), Body(graph_));
  }

  const ir::Dim b_ = ir::Dim::Symbol("b");
  const ir::Dim s_ = ir::Dim::Symbol("s");
  const ir::Dim alias_ = ir::Dim::Symbol("alias");  // Equal to s, but only at run time.
  ir::Graph graph_{"main"};

 private:
  uint32_t seed_ = 0;
};

}  // namespace hvm::test
