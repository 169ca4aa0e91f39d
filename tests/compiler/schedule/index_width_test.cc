#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/ops/window.h"
#include "compiler/schedule/cuda/schedule.h"

namespace hvm::schedule::cuda {
namespace {

// Two unpadded pools, whose sizes are polynomials that bounds alone cannot show to be positive.
Schedule SchedulePools(ir::Bounds batch) {
  ir::Graph graph("main");
  const ir::Shape shape = {ir::Dim::Symbol("n", batch), 768, ir::Dim::Symbol("h", {5}, 9),
                           ir::Dim::Symbol("w", {5}, 9)};
  const ops::Window window{{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  ir::Value* y =
      ops::MaxPool(ops::MaxPool(graph.AddInput("x", {DType::kF32, shape}), window), window);
  y->storage.order = {0, 2, 3, 1};
  graph.AddOutput("y", y);
  return ScheduleGroup(fusion::Fuse(graph).back(), {.name = "sm_90a", .sm = 90});
}

bool Admits(const Schedule& schedule, const Point& point) {
  return std::ranges::all_of(schedule.guards, [&](const ir::Guard& guard) {
    return At(guard.a, point) <= At(guard.b, point);
  });
}

TEST(IndexWidthTest, GuardsRefuseOnlyWhatIsNearlyTooLarge) {
  const Schedule schedule = SchedulePools({});
  EXPECT_NE(schedule.variants[0].launches[0].source.find("Index = i32"), std::string::npos);
  EXPECT_TRUE(Admits(schedule, {{"n", 32}, {"h", 100}, {"w", 100}}));    // 2.5e8 elements.
  EXPECT_FALSE(Admits(schedule, {{"n", 320}, {"h", 100}, {"w", 100}}));  // 2.5e9.
}

TEST(IndexWidthTest, ALargeTypicalSizeGivesWideIndices) {
  const Schedule schedule = SchedulePools({1 << 20});
  EXPECT_NE(schedule.variants[0].launches[0].source.find("Index = i64"), std::string::npos);
  EXPECT_TRUE(schedule.guards.empty());
}

}  // namespace
}  // namespace hvm::schedule::cuda
