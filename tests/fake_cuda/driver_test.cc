// How the VM uses the driver, and what it makes of a driver that fails.
#include <gtest/gtest.h>

#include <cstdlib>

#include "tests/cases/trial.h"
#include "tests/fake_cuda/control.h"

namespace fake_cuda {
namespace {

using hvm::cases::Sizes;

const Sizes kSmall = {{"m", 2}};

// Makes `body` fail, and returns how.
hvm::Error ErrorOf(const auto& body) {
  try {
    body();
  } catch (const hvm::Error& error) {
    return error;
  }
  throw std::logic_error("it succeeded");
}

class Driver : public testing::Test {
 protected:
  void SetUp() override { setenv("HVM_FAKE_SM", "90", 1); }

  void TearDown() override {
    EXPECT_FALSE(CancelFailure()) << "the call that was to fail was never made";
    trial_.FreeBuffers();
    EXPECT_EQ(LiveObjects(), 0);
  }

  hvm::cases::Trial trial_{hvm::cases::FindCase("two_blocks"), hvm::DType::kF16,
                           {.targets = "sm_90a"}};
};

TEST_F(Driver, ReplaysAShapeThatRecurs) {
  const hvm::Model model(trial_.path());
  hvm::Executor executor(model);
  const int64_t captures = CallCount("cuStreamBeginCapture");
  EXPECT_EQ(trial_.Run(model, executor, kSmall), "");
  EXPECT_EQ(CallCount("cuStreamBeginCapture"), captures);
  EXPECT_EQ(trial_.Run(model, executor, {{"m", 40}}), "");
  EXPECT_EQ(trial_.Run(model, executor, kSmall), "");

  const int64_t launches = CallCount("cuLaunchKernel");
  const int64_t patches = CallCount("cuGraphExecKernelNodeSetParams");
  EXPECT_EQ(trial_.Run(model, executor, kSmall), "");
  EXPECT_EQ(CallCount("cuStreamBeginCapture"), captures + 1);
  EXPECT_EQ(CallCount("cuLaunchKernel"), launches);
  EXPECT_GT(CallCount("cuGraphExecKernelNodeSetParams"), patches);
}

TEST_F(Driver, MakesNoGraphWhenToldNotTo) {
  const hvm::Model model(trial_.path());
  hvm::Executor executor(model, {.graphs = false});
  const int64_t calls = CallCount("cuGraph");
  for (int run = 0; run < 3; ++run) EXPECT_EQ(trial_.Run(model, executor, kSmall), "");
  EXPECT_EQ(CallCount("cuGraph"), calls);
}

// Each step is tried again on the handles that its failure left behind.
TEST_F(Driver, SurvivesTheFailureOfAnyOneCall) {
  bool failed = true;
  for (int64_t call = 0; failed; ++call) {
    SCOPED_TRACE(testing::Message() << "call " << call);
    const auto retry = [](const auto& step) {
      try {
        return step();
      } catch (const hvm::Error& error) {
        EXPECT_NE(std::string(error.what()).find("it was made to fail"), std::string::npos)
            << error.what();
      }
      return step();
    };
    FailCall("cu", call, CUDA_ERROR_UNKNOWN);
    {
      const hvm::Model model = retry([&] { return hvm::Model(trial_.path()); });
      hvm::Executor executor = retry([&] { return hvm::Executor(model); });
      for (const hvm_memory memory : {HVM_DEVICE, HVM_DEVICE, HVM_DEVICE, HVM_HOST}) {
        ASSERT_EQ(retry([&] { return trial_.Run(model, executor, kSmall, memory); }), "");
      }
      failed = !CancelFailure();
    }
    trial_.FreeBuffers();
    ASSERT_EQ(LiveObjects(), 0);
  }
}

TEST_F(Driver, ReportsRunningOutOfMemory) {
  const hvm::Model model(trial_.path());
  hvm::Executor executor(model);
  FailCall("cuMemCreate", 0, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(ErrorOf([&] { trial_.Run(model, executor, kSmall); }).kind(), HVM_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(trial_.Run(model, executor, kSmall), "");
}

TEST_F(Driver, RunsDirectlyWhenACaptureIsInterrupted) {
  const hvm::Model model(trial_.path());
  hvm::Executor executor(model);
  FailCall("cuStreamGetCaptureInfo", 0, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  for (int run = 0; run < 4; ++run) EXPECT_EQ(trial_.Run(model, executor, kSmall), "");
}

TEST_F(Driver, SaysWhatToCompileForAnotherGpu) {
  setenv("HVM_FAKE_SM", "86", 1);
  const hvm::Error error = ErrorOf([&] { hvm::Model(trial_.path()).device(); });
  EXPECT_EQ(error.kind(), HVM_ERROR_UNSUPPORTED);
  EXPECT_NE(std::string(error.what()).find("--target sm_86"), std::string::npos) << error.what();
}

TEST_F(Driver, ReportsAKernelThatFaults) {
  const hvm::Model model(trial_.path());
  hvm::Executor executor(model);
  std::vector<uint16_t> row(64);
  const hvm::Tensors one_row = model.Copy({{"x0", HVM_F16, {1, 64}, row.data()}}, HVM_DEVICE);
  const hvm::Tensor overstated = {"x0", HVM_F16, {8, 64}, one_row[0].data, HVM_DEVICE};
  const hvm::Error error = ErrorOf([&] { executor.Run({overstated}); });
  EXPECT_EQ(error.kind(), HVM_ERROR_DEVICE);
  EXPECT_NE(std::string(error.what()).find("outside its buffers"), std::string::npos)
      << error.what();
}

}  // namespace
}  // namespace fake_cuda
