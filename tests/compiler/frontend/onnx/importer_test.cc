// The parts of the importer that running a model does not show.
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

#include "compiler/frontend/onnx/exact_dim.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/signature.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;

constexpr int64_t kFloat = 1;

TEST(Manual, ListsTheOperatorsAsTheyAre) {
  std::ostringstream manual;
  manual << std::ifstream("docs/operators.md").rdbuf();
  const std::string tables = "\n\n" + OperatorTable().Markdown() + "\n";
  EXPECT_NE(manual.str().find(tables), std::string::npos)
      << "put these tables in docs/operators.md:" << tables;
}

ValueInfo Vector(const std::string& name, const std::string& size) {
  return {.name = name, .element_type = kFloat, .shape = {{size}}};
}

ir::Shape SizesOf(const Signature& signature) {
  ir::Graph graph("main");
  ir::Shape sizes;
  for (const ir::Value* input : signature.AddInputsTo(graph)) sizes.push_back(input->dim(0));
  return sizes;
}

TEST(Signature, NamesUnnamedSizesAndResolvesSums) {
  const ImportOptions options = {.dims = {{"seq", {4, 4}}}};
  const Signature signature(
      {Vector("a", ""), Vector("b", "past"), Vector("c", "seq"), Vector("d", "past + seq")},
      options);
  EXPECT_EQ(ir::ToString(SizesOf(signature)), "[a_0, past, 4, past + 4]");
}

TEST(Signature, LearnsBoundsAndEqualities) {
  const ImportOptions options;
  Signature signature({Vector("a", "n"), Vector("b", "m")}, options);
  const ir::Shape before = SizesOf(signature);
  ir::Graph graph("main");
  graph.RequireEqual(before[1], before[0] + 1, "");
  graph.RequireLessEqual(1, (before[0] - 1) / 2, "");
  graph.RequireLessEqual(before[1], 513, "");
  ASSERT_TRUE(signature.Learn(graph.guards()));

  const ir::Shape after = SizesOf(signature);
  EXPECT_EQ(ir::ToString(after), "[n, n + 1]");
  EXPECT_EQ(ir::BoundsOf(after[0]).min, 3);
  EXPECT_EQ(ir::BoundsOf(after[0]).max, 512);
}

TEST(ExactDims, SeesThroughFloatsOnlyWhereNothingRounds) {
  ir::Graph graph("main");
  const Dim n = Dim::Symbol("n");
  const Expr real = ir::Cast(ir::Index(n), DType::kF32);
  const auto exact = [&](const Expr& x) { return ExactDims(graph, {ir::Cast(x, DType::kI64)}); };
  EXPECT_FALSE(exact(real * ir::Float(0.7)));
  EXPECT_FALSE(exact(real / ir::Float(3) * ir::Float(3)));
  EXPECT_TRUE(graph.guards().empty());

  EXPECT_EQ(exact(real * ir::Float(1.5)), ir::Shape{3 * n / 2});
  EXPECT_EQ(exact(ir::Call(Fn::kCeil, {real / ir::Float(3)})), ir::Shape{ir::CeilDiv(n, 3)});
  ASSERT_FALSE(graph.guards().empty());
  EXPECT_EQ(graph.guards().front().b, (1 << 24) - 1);
}

}  // namespace
}  // namespace hvm::onnx
