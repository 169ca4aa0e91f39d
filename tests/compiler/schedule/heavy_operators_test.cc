// No operator with matmul-like work may run from its plain definition.
#include <gtest/gtest.h>

#include <memory>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/integer_products.h"
#include "compiler/ops/window.h"
#include "compiler/passes/optimize.h"
#include "compiler/schedule/dispatch.h"

namespace hvm::schedule {
namespace {

struct Channels {
  int64_t groups, inputs, outputs;  // The last two, of a group.
};
constexpr Channels kGroupings[] = {{1, 3, 32},  {1, 64, 64}, {1, 64, 1}, {16, 4, 4},
                                   {2, 48, 64}, {32, 1, 1},  {32, 1, 2}};

struct HeavyOperators : testing::TestWithParam<std::tuple<int, DType>> {
  ir::Value* Weight(const ir::Shape& shape, DType dtype = DType::kF32) {
    const size_t bytes = ir::ElementCount(shape).offset() * ByteSize(dtype);
    return graph->AddConstant(std::make_shared<ir::Constant>(
        ir::TensorType{dtype, shape}, ir::Bytes::Own(std::vector(bytes, std::byte{1}))));
  }
  ir::Value* Input(const ir::Shape& shape, DType dtype = DType::kF32) {
    return graph->AddInput(absl::StrCat("x", graph->inputs().size()), {dtype, shape});
  }

  // Ends the graph at `y`, and starts another.
  void ExpectTemplates(ir::Value* y) {
    const auto [sm, dtype] = GetParam();
    graph->AddOutput("y", y);
    const auto optimized = passes::Optimize(*graph, {.dtype = dtype, .sm = sm});
    const Target target = {.name = sm == 0 ? "cpu" : absl::StrCat("sm_", sm), .sm = sm};
    for (const fusion::Group& group : fusion::Fuse(*optimized)) {
      if (std::ranges::count(ir::TraitsOf(*group.root).roles, ir::Precision::kNarrow,
                             &ir::Role::precision) == 0) {
        continue;
      }
      const Launch launch = ScheduleFor(target, group).variants.back().launches.back();
      EXPECT_FALSE(launch.description.starts_with("elementwise"))
          << group.root->op << " of " << ir::ToString(group.root->operands[0]->type) << " by "
          << ir::ToString(group.root->operands[1]->type);
    }
    graph = std::make_unique<ir::Graph>("main");
  }

  static ops::Window Sliding(size_t axes, int64_t taps, int64_t stride) {
    return {std::vector(axes, taps), std::vector(axes, stride), std::vector<int64_t>(axes, 1),
            ir::Shape(axes, (taps - 1) / 2), ir::Shape(axes, (taps - 1) / 2)};
  }

  // Between two of these, a layer has its channels last, as it has inside a network.
  ir::Value* Pointwise(ir::Value* x) {
    const size_t axes = x->rank() - 2;
    const ir::Shape filters = ops::Join({x->dim(1), x->dim(1)}, ir::Shape(axes, 1));
    return ops::Conv(x, Weight(filters), Sliding(axes, 1, 1), 1);
  }

  std::unique_ptr<ir::Graph> graph = std::make_unique<ir::Graph>("main");
};

TEST_P(HeavyOperators, ConvolutionsHaveTemplates) {
  for (const size_t axes : {1, 2, 3}) {
    for (const auto [groups, inputs, outputs] : kGroupings) {
      const ir::Shape image = ops::Join({2, groups * inputs}, ir::Shape(axes, 16));
      const ir::Shape filters = ops::Join({groups * outputs, inputs}, ir::Shape(axes, 3));
      ir::Value* x = Pointwise(Input(image));
      ExpectTemplates(Pointwise(ops::Conv(x, Weight(filters), Sliding(axes, 3, 1), groups)));
    }
  }
}

TEST_P(HeavyOperators, TransposedConvolutionsHaveTemplates) {
  for (const size_t axes : {1, 2, 3}) {
    for (const auto [groups, inputs, outputs] : kGroupings) {
      if (inputs == 1) continue;  // Each result sums a few taps and no channels, as a resize does.
      const ir::Shape image = ops::Join({2, groups * inputs}, ir::Shape(axes, 8));
      const ir::Shape filters = ops::Join({groups * inputs, outputs}, ir::Shape(axes, 4));
      ExpectTemplates(
          ops::ConvTranspose(Input(image), Weight(filters), Sliding(axes, 4, 2), groups));
    }
  }
}

TEST_P(HeavyOperators, ContractionsHaveTemplates) {
  ExpectTemplates(ops::Einsum("bhwc,hkc->bhwk", {Input({2, 14, 14, 64}), Weight({14, 14, 64})}));
  ExpectTemplates(ops::Einsum("bqc,bchw->bqhw", {Input({2, 100, 64}), Input({2, 64, 8, 8})}));
  ExpectTemplates(ops::Conv(Input({1, 32, 16, 16}), Input({32, 32, 3, 3}), Sliding(2, 3, 1), 1));
  ExpectTemplates(
      ops::IntegerMatmul({Input({128, 256}, DType::kU8)}, {Weight({256, 64}, DType::kI8)}));
  ExpectTemplates(ops::IntegerConv({Input({1, 32, 16, 16}, DType::kU8)},
                                   {Weight({32, 32, 3, 3}, DType::kI8)}, Sliding(2, 3, 1), 1));
}

INSTANTIATE_TEST_SUITE_P(Targets, HeavyOperators,
                         testing::Values(std::tuple(0, DType::kF32), std::tuple(80, DType::kF16),
                                         std::tuple(80, DType::kF32)));

}  // namespace
}  // namespace hvm::schedule
