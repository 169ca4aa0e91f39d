// What every device must do, through the public interface.
#include <numeric>
#include <optional>
#include <thread>

#include "gtest/gtest.h"
#include "tests/schema/scratch_file.h"
#include "tests/vm/programs.h"
#include "vm/executor/region_cache.h"

namespace hvm::vm {
namespace {

using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;

// A shape is run directly, then captured, then replayed.
constexpr int kRounds = 4;

struct Subject {
  const char* name;
  Platform (*platform)();
  bool graphs;
};

class DeviceTest : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override {
    platform_ = GetParam().platform();
    if (platform_.kernels.empty()) GTEST_SKIP() << "there is no such device here";
  }

  Executor Start(const schema::Program& program) {
    model_ = MakeModel(platform_, program);
    return NewExecutor();
  }
  Executor NewExecutor() const {
    return Executor(*model_, {.threads = 2, .graphs = GetParam().graphs});
  }

  // A copy of `values` that lives as long as the test.
  Tensor Place(hvm_memory memory, const char* name, const Shape& shape, Floats values) {
    const Tensor flat = {name, HVM_F32, {std::ssize(values)}, values.data()};
    kept_.push_back(model_->Copy({flat}, memory));
    return {name, HVM_F32, shape, kept_.back()[0].data, memory};
  }

  Floats Read(const Tensor& tensor) const { return Elements(*model_, tensor); }

  static Tensor Strided(Tensor tensor, int64_t first, const Shape& shape, const Shape& strides) {
    tensor.data = static_cast<float*>(tensor.data) + first;
    tensor.shape = shape;
    tensor.strides = strides;
    return tensor;
  }

  Platform platform_;
  std::optional<hvm::Model> model_;
  std::vector<Tensors> kept_;
};

TEST_P(DeviceTest, ShapesRecurAndEarlierOutputsStayIntact) {
  Executor executor = Start(TwoAffines());
  for (const hvm_memory memory : {HVM_HOST, HVM_DEVICE}) {
    std::vector<Tensors> results;
    for (const int64_t rows : {3, 5, 3, 0, 3, 5, 0, 5, 3, 0}) {
      const auto scale = static_cast<float>(results.size());
      results.push_back(
          executor.Run({Place(memory, "x", {rows, 4}, Ramp(rows * 4, scale))}, memory));
      EXPECT_EQ(results.back()[0].shape, (Shape{rows, 4}));
      EXPECT_EQ(results.back()[0].memory, memory);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t count = results[i][0].shape[0] * 4;
      EXPECT_EQ(Read(results[i].at("y")), Ramp(count, 4.0F * i, 3));
      EXPECT_EQ(Read(results[i].at("same")), Ramp(count, 1.0F * i));
    }
  }
}

TEST_P(DeviceTest, AReplayFollowsEachTensorThatMoves) {
  Executor executor = Start(TwoAffines());
  const std::array<Tensor, 2> inputs = {Place(HVM_DEVICE, "x", {2, 4}, Ramp(8, 1)),
                                        Place(HVM_DEVICE, "x", {2, 4}, Ramp(8, 2))};
  const std::array<Tensor, 2> outputs = {Place(HVM_DEVICE, "y", {2, 4}, Floats(8)),
                                         Place(HVM_DEVICE, "y", {2, 4}, Floats(8))};
  std::array<Floats, 2> expected = {Floats(8), Floats(8)};
  for (const auto& [in, out] : {std::pair(0, 0), {0, 0}, {1, 0}, {1, 1}, {0, 0}, {0, 1}, {1, 0}}) {
    executor.RunInto({inputs[in]}, {outputs[out]});
    expected[out] = Ramp(8, 4.0F * (in + 1), 3);
    EXPECT_EQ(Read(outputs[0]), expected[0]);
    EXPECT_EQ(Read(outputs[1]), expected[1]);
  }
}

TEST_P(DeviceTest, EnqueuedRunsHappenInOrder) {
  Executor executor = Start(TwoAffines());
  Tensor from = Place(HVM_DEVICE, "x", {1, 4}, Ramp(4));
  Tensor to = Place(HVM_DEVICE, "y", {1, 4}, Floats(4));
  for (int round = 0; round < kRounds; ++round) {
    executor.EnqueueInto({from}, {to});
    std::swap(from.data, to.data);
  }
  while (!executor.Poll()) std::this_thread::yield();
  EXPECT_EQ(Read(from), Ramp(4, 256, 255));
}

TEST_P(DeviceTest, AcceptsInputsOfAnyLayout) {
  Executor executor = Start(TwoAffines());
  for (const hvm_memory memory : {HVM_HOST, HVM_DEVICE}) {
    const Tensor storage = Place(memory, "x", {12}, Ramp(12));
    const auto seen = [&](int64_t first, const Shape& strides) {
      return Read(executor.Run({Strided(storage, first, {2, 3}, strides)}).at("same"));
    };
    EXPECT_EQ(seen(0, {3, 1}), (Floats{1, 2, 3, 4, 5, 6}));
    EXPECT_EQ(seen(1, {}), (Floats{2, 3, 4, 5, 6, 7}));
    EXPECT_EQ(seen(0, {5, 1}), (Floats{1, 2, 3, 6, 7, 8}));
    EXPECT_EQ(seen(0, {1, 2}), (Floats{1, 3, 5, 2, 4, 6}));
    EXPECT_EQ(seen(0, {6, 2}), (Floats{1, 3, 5, 7, 9, 11}));
    EXPECT_EQ(seen(2, {3, -1}), (Floats{3, 2, 1, 6, 5, 4}));
    EXPECT_EQ(seen(4, {0, 1}), (Floats{5, 6, 7, 5, 6, 7}));
    EXPECT_EQ(seen(4, {0, 0}), Floats(6, 5));
  }
}

TEST_P(DeviceTest, WritesOnlyTheElementsOfAStridedOutput) {
  Executor executor = Start(TwoAffines());
  for (const hvm_memory memory : {HVM_HOST, HVM_DEVICE}) {
    const auto written = [&](int64_t first, const Shape& strides) {
      const Tensor storage = Place(memory, "same", {8}, Floats(8));
      executor.RunInto({Place(memory, "x", {2, 2}, Ramp(4))},
                       {Strided(storage, first, {2, 2}, strides)});
      return Read(storage);
    };
    EXPECT_EQ(written(1, {}), (Floats{0, 1, 2, 3, 4, 0, 0, 0}));
    EXPECT_EQ(written(0, {1, 4}), (Floats{1, 3, 0, 0, 2, 4, 0, 0}));
    EXPECT_EQ(written(7, {-3, -1}), (Floats{0, 0, 0, 4, 3, 0, 2, 1}));
    EXPECT_TRUE(Mentions(ErrorOf([&] { written(0, {0, 1}); }), "has a stride of 0"));
  }
}

TEST_P(DeviceTest, AnOutputMayOverlapAnInput) {
  Executor executor = Start(TwoAffines());
  for (const int64_t shift : {0, 4, 0, 4}) {
    const Tensor x = Place(HVM_DEVICE, "x", {2, 4}, Ramp(12));
    Tensor y = Strided(x, shift, {2, 4}, {});
    y.name = "y";
    const Tensor same = Place(HVM_DEVICE, "same", {2, 4}, Floats(8));
    executor.RunInto({x}, {same, y});
    EXPECT_EQ(Read(y), Ramp(8, 4, 3));
    EXPECT_EQ(Read(same), Ramp(8));
  }
}

TEST_P(DeviceTest, CoversItsGridAndPassesWideIntegers) {
  Executor executor = Start(Numbering());
  const Shape grid = platform_.target == "cpu" ? Shape{3, 5, 7} : Shape{1, 1, 105};
  std::vector<uint8_t> like(105);
  std::vector<int64_t> expected(like.size());
  std::iota(expected.begin(), expected.end(), kFirstNumber);
  for (int round = 0; round < kRounds; ++round) {
    const Tensors outputs = executor.Run({{"like", HVM_U8, grid, like.data()}});
    EXPECT_EQ(Elements<int64_t>(*model_, outputs[0]), expected);
  }
}

TEST_P(DeviceTest, AKernelsErrorIsReportedOnce) {
  Executor executor = Start(TableLookup());
  std::vector<int32_t> indices = {2, 0};
  const std::vector<Tensor> inputs = {{"indices", HVM_I32, {2}, indices.data()},
                                      Place(HVM_DEVICE, "table", {3}, {10, 20, 30})};
  for (int round = 0; round < kRounds; ++round) {
    indices[1] = 3;
    EXPECT_EQ(ErrorOf([&] { executor.Run(inputs); }), "1: an index is out of range");
    const Tensors spoiled = executor.Enqueue(inputs, HVM_DEVICE);
    if (round == 1) executor.Trim();
    EXPECT_EQ(ErrorOf([&] { executor.Wait(); }), "1: an index is out of range");
    indices[1] = 1;
    EXPECT_EQ(Read(executor.Run(inputs)[0]), (Floats{30, 20}));
  }
}

TEST_P(DeviceTest, AShapeMayDependOnTheData) {
  Executor executor = Start(PositivePrefix());
  for (const int count : {2, 5, 2, 0, 2, 5, 5, 0}) {
    Floats x = Ramp(6);
    x[count] = -1;
    const Tensors outputs = executor.Run({Place(HVM_DEVICE, "x", {6}, x)}, HVM_DEVICE);
    EXPECT_EQ(Read(outputs[0]), Ramp(count, 2, 1));
  }
  const Tensor x = Place(HVM_HOST, "x", {2}, {1, 2});
  EXPECT_TRUE(Mentions(ErrorOf([&] { executor.OutputShapes({x}); }), "'y' depends on the data"));
  EXPECT_TRUE(Mentions(ErrorOf([&] { executor.RunInto({x}, {Place(HVM_HOST, "y", {1}, {0})}); }),
                       "output 'y' is f32[1], but these inputs give f32[2]"));
  EXPECT_EQ(Read(executor.Run({x})[0]), (Floats{3, 5}));
}

TEST_P(DeviceTest, GraphsSurviveTheArenasGrowth) {
  Executor executor = Start(PositivePrefix());
  for (const int64_t size : {3, 3, 3, 1 << 20, 3, 3 << 20, 3}) {
    Floats x(size);
    x[0] = 4;
    EXPECT_EQ(Read(executor.Run({{"x", HVM_F32, {size}, x.data()}})[0]), Floats{9});
  }
}

TEST_P(DeviceTest, MoreShapesThanTheCacheHolds) {
  Executor executor = Start(TableLookup());
  Floats table = Ramp(RegionCache::kCapacity + 5);
  for (int pass = 0; pass < 2; ++pass) {
    for (int32_t last = 0; last < std::ssize(table); ++last) {
      for (int round = 0; round < 2; ++round) {
        const Tensors outputs = executor.Run(
            {{"table", HVM_F32, {last + 1}, table.data()}, {"indices", HVM_I32, {1}, &last}});
        ASSERT_EQ(*static_cast<const float*>(outputs[0].data), table[last]);
      }
    }
  }
}

TEST_P(DeviceTest, ThreadsShareAModel) {
  model_ = MakeModel(platform_, TwoAffines());
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([this, thread] {
      Executor executor = NewExecutor();
      for (int round = 0; round < 3 * kRounds; ++round) {
        const int64_t rows = 1 + (thread + round) % 3;
        Floats x = Ramp(rows * 9, 1.0F * thread, 1.0F * round);
        EXPECT_EQ(Read(executor.Run({{"x", HVM_F32, {rows, 9}, x.data()}})[0]),
                  Ramp(x.size(), 4.0F * thread, 4.0F * round + 3));
      }
    });
  }
}

Tensor Trips(int64_t count) { return {"trips", HVM_U8, {0, count}}; }
constexpr int64_t kEndless = 1'000'000'000'000;

TEST_P(DeviceTest, AnotherThreadIsRefusedButMayCancel) {
  const Executor executor = Start(RepeatedAffine());
  const std::string busy = "1: another thread is using this executor; make one for each thread";
  for (const int64_t size : {0, 2}) {
    const Tensor x = Place(HVM_DEVICE, "x", {size}, Ramp(size));
    const Canceller canceller;
    executor.SetCanceller(&canceller);
    std::string outcome = busy;
    std::thread runner([&] {
      while (outcome == busy) outcome = ErrorOf([&] { executor.Run({x, Trips(kEndless)}); });
    });
    while (ErrorOf([&] { executor.Run({x, Trips(1)}); }) != busy) std::this_thread::yield();
    canceller.Cancel();
    runner.join();
    EXPECT_EQ(outcome, "6: the run was cancelled");
    executor.SetCanceller(nullptr);
    EXPECT_EQ(Read(executor.Run({x, Trips(3)})[0]), Ramp(size, 2, 1));
  }
}

TEST_P(DeviceTest, ACancelStopsItsOwnJobAndNoOther) {
  const Executor executor = Start(RepeatedAffine());
  const Tensor x = Place(HVM_DEVICE, "x", {2}, Ramp(2));
  const Canceller late;
  executor.SetCanceller(&late);
  executor.WarmUp({x, Trips(1)});
  const Canceller next;
  executor.SetCanceller(&next);
  late.Cancel();
  EXPECT_EQ(Read(executor.Run({x, Trips(1)})[0]), Ramp(2, 2, 1));
  next.Cancel();
  EXPECT_EQ(ErrorOf([&] { executor.Run({x, Trips(1)}); }), "6: the run was cancelled");
  EXPECT_EQ(ErrorOf([&] { executor.OutputShapes({x, Trips(kEndless)}); }),
            "6: the run was cancelled");
}

TEST_P(DeviceTest, AModelDoesNotDependOnItsFile) {
  const ScratchFile file;
  WriteModel(file.path(), platform_, {TwoAffines()});
  model_ = OpenModel(file.path(), platform_);
  for (const size_t bytes : {file.Read().size(), size_t{0}}) {
    file.Write(std::string(bytes, 'x'));
    EXPECT_EQ(Read(NewExecutor().Run({Place(HVM_HOST, "x", {1, 4}, Ramp(4))})[0]), Ramp(4, 4, 3));
  }
}

TEST_P(DeviceTest, AForkedChildIsRefusedWhatItCannotInherit) {
  std::optional<Executor> executor = Start(TwoAffines());
  const Tensor x = Place(HVM_HOST, "x", {64, 4}, Ramp(256));
  const Tensors outputs = executor->Run({x});
  Place(HVM_DEVICE, "x", {1}, {1});
  EXPECT_TRUE(PassesInForkedChild([&] {
    EXPECT_TRUE(
        Mentions(ErrorOf([&] { executor->Run({x}); }), "1: this executor was made before a fork"));
    const std::string anew = ErrorOf([&] { Executor(*model_, {.threads = 1}).Run({x}); });
    EXPECT_TRUE(Mentions(anew, model_->device() == "cpu" ? "no error" : "1: this model was made"));
    executor.reset();
    kept_.clear();
    model_.reset();
  }));
  EXPECT_EQ(Read(executor->Run({x})[0]), Read(outputs[0]));
}

TEST_P(DeviceTest, HandlesMayBeFreedInAnyOrder) {
  Tensors outputs;
  {
    Executor executor = Start(TwoAffines());
    model_.reset();
    Floats x = Ramp(2);
    outputs = executor.Enqueue({{"x", HVM_F32, {1, 2}, x.data()}}, HVM_DEVICE);
    executor.Wait();
  }
  model_ = MakeModel(platform_, Numbering());
  EXPECT_EQ(Read(outputs[0]), (Floats{7, 11}));
}

TEST_P(DeviceTest, ARunThatIsTooLargeFailsAndTheNextWorks) {
  Executor executor = Start(TwoAffines());
  const Tensor x = Place(HVM_HOST, "x", {1, 1}, {1});
  const Tensor huge = Strided(x, 0, {1 << 24, 1 << 24}, {0, 0});
  EXPECT_TRUE(Mentions(ErrorOf([&] { executor.RunInto({huge}, {}); }), "4: this run needs"));
  EXPECT_EQ(Read(executor.Run({x})[0]), Floats{7});
}

TEST_P(DeviceTest, WhatAShapeNeedsIsTheLeastCapThatAllowsIt) {
  Executor executor = Start(TwoAffines());
  const int64_t needed = executor.NeededBytes({{"x", HVM_F32, {2, 64}}});
  EXPECT_EQ(needed, 3 * 512);  // The arena and two outputs.
  EXPECT_EQ(executor.held_bytes(), 0);
  const Tensor x = Place(HVM_DEVICE, "x", {2, 64}, Ramp(128));
  EXPECT_EQ(Read(Executor(*model_, {.max_run_bytes = needed}).Run({x})[0]), Ramp(128, 4, 3));
  Executor capped(*model_, {.max_run_bytes = needed - 1});
  EXPECT_TRUE(Mentions(ErrorOf([&] { capped.Run({x}); }), "4: this run needs"));
  EXPECT_TRUE(Mentions(ErrorOf([&] { capped.WarmUp({{"x", HVM_F32, {1 << 24, 1 << 24}}}); }),
                       "its budget is 1535"));
  EXPECT_EQ(capped.held_bytes(), 0);

  Executor reader = Start(PositivePrefix());
  EXPECT_TRUE(Mentions(ErrorOf([&] { reader.NeededBytes({{"x", HVM_F32, {3}}}); }),
                       "1: the model's course depends on its data"));
}

TEST_P(DeviceTest, RunsThatEachFitTheCapNeverExceedItTogether) {
  constexpr int64_t kCap = 20 << 20;
  constexpr int64_t kRounding = 4 << 20;
  model_ = MakeModel(platform_, ArenaAndOutput());
  Executor executor(*model_, {.graphs = GetParam().graphs, .max_run_bytes = kCap});
  for (int round = 0; round < kRounds; ++round) {
    for (const int64_t arena : {kCap, int64_t{0}}) {
      executor.RunInto({{"sizes", HVM_U8, {0, arena, kCap - arena}}}, {});
      EXPECT_GE(executor.held_bytes(), kCap);
      EXPECT_LE(executor.held_bytes(), kCap + kRounding);
    }
  }
}

TEST_P(DeviceTest, TrimmingGivesBackAllThatWarmingUpTook) {
  Executor executor = Start(TwoAffines());
  for (const hvm_memory memory : {HVM_HOST, HVM_DEVICE}) {
    executor.WarmUp({{"x", HVM_F32, {2, 4}, nullptr, memory}}, memory);
    const int64_t held = executor.held_bytes();
    EXPECT_GT(held, 0);
    const Tensor x = Place(memory, "x", {2, 4}, Ramp(8));
    const Tensors y = executor.Enqueue({x}, memory);
    EXPECT_EQ(executor.held_bytes(), held);
    executor.Trim();
    EXPECT_EQ(executor.held_bytes(), 0);
    EXPECT_EQ(Read(y[0]), Ramp(8, 4, 3));
    for (int round = 0; round < kRounds; ++round) {
      EXPECT_EQ(Read(executor.Run({x})[0]), Ramp(8, 4, 3));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, DeviceTest,
                         testing::Values(Subject{"Cpu", CpuPlatform, true},
                                         Subject{"Gpu", GpuPlatform, true},
                                         Subject{"GpuWithoutGraphs", GpuPlatform, false}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace hvm::vm
