// How the CUDA device uses the driver, seen through the fake one.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/fake_cuda/control.h"
#include "tests/schema/scratch_file.h"
#include "tests/scoped_variable.h"
#include "tests/vm/programs.h"
#include "vm/device/cuda/cuda_device.h"
#include "vm/device/cuda/gpu.h"
#include "vm/executor/region_cache.h"

namespace hvm::vm {
namespace {

using Floats = std::vector<float>;

class CudaTest : public testing::Test {
 protected:
  // This also catches a context that was left current.
  void TearDown() override { EXPECT_EQ(fake_cuda::LiveObjects(), 0); }

  // How often `action` calls each of the driver's functions that start so.
  template <typename Action>
  static std::vector<int64_t> Calls(const std::vector<std::string>& prefixes,
                                    const Action& action) {
    std::vector<int64_t> counts;
    for (const std::string& prefix : prefixes) counts.push_back(-fake_cuda::CallCount(prefix));
    action();
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += fake_cuda::CallCount(prefixes[i]);
    return counts;
  }

  static Tensors OnDevice(const hvm::Model& model, const char* name, Floats values) {
    return model.Copy({{name, HVM_F32, {1, std::ssize(values)}, values.data()}}, HVM_DEVICE);
  }

  static schema::Program For(const char* target) {
    schema::Program program = TwoAffines();
    program.target = target;
    return program;
  }

  // The target that is chosen, or the error.
  std::string Choice(const std::vector<schema::Program>& programs, const std::string& device = "") {
    WriteModel(file_.path(), platform_, programs);
    std::string target;
    const std::string error =
        ErrorOf([&] { target = OpenModel(file_.path(), platform_, device).target(); });
    return target.empty() ? error : target;
  }

  Platform platform_ = GpuPlatform();
  ScratchFile file_;
};

TEST(SharedBytesOfLaunch, LetOnlyAFairShareOfASmallGridFitEachMultiprocessor) {
  const cuda::Gpu gpu = {.multiprocessors = 132, .max_shared_bytes = 227 << 10};
  schema::Kernel kernel = {.shared_bytes = 20000, .spread_below = 4};
  const auto fitting = [&](int64_t blocks) {
    return (228 << 10) / (cuda::SharedBytesOfLaunch(gpu, kernel, blocks) + 1024);
  };
  EXPECT_EQ(fitting(1), 1);
  EXPECT_EQ(fitting(132), 1);
  EXPECT_EQ(fitting(133), 2);
  EXPECT_EQ(fitting(396), 3);
  EXPECT_EQ(cuda::SharedBytesOfLaunch(gpu, kernel, 397), 20000);
  kernel.cluster_x = 4;
  EXPECT_EQ(fitting(128), 2);
  kernel.spread_below = 0;
  EXPECT_EQ(cuda::SharedBytesOfLaunch(gpu, kernel, 4), 20000);
}

TEST_F(CudaTest, AShapeRunsDirectlyThenIsCapturedThenReplayed) {
  const hvm::Model model = MakeModel(platform_, TwoAffines());
  const Tensors x = OnDevice(model, "x", Ramp(4));
  const Tensors y = OnDevice(model, "y", Floats(4));
  const auto run = [&](Executor& executor) {
    return Calls({"cuLaunchKernel", "cuGraphInstantiate", "cuGraphLaunch", "cuMemCreate"},
                 [&] { executor.RunInto(x.views(), y.views()); });
  };
  Executor executor(model);
  EXPECT_EQ(run(executor), (std::vector<int64_t>{2, 0, 0, 2}));
  EXPECT_EQ(run(executor), (std::vector<int64_t>{0, 1, 1, 0}));
  EXPECT_EQ(run(executor), (std::vector<int64_t>{0, 0, 1, 0}));

  Executor direct(model, {.graphs = false});
  run(direct);
  EXPECT_EQ(run(direct), (std::vector<int64_t>{2, 0, 0, 0}));
}

TEST_F(CudaTest, OnlyKernelsWhoseTensorsMovedArePatched) {
  const hvm::Model model = MakeModel(platform_, TwoAffines());
  const std::array x = {OnDevice(model, "x", Ramp(4)), OnDevice(model, "x", Ramp(4, 2))};
  const std::array y = {OnDevice(model, "y", Floats(4)), OnDevice(model, "y", Floats(4))};
  Executor executor(model);
  const auto patches = [&](int in, int out) {
    return Calls({"cuGraphExecKernelNodeSetParams"},
                 [&] { executor.RunInto(x[in].views(), y[out].views()); })[0];
  };
  for (int round = 0; round < 3; ++round) EXPECT_EQ(patches(0, 0), 0);
  EXPECT_EQ(patches(1, 0), 1);
  EXPECT_EQ(patches(1, 0), 0);
  EXPECT_EQ(patches(0, 1), 2);

  // A failure between two patches leaves the first kernel on x[1], which the next run must undo.
  fake_cuda::FailCall("cuGraphExecKernelNodeSetParams", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_TRUE(Mentions(ErrorOf([&] { patches(1, 0); }), "5: cuGraphExecKernelNodeSetParams"));
  patches(0, 1);
  EXPECT_EQ(Elements(model, y[1][0]), Ramp(4, 4, 3));
}

TEST_F(CudaTest, APitchThatTheDriverRefusesIsCopiedRowByRow) {
  const hvm::Model model = MakeModel(platform_, TwoAffines());
  const Tensors storage = OnDevice(model, "x", Ramp(6));
  Tensor columns = storage[0];
  columns.shape = {2, 2};
  columns.strides = {3, 1};
  fake_cuda::FailCall("cuMemcpy2DAsync", 0, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Elements(model, columns), (Floats{1, 2, 4, 5}));
  EXPECT_FALSE(fake_cuda::CancelFailure());
}

TEST_F(CudaTest, TheLeastRecentlyUsedGraphIsDropped) {
  const hvm::Model model = MakeModel(platform_, TableLookup());
  Executor executor(model);
  Floats table(RegionCache::kCapacity + 1);
  int32_t index = 0;
  const auto replays = [&](int64_t size) {
    return Calls({"cuLaunchKernel", "cuGraphInstantiate"}, [&] {
             executor.Run(
                 {{"table", HVM_F32, {size}, table.data()}, {"indices", HVM_I32, {1}, &index}});
           }) == std::vector<int64_t>{0, 0};
  };
  for (const int64_t size : {1, 1, 2, 2}) EXPECT_FALSE(replays(size));
  EXPECT_TRUE(replays(1));
  for (int64_t size = 3; size <= std::ssize(table); ++size) replays(size);
  EXPECT_TRUE(replays(1));
  EXPECT_FALSE(replays(2));
}

TEST_F(CudaTest, EachStretchBetweenReadsHasItsGraph) {
  const hvm::Model model = MakeModel(platform_, PositivePrefix());
  Executor executor(model);
  Floats x = {1, 2, -1};
  const auto run = [&] { executor.Run({{"x", HVM_F32, {3}, x.data()}}); };
  run();
  run();
  EXPECT_EQ(Calls({"cuLaunchKernel", "cuGraphLaunch"}, run), (std::vector<int64_t>{0, 2}));
}

// A capture would make cudaDeviceSynchronize fail in the host program's other threads.
TEST_F(CudaTest, GraphsOfKernelsAndCopiesAreMadeWithoutACapture) {
  Executor copies(MakeModel(platform_, PositivePrefix()));
  Executor overlaps(MakeModel(platform_, TwoAffines()));
  Floats x = Ramp(4);
  const auto warm_up = [&] {
    copies.WarmUp({{"x", HVM_F32, {4}, x.data()}});
    overlaps.WarmUp({{"x", HVM_F32, {1, 4}}});
  };
  EXPECT_EQ(
      Calls({"cuStreamBeginCapture", "cuGraphAddMemcpyNode", "cuGraphAddDependencies"}, warm_up),
      (std::vector<int64_t>{0, 1, 1}));
}

TEST_F(CudaTest, AfterAWarmUpARunOnlyLaunchesItsGraph) {
  const hvm::Model model = MakeModel(platform_, TwoAffines());
  Executor executor(model);
  executor.WarmUp({{"x", HVM_F32, {1, 4096}}});
  Floats x = Ramp(4096);
  const auto run = [&] {
    return Calls({"cuLaunchKernel", "cuGraphInstantiate", "cuMemCreate"}, [&] {
      EXPECT_EQ(Elements(model, executor.Run({{"x", HVM_F32, {1, 4096}, x.data()}})[0]),
                Ramp(x.size(), 4, 3));
    });
  };
  EXPECT_EQ(run(), (std::vector<int64_t>{0, 0, 0}));
}

TEST_F(CudaTest, TrimmingLeavesWhatANewExecutorHas) {
  Executor executor(MakeModel(platform_, TwoAffines()));
  const int64_t when_new = fake_cuda::LiveObjects();
  executor.WarmUp({{"x", HVM_F32, {1, 4}}});
  EXPECT_GT(fake_cuda::LiveObjects(), when_new);
  executor.Trim();
  EXPECT_EQ(fake_cuda::LiveObjects(), when_new);
}

TEST_F(CudaTest, ARunThatFailsPartWayKeepsAnEarlierOnesError) {
  const hvm::Model model = MakeModel(platform_, TableLookup());
  Executor executor(model);
  Floats table = {10};
  const auto enqueue = [&](int32_t index) {
    const std::vector<Tensor> inputs = {{"table", HVM_F32, {1}, table.data()},
                                        {"indices", HVM_I32, {1}, &index}};
    return ErrorOf([&] { executor.EnqueueInto(inputs, {}); });
  };
  const auto wait = [&] { return ErrorOf([&] { executor.Wait(); }); };
  EXPECT_EQ(enqueue(1), "no error");
  fake_cuda::FailCall("cuMemcpy", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_TRUE(Mentions(enqueue(0), "made to fail"));
  EXPECT_EQ(enqueue(0), "no error");
  EXPECT_EQ(wait(), "1: an index is out of range");
  EXPECT_EQ(wait(), "no error");

  // Its own error goes with it.
  int32_t index = 1;
  fake_cuda::FailCall("cuMemcpy", 2, CUDA_ERROR_UNKNOWN);
  EXPECT_TRUE(Mentions(ErrorOf([&] {
                         executor.Run({{"table", HVM_F32, {1}, table.data()},
                                       {"indices", HVM_I32, {1}, &index}});
                       }),
                       "made to fail"));
  EXPECT_EQ(wait(), "no error");
}

TEST_F(CudaTest, HostMemoryMarkedAsTheDevicesIsRefused) {
  Executor executor(MakeModel(platform_, TwoAffines()));
  Floats x = Ramp(4);
  const auto run = [&](hvm_memory memory) {
    return ErrorOf([&] { executor.Run({{"x", HVM_F32, {1, 4}, x.data(), memory}}); });
  };
  EXPECT_EQ(run(HVM_HOST), "no error");
  EXPECT_TRUE(Mentions(run(HVM_DEVICE), "1: tensor 'x' is marked HVM_DEVICE, but cuda:0 cannot"));
  EXPECT_EQ(run(HVM_HOST), "no error");
}

TEST_F(CudaTest, AGridBeyondTheLimitsIsRefused) {
  schema::Program program = Numbering();
  program.kernels.back().cluster_x = 2;
  Executor executor(MakeModel(platform_, program));
  std::vector<uint8_t> like(2 << 16);
  const auto run = [&](int64_t height, int64_t width) {
    return ErrorOf([&] { executor.Run({{"like", HVM_U8, {1, height, width}, like.data()}}); });
  };
  EXPECT_TRUE(Mentions(run(65536, 2), "1: kernel 'RunNumber' needs a grid of 2 x 65536 x 1"));
  EXPECT_TRUE(Mentions(run(1, 3), "not whole clusters of 2 x 1 x 1"));
  EXPECT_EQ(run(1, 4), "no error");
}

TEST_F(CudaTest, LargeClustersAndSharedMemoryAreAllowedFirst) {
  schema::Program program = TwoAffines();
  program.kernels[0].cluster_x = 16;
  program.kernels[0].shared_bytes = 200 << 10;
  const hvm::Model model = MakeModel(platform_, program);
  const Tensors x = OnDevice(model, "x", Ramp(16));
  EXPECT_EQ(Elements(model, Executor(model).Run(x.views())[0]), Ramp(16, 4, 3));
}

TEST_F(CudaTest, BytecodeLearnsTheNumberOfMultiprocessors) {
  const ScopedVariable pcie("HVM_FAKE_MULTIPROCESSORS", "114");
  schema::Program program = TwoAffines();
  schema::Instruction& rows = *std::ranges::find(program.functions[0].code, schema::Opcode::kDim,
                                                 &schema::Instruction::opcode);
  rows = {schema::Opcode::kMultiprocessors, {rows.operands[0], 132}};
  program.features = VmFeaturesOf(program);
  EXPECT_EQ(program.features, std::vector<std::string>{"multiprocessors"});
  const Executor executor(MakeModel(platform_, program));
  EXPECT_EQ(executor.OutputShapes({{"x", HVM_F32, {200, 4}}})[0].shape[0], 114);
}

TEST_F(CudaTest, AClusterThatTheGpuCannotHoldIsRefusedAtLoad) {
  const ScopedVariable slice("HVM_FAKE_MULTIPROCESSORS", "7");
  schema::Program program = For("sm_90a");
  program.kernels[0].cluster_x = 4;
  EXPECT_EQ(Choice({program}), "sm_90a");
  program.kernels[0].cluster_x = 8;
  EXPECT_TRUE(Mentions(Choice({program}), "clusters of 8 blocks, for which this GPU's 7 multi"));
  EXPECT_EQ(Choice({program, For("cpu")}, "auto"), "cpu");
}

TEST_F(CudaTest, ACubinThatTheDriverRejectsGivesWayToItsPtx) {
  const ScopedVariable jetson("HVM_FAKE_PTX_ONLY", "1");
  schema::Program program = For("sm_90");
  EXPECT_TRUE(Mentions(Choice({program}), "a cubin for another GPU"));
  program.ptx_driver = 12000;
  const hvm::Model model = MakeModel(platform_, program);
  const Tensors x = OnDevice(model, "x", Ramp(4));
  EXPECT_EQ(Elements(model, Executor(model).Run(x.views())[0]), Ramp(4, 4, 3));
}

TEST_F(CudaTest, TheGpuIsDescribed) {
  EXPECT_EQ(GpuTarget(), "sm_90a");
  EXPECT_EQ(cuda::GpuName(platform_.driver, 0).value(), "Fake GPU");
}

TEST_F(CudaTest, TheBestProgramIsChosen) {
  EXPECT_EQ(Choice({For("cpu"), For("sm_90"), For("sm_90a"), For("compute_90")}), "sm_90a");
  EXPECT_EQ(Choice({For("compute_75"), For("compute_80"), For("compute_100")}), "compute_80");
  EXPECT_EQ(Choice({For("cpu"), For("sm_90a")}, "auto"), "sm_90a");
  EXPECT_EQ(Choice({For("cpu"), For("sm_80")}, "auto"), "cpu");
}

TEST_F(CudaTest, AProgramThatCannotRunIsRefused) {
  EXPECT_TRUE(Mentions(Choice({For("sm_80"), For("sm_100a")}),
                       "GPU 0 is sm_90, but its sm_80 program is for another GPU, and its sm_100a "
                       "program is for another GPU; compile the model with --target sm_90a"));
  EXPECT_TRUE(Mentions(Choice({For("sm_90a")}, "cuda:1"), "there is no GPU 1"));
  schema::Program program = For("sm_90a");
  program.kernels[0].shared_bytes = 1 << 20;
  EXPECT_TRUE(Mentions(Choice({program}), "needs 1048576 bytes of shared memory"));
  program.min_driver = 99010;
  EXPECT_TRUE(Mentions(Choice({program}), "needs a driver for CUDA 99.1"));
  program.features = {"teleport"};
  EXPECT_TRUE(Mentions(Choice({program}), "needs 'teleport' from a later hidet-vm"));
}

}  // namespace
}  // namespace hvm::vm
