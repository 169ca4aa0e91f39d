#include "compiler/tune/choices.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/ops/anchors.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/toolchain/files.h"

namespace hvm::tune {
namespace {

using testing::ElementsAre;

struct ChoicesTest : testing::Test {
  ir::Value* Weight() {
    const ir::TensorType type = {DType::kF32, {64, 64}};
    return graph.AddConstant(std::make_shared<ir::Constant>(
        type, ir::Bytes::Own(std::vector<std::byte>(size_t{64} * 64 * 4))));
  }

  void Multiply(const ir::Dim& rows, ir::Value* weight) {
    const std::string name = std::to_string(graph.inputs().size());
    graph.AddOutput("y" + name,
                    ops::Matmul(graph.AddInput("x" + name, {DType::kF32, {rows, 64}}), weight));
  }

  // Whether each matmul gets cuBLASLt, if its time over ours is this at so many rows. Elsewhere it
  // has no record.
  std::vector<bool> Taken(const std::map<int64_t, double>& ratios) const {
    namespace cuda = schedule::cuda;
    schedule::Target target = {.name = "sm_90a", .sm = 90};
    const auto folder = toolchain::TemporaryFolder::Create().value();
    Records records = Records::Open(folder.path() + "/records.tsv", "any GPU").value();
    const std::vector<fusion::Group> groups = fusion::Fuse(graph);
    for (const fusion::Group& group : groups) {
      const fusion::Fused fused(group);
      const cuda::GemmRecipe recipe = cuda::GemmRecipe::For(fused, target).value();
      for (const cuda::Point& point : cuda::Points(cuda::SpaceOf(fused, target).value())) {
        EXPECT_TRUE(records.Add({cuda::Key(fused, target, point), "ours", 10}).ok());
        const auto ratio = ratios.find(cuda::At(recipe.view().m, point));
        if (ratio == ratios.end()) continue;
        EXPECT_TRUE(records.Add({recipe.KeyAt(point), cuda::NameOf({}), 10 * ratio->second}).ok());
      }
    }
    target.tuned = ChoicesFrom(records, groups, target);
    std::vector<bool> taken;
    for (const fusion::Group& group : groups) {
      taken.push_back(!cuda::ScheduleGroup(group, target).scratch_bytes.empty());
    }
    return taken;
  }

  ir::Graph graph{"main"};
};

TEST_F(ChoicesTest, CublasLtMustWinByAMargin) {
  Multiply(8, Weight());
  EXPECT_THAT(Taken({{8, 0.9}}), ElementsAre(true));
  EXPECT_THAT(Taken({{8, 0.98}}), ElementsAre(false));
  EXPECT_THAT(Taken({}), ElementsAre(false));
}

TEST_F(ChoicesTest, ItMustWinOnTheWholeAndNowhereLoseByMuch) {
  Multiply(ir::Dim::Symbol("m", {8, 16}, 8), Weight());
  EXPECT_THAT(Taken({{8, 1.05}, {16, 0.7}}), ElementsAre(true));
  EXPECT_THAT(Taken({{8, 1.05}, {16, 0.9}}), ElementsAre(false));
  EXPECT_THAT(Taken({{8, 1.2}, {16, 0.3}}), ElementsAre(false));
  EXPECT_THAT(Taken({{8, 0.5}}), ElementsAre(false));
}

TEST_F(ChoicesTest, AWeightKeepsOneLayout) {
  ir::Value* first = Weight();
  ir::Value* second = Weight();
  Multiply(8, first);
  Multiply(16, first);
  Multiply(16, second);
  Multiply(32, second);
  Multiply(64, Weight());
  EXPECT_THAT(Taken({{8, 1.05}, {16, 0.5}, {32, 0.5}, {64, 1}}),
              ElementsAre(true, true, true, true, false));
  EXPECT_THAT(Taken({{8, 2}, {16, 0.5}, {32, 0.5}, {64, 0.5}}),
              ElementsAre(false, false, false, false, true));
}

}  // namespace
}  // namespace hvm::tune
