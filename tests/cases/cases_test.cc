// Runs the table on the CPU, and on whichever GPU the driver offers: a real one or the fake.
#include "tests/cases/cases.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "schema/container.h"
#include "schema/cpu_features.h"
#include "tests/cases/paged_trial.h"
#include "tests/cases/sample_trial.h"
#include "tests/cases/scan_trial.h"
#include "tests/cases/trial.h"

namespace hvm::cases {
namespace {

struct Subject {
  std::string name;
  DType dtype;
};

void PrintTo(const Subject& subject, std::ostream* out) {
  *out << subject.name << "_" << Name(subject.dtype);
}

std::vector<Subject> AllSubjects() {
  std::vector<Subject> subjects;
  for (const Case& one : AllCases()) {
    for (const DType dtype : one.dtypes) subjects.push_back({one.name, dtype});
  }
  return subjects;
}

class OnDevice : public testing::Test {
 protected:
  explicit OnDevice(bool gpu) : gpu_(gpu) {}

  void SetUp() override {
    try {
      if (gpu_) options_.targets = GpuTarget();
    } catch (const Error& error) {
      if (std::getenv("HVM_FAKE_SM") != nullptr) throw;
      GTEST_SKIP() << error.what();
    }
  }

  void ExpectBadIndexToFailOneRun() const {
    Trial trial(FindCase("gather"), DType::kF32, options_);
    const Model model(trial.path());
    Executor executor(model);
    for (int64_t index : {int64_t{50}, int64_t{-51}, int64_t{1} << 40}) {
      try {
        executor.Run({{"x1", HVM_I64, {1}, &index}});
        ADD_FAILURE() << index << " was accepted";
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), HVM_ERROR_INVALID_ARGUMENT) << error.what();
      }
      EXPECT_EQ(trial.Run(model, executor, {{"m", 1}}), "");
    }
  }

  std::string RunAll(const Subject& subject) const {
    return Trial(FindCase(subject.name), subject.dtype, options_).RunAll();
  }

  void ExpectPagedAttention() const {
    for (const PagedCase& subject : PagedCases()) {
      PagedTrial trial(subject, options_);
      EXPECT_EQ(trial.RunAll(), "");
      if (subject.steps.size() > 1) trial.RunWithWildIndices();
    }
  }

  void ExpectSampling() const {
    SampleTrial small(36, options_);
    EXPECT_EQ(small.CheckDistributions(), "");
    EXPECT_EQ(small.CheckExtremes(), "");
    EXPECT_EQ(SampleTrial(17'001, options_).CheckSettings(), "");
  }

  bool gpu_;
  CompileOptions options_;
};

struct Cpu : OnDevice, testing::WithParamInterface<Subject> {
  Cpu() : OnDevice(false) {}
};

struct Gpu : OnDevice, testing::WithParamInterface<Subject> {
  Gpu() : OnDevice(true) {}
};

TEST_P(Cpu, MatchesOracle) { EXPECT_EQ(RunAll(GetParam()), ""); }
TEST_P(Gpu, MatchesOracle) { EXPECT_EQ(RunAll(GetParam()), ""); }
INSTANTIATE_TEST_SUITE_P(, Cpu, testing::ValuesIn(AllSubjects()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Gpu, testing::ValuesIn(AllSubjects()),
                         testing::PrintToStringParamName());

TEST_F(Cpu, BadIndexFailsOneRun) { ExpectBadIndexToFailOneRun(); }
TEST_F(Gpu, BadIndexFailsOneRun) { ExpectBadIndexToFailOneRun(); }

TEST_F(Cpu, AttendsOverPages) { ExpectPagedAttention(); }
TEST_F(Gpu, AttendsOverPages) { ExpectPagedAttention(); }
TEST_F(Gpu, AttentionAbsorbsTheNormOfItsHeads) {
  const std::vector<PagedCase> all = PagedCases();
  const PagedTrial trial(*std::ranges::find(all, true, &PagedCase::normed), options_);
  const auto file = schema::Container::Open(trial.path()).value();
  const auto& launches = file.manifest().programs.at(0).launches;
  const auto having = [&](const char* op) {
    return std::ranges::count_if(launches,
                                 [&](auto& one) { return std::ranges::count(one.ops, op); });
  };
  EXPECT_GT(having("normalize"), 0);
  EXPECT_EQ(having("paged_attention"), std::ssize(launches));
}
TEST_F(Gpu, FewTokensSplitALongContextAmongACluster) {
  const std::vector<PagedCase> all = PagedCases();
  const PagedTrial trial(*std::ranges::find(all, "long_prefill", &PagedCase::name), options_);
  const auto file = schema::Container::Open(trial.path()).value();
  const bool splits = std::ranges::any_of(file.manifest().programs.at(0).launches, [](auto& one) {
    return one.schedule.ends_with("8 splits");
  });
  EXPECT_EQ(splits, options_.targets == "sm_90a");
}
TEST_F(Cpu, Scans) {
  for (const ScanCase& subject : ScanCases()) EXPECT_EQ(ScanTrial(subject, options_).Run(), "");
}
TEST_F(Gpu, Scans) {
  if (std::getenv("HVM_FAKE_SM") != nullptr && options_.targets == "sm_80") {
    GTEST_SKIP() << "the fake runs the same source as sm_90a";
  }
  for (const ScanCase& subject : ScanCases()) EXPECT_EQ(ScanTrial(subject, options_).Run(), "");
}
TEST_F(Cpu, Samples) { ExpectSampling(); }
TEST_F(Gpu, Samples) { ExpectSampling(); }

struct GpuAtFullSize : OnDevice, testing::WithParamInterface<PagedCase> {
  GpuAtFullSize() : OnDevice(true) {}
};

TEST_P(GpuAtFullSize, Attends) {
  if (std::getenv("HVM_FAKE_SM") != nullptr) GTEST_SKIP() << "too slow on the fake driver";
  EXPECT_EQ(PagedTrial(GetParam(), options_).RunAll(), "");
}
INSTANTIATE_TEST_SUITE_P(, GpuAtFullSize, testing::ValuesIn(LargePagedCases()),
                         testing::PrintToStringParamName());

TEST_F(Gpu, ScansAtFullSize) {
  if (std::getenv("HVM_FAKE_SM") != nullptr) GTEST_SKIP() << "too slow on the fake driver";
  for (const ScanCase& subject : LargeScanCases()) {
    EXPECT_EQ(ScanTrial(subject, options_).Run(), "");
  }
}

TEST_F(Gpu, SamplesAtFullSize) {
  if (std::getenv("HVM_FAKE_SM") != nullptr) GTEST_SKIP() << "too slow on the fake driver";
  for (const int vocabulary : {50'257, 262'144}) {
    EXPECT_EQ(SampleTrial(vocabulary, options_).CheckSettings(), "");
  }
}

TEST_F(Cpu, StoresF32ModelsInF16) {
  options_.dtype = DType::kF16;
  EXPECT_EQ(RunAll({"linear_gelu", DType::kF32}), "");
}

// The templates' tiles depend on the width and the number of the registers.
TEST_F(Cpu, WorksWithNarrowerVectors) {
  std::vector<std::string> without_avx512 = schema::HostCpuFeatures();
  std::erase_if(without_avx512, [](const std::string& name) { return name.starts_with("avx512"); });
  std::vector<std::string> without_vnni = without_avx512;
  std::erase(without_vnni, "avxvnni");
  for (const auto& features : {without_avx512, without_vnni, {without_vnni.front()}}) {
    options_.cpu_features = features;
    EXPECT_EQ(RunAll({"byte_matmul", DType::kI32}), "") << features.back();
    if (features == without_avx512 && features != without_vnni) continue;
    for (const char* name : {"linear_gelu", "odd_linear", "batched_matmul", "odd_int4_linear",
                             "blinded_attention", "inverted_bottleneck"}) {
      EXPECT_EQ(RunAll({name, DType::kF32}), "") << name << " with " << features.back();
    }
  }
}

TEST_F(Gpu, StoresF32ModelsInF16) {
  options_.dtype = DType::kF16;
  EXPECT_EQ(RunAll({"residual_convs", DType::kF32}), "");
}

TEST_F(Gpu, MultipliesInTf32) {
  options_.tf32 = true;
  for (const char* name : {"linear_gelu", "causal_attention", "blinded_attention"}) {
    EXPECT_EQ(RunAll({name, DType::kF32}), "") << name;
  }
}

}  // namespace
}  // namespace hvm::cases
