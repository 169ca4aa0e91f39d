#include <gtest/gtest.h>

#include <memory>

#include "compiler/ops/anchors.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/weights/quantize.h"

namespace hvm::schedule::cuda {
namespace {

std::string FirstChoice(int64_t m, int64_t k, int64_t n, bool normed) {
  ir::Graph graph("main");
  ir::Value* x = graph.AddInput("x", {DType::kBF16, {m, k}});
  const auto unread = std::make_shared<ir::Constant>(ir::TensorType{DType::kBF16, {k, n}},
                                                     [] { return ir::Bytes(); });
  graph.AddOutput(
      "y", ops::Matmul(normed ? ops::Normalize(x, 1e-5, false) : x, graph.AddConstant(unread)));
  const fusion::Group group = fusion::Fuse(graph).back();
  const fusion::Fused fused(group);
  return Ranked(SpaceOf(fused, {.name = "sm_90a", .sm = 90}).value(), {}).front().name;
}

TEST(ThinMatmulTest, IsChosenForADecodersLayers) {
  for (const int64_t m : {1, 8}) {
    for (const auto& [hidden, inner] : {std::pair<int64_t, int64_t>(2048, 8192), {4096, 14336}}) {
      for (const std::string& name :
           {FirstChoice(m, hidden, hidden * 3 / 2, true), FirstChoice(m, hidden, 2 * inner, true),
            FirstChoice(m, hidden, 128'256, true)}) {
        EXPECT_TRUE(name.starts_with("thin") && name.ends_with("norm")) << name;
      }
      for (const std::string& name :
           {FirstChoice(m, hidden, hidden, false), FirstChoice(m, inner, hidden, false)}) {
        EXPECT_TRUE(name.starts_with("thin")) << name;
      }
    }
  }
}

TEST(NormedMatmulTest, IsChosenForALargeDecodersBatches) {
  for (const int64_t m : {9, 16, 32}) {
    for (const int64_t n : {6144, 28672}) {
      EXPECT_TRUE(FirstChoice(m, 4096, n, true).starts_with("normed")) << m << " x " << n;
    }
  }
  EXPECT_TRUE(FirstChoice(64, 4096, 28672, true).starts_with("normed"));
  EXPECT_FALSE(FirstChoice(65, 4096, 28672, true).starts_with("normed"));
}

TEST(ThinMatmulTest, IsNotChosenForManyRowsOrFewColumnsOrSmallWeights) {
  EXPECT_FALSE(FirstChoice(9, 4096, 4096, true).starts_with("thin"));
  EXPECT_FALSE(FirstChoice(1, 65536, 64, false).starts_with("thin"));
  EXPECT_FALSE(FirstChoice(1, 2048, 1000, false).starts_with("thin"));
}

// Users keep tuning records, which name a problem so.
TEST(QuantizedMatmulTest, HasTheKeyThatRecordsKnow) {
  for (const std::string name : {"int8", "fp8", "int4"}) {
    ir::Graph graph("main");
    const auto unread = std::make_shared<ir::Constant>(ir::TensorType{DType::kF16, {128, 64}},
                                                       [] { return ir::Bytes(); });
    ir::Value* weight = graph.AddConstant(Quantize(unread, weights::FindFormat(name).value()));
    graph.AddOutput("y", ops::Matmul(graph.AddInput("x", {DType::kF16, {32, 128}}), weight));
    const fusion::Group group = fusion::Fuse(graph).back();
    EXPECT_EQ(Key(fusion::Fused(group), {.name = "sm_90a", .sm = 90}, {}),
              "sm_90a matmul " + name + " f16[32,128] f16[128,64] f16[32,64]");
  }
}

}  // namespace
}  // namespace hvm::schedule::cuda
