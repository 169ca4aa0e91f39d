#include "compiler/ops/control.h"

#include <numeric>

#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "tests/compiler/compiled.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using Values = std::vector<ir::Value*>;
using Numbers = std::vector<float>;
using Sizes = std::vector<int64_t>;

class ControlTest : public CompiledGraphTest {
 protected:
  std::vector<Tensor> Inputs(Numbers numbers, int64_t integer) {
    numbers_ = std::move(numbers);
    integer_ = integer;
    return {{"x", HVM_F32, {std::ssize(numbers_)}, numbers_.data()}, {"k", HVM_I64, {}, &integer_}};
  }

  void Return(const Values& values) {
    for (ir::Value* value : values) graph.AddOutput(std::to_string(graph.outputs().size()), value);
  }

  static ir::Value* Total(ir::Value* value) { return Reduce(ir::Fn::kAdd, value, {0}, true); }

  Dim n = Dim::Symbol("n");
  ir::Value* x = graph.AddInput("x", {DType::kF32, {n}});
  ir::Value* k = graph.AddInput("k", {DType::kI64, {}});

 private:
  Numbers numbers_;
  int64_t integer_ = 0;
};

TEST_F(ControlTest, ReadsASizeAndThenChecksIt) {
  const Dim count = Read(k, "count", {0, 100}).front();
  graph.RequireLessEqual(count, n, "x is too short");
  ir::Value* head = Mul(Slice(x, 0, 0, count), Total(x));
  Return({Sub(head, Total(head))});
  EXPECT_TRUE(Mentions(ErrorOf(Inputs({1, 2, 3}, -1)), "'count' must be from 0 to 100"));
  EXPECT_TRUE(Mentions(ErrorOf(Inputs({1, 2, 3}, 4)), "x is too short"));
  EXPECT_EQ(Floats(Run(Inputs({1, 2, 3}, 2))[0]), (Numbers{-12, -6}));
  EXPECT_EQ(Run(Inputs({1, 2, 3}, 0))[0].shape, Sizes{0});
}

TEST_F(ControlTest, ChecksTheGuardsOfOnlyTheBranchTaken) {
  Return(If(
      graph, n % 2, [&](Region& region) { return Values{Neg(region.Capture(x))}; },
      [&](Region& region) { return Values{Reshape(region.Capture(x), {2})}; }));
  EXPECT_EQ(Floats(Run(Inputs({1, 2, 3}, 0))[0]), (Numbers{-1, -2, -3}));
  EXPECT_EQ(Floats(Run(Inputs({1, 2}, 0))[0]), (Numbers{1, 2}));
  EXPECT_NE(ErrorOf(Inputs({1, 2, 3, 4}, 0)), "");
}

TEST_F(ControlTest, RefusesBranchesOfDifferentRanks) {
  const Branch same = [&](Region& region) { return Values{region.Capture(x)}; };
  const Branch higher = [&](Region& region) { return Values{Unsqueeze(region.Capture(x), {0})}; };
  EXPECT_THROW(If(graph, n, same, higher), ir::GraphError);
}

TEST_F(ControlTest, SwapsCarriedValuesOfDifferentSizes) {
  const Body swap = [](Region&, const Dim&, const Values& carried) {
    return Iteration{.carried = {carried[1], carried[0]}};
  };
  const Values results = Loop(graph, Read(k, "trips").front(), {Neg(x), Total(x)}, swap);
  // These temporaries may take the memory that the initial values had.
  Return({Sub(results[0], Total(Mul(Total(Abs(x)), x))), results[1]});
  for (const int64_t trips : {-1, 0, 2}) {
    const Tensors outputs = Run(Inputs({1, 2}, trips));
    EXPECT_EQ(Floats(outputs[0]), (Numbers{-10, -11}));
    EXPECT_EQ(Floats(outputs[1]), Numbers{3});
  }
  const Tensors outputs = Run(Inputs({1, 2}, 3));
  EXPECT_EQ(Floats(outputs[0]), Numbers{-6});
  EXPECT_EQ(Floats(outputs[1]), (Numbers{-1, -2}));
}

TEST_F(ControlTest, GrowsAndStacksUntilTheBodySaysToStop) {
  const Body body = [&](Region& region, const Dim& index, const Values& carried) {
    ir::Value* step = Cast(FromDims(region.graph(), {index}), DType::kF32);
    ir::Value* proceed = Less(FromDim(region.graph(), index + 1), region.Capture(k));
    return Iteration{.carried = {Concat({carried[0], step}, 0)},
                     .stacked = {Add(region.Capture(x), step)},
                     .proceed = Read(proceed, "condition").front()};
  };
  Return(Loop(graph, ir::kUnbounded, {x}, body));
  const Tensors three = Run(Inputs({10, 20}, 3));
  EXPECT_EQ(Floats(three[0]), (Numbers{10, 20, 0, 1, 2}));
  EXPECT_EQ(three[1].shape, (Sizes{3, 2}));
  EXPECT_EQ(Floats(three[1]), (Numbers{10, 20, 11, 21, 12, 22}));

  Numbers counted(1000);
  std::iota(counted.begin(), counted.end(), 0);
  EXPECT_EQ(Floats(Run(Inputs({0}, 1000))[1]), counted);
}

TEST_F(ControlTest, RefusesToStackSlicesOfDifferentShapes) {
  const Body body = [&](Region& region, const Dim& index, const Values&) {
    return Iteration{.stacked = {Slice(region.Capture(x), 0, 0, ir::Min(1 + index / 2, n))}};
  };
  Return(Loop(graph, Read(k, "trips").front(), {}, body));
  EXPECT_EQ(Run(Inputs({7, 8}, 0))[0].shape, (Sizes{0, 0}));
  EXPECT_EQ(Floats(Run(Inputs({7, 8}, 2))[0]), (Numbers{7, 7}));
  EXPECT_TRUE(Mentions(ErrorOf(Inputs({7, 8}, 3)), "one shape in every iteration"));
}

TEST_F(ControlTest, NestsRegions) {
  // Doubles the value on odd inner iterations, of which the outer iteration i has i / 2.
  const Body inner = [](Region& region, const Dim& j, const Values& carried) {
    const auto twice = [&](Region& r) {
      return Values{Add(r.Capture(carried[0]), r.Capture(carried[0]))};
    };
    const auto once = [&](Region& r) { return Values{r.Capture(carried[0])}; };
    return Iteration{.carried = If(region.graph(), j % 2, twice, once)};
  };
  const Body outer = [&](Region& region, const Dim& i, const Values& carried) {
    return Iteration{.carried = Loop(region.graph(), i, carried, inner)};
  };
  Return(Loop(graph, Read(k, "trips").front(), {x}, outer));
  EXPECT_EQ(Floats(Run(Inputs({1, 3}, 6))[0]), (Numbers{64, 192}));
}

}  // namespace
}  // namespace hvm::ops
