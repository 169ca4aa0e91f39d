// A race on the fake driver, whose calls fail in turn. It uses the test bed as every search does.
#include "compiler/tune/gemm_tuner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>

#include "compiler/ops/anchors.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/toolchain/nvrtc.h"
#include "tests/fake_cuda/control.h"

namespace hvm::tune {
namespace {

void FailCallsOfARace(int64_t stride) {
  namespace cuda = schedule::cuda;
  ir::Graph graph("main");
  ir::Value* weight = graph.AddConstant(std::make_shared<ir::Constant>(
      ir::TensorType{DType::kF32, {4, 4}}, ir::Bytes::Own(std::vector<std::byte>(64))));
  graph.AddOutput("y", ops::Matmul(graph.AddInput("x", {DType::kF32, {2, 4}}), weight));
  const std::vector<fusion::Group> groups = fusion::Fuse(graph);
  const schedule::Target target = {.name = "sm_90a", .sm = 90};
  const fusion::Fused fused(groups.front());
  const cuda::Point point = cuda::Points(cuda::SpaceOf(fused, target).value()).front();
  const std::string gemm_key = cuda::GemmRecipe::For(fused, target).value().KeyAt(point);

  const auto folder = toolchain::TemporaryFolder::Create().value();
  const auto nvrtc = toolchain::LoadNvrtc(target.name).value();
  const toolchain::KernelCache cache(folder.path());
  std::string complaints;
  const Options options = {.search_space = 1,
                           .driver_library = HVM_FAKE_DRIVER,
                           .log = [&](bool warning, const std::string& line) {
                             if (warning) complaints += line;
                           }};
  const std::string path = folder.path() + "/records.tsv";
  int64_t skipped = 0;
  for (bool failed = true; failed && !testing::Test::HasFailure(); skipped += stride) {
    SCOPED_TRACE(skipped);
    std::remove(path.c_str());
    Records records = Records::Open(path, "Fake GPU").value();
    ASSERT_TRUE(records.Add({cuda::Key(fused, target, point), "ours", 10, 1}).ok());
    complaints.clear();
    fake_cuda::FailCall("cu", skipped, CUDA_ERROR_OUT_OF_MEMORY);
    const absl::StatusOr<bool> result = TuneGemms(
        groups, target, *nvrtc, cache, options, [](const std::string&, size_t, size_t) {},
        {target.name, HVM_FAKE_DRIVER}, records);
    failed = !fake_cuda::CancelFailure();
    complaints += result.status().ToString();
    EXPECT_EQ(fake_cuda::LiveObjects(), 0);

    const Records saved = Records::Read(path).value();
    const Record* gemm = saved.Find(gemm_key);
    const bool is_settled = gemm != nullptr && gemm->search_space >= options.search_space;
    // When a hint cannot be checked, the heuristic is asked.
    if (failed && fake_cuda::LastFailedCall() != "cublasLtMatmulAlgoCheck") {
      EXPECT_THAT(complaints, testing::HasSubstr("it was made to fail"));
      EXPECT_FALSE(is_settled) << "a later search would not race again";
    } else {
      EXPECT_TRUE(is_settled && cuda::AlgorithmNamed(gemm->candidate)) << complaints;
    }
  }
  EXPECT_GT(skipped, 100);
}

TEST(GemmTunerTest, AFailureIsReportedAndSettlesNothing) { FailCallsOfARace(17); }
TEST(GemmTunerTest, DISABLED_WhicheverCallFails) { FailCallsOfARace(1); }

}  // namespace
}  // namespace hvm::tune
