// Tunes on the fake driver, where times mean nothing but every candidate runs and is checked.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "compiler/ops/anchors.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"
#include "compiler/tune/records.h"
#include "schema/container.h"

namespace hvm::tune {
namespace {

using testing::_;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

struct TuneTest : testing::Test {
  TuneTest() {
    ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
    std::vector<ir::Expr> elements;
    for (int i = 0; i < 136 * 7; ++i) elements.push_back(ir::Float(std::sin(i)));
    ir::Value* weight = graph.AddConstant(ir::MakeConstant({DType::kF16, {136, 7}}, elements));
    graph.AddOutput("y", ops::Matmul(graph.AddInput("a", {DType::kF16, {5, 136}}), weight));
    options.tuning = {.records = folder.path() + "/records.tsv",
                      .driver_library = HVM_FAKE_DRIVER,
                      .log = [this](bool warning, const std::string& line) {
                        (warning ? warnings : timed).push_back(line);
                      }};
  }

  // The schedule that was chosen, or the error.
  std::string CompileAt(int search_space) {
    timed.clear();
    warnings.clear();
    options.tuning.search_space = search_space;
    const std::string path = folder.path() + "/model.hvm";
    if (const absl::Status status = Compile(module, path, options); !status.ok()) {
      return status.ToString();
    }
    return schema::Container::Open(path)->manifest().programs[0].launches[0].schedule;
  }

  void WriteRecords(const std::string& text) const {
    std::ofstream(options.tuning.records) << text;
  }

  toolchain::TemporaryFolder folder = toolchain::TemporaryFolder::Create().value();
  ir::Module module;
  CompileOptions options{.targets = "sm_90a"};
  std::string key = "sm_90a matmul f16[5,136] f16[136,7] f16[5,7]";
  std::vector<std::string> timed;
  std::vector<std::string> warnings;
};

TEST_F(TuneTest, SearchesOnceAndThenFollowsItsRecords) {
  const std::string lone_driver = folder.path() + "/libcuda.so.1";
  std::filesystem::create_symlink(HVM_FAKE_DRIVER, lone_driver);
  options.tuning.driver_library = lone_driver;
  WriteRecords("# Fake GPU\na line that was cut sh");
  const std::string chosen = CompileAt(1);
  EXPECT_EQ(timed.size(), 20);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("tuning without cuBLASLt")));
  EXPECT_EQ(Records::Read(options.tuning.records)->Choices().at(key), chosen);
  EXPECT_EQ(CompileAt(1), chosen);
  EXPECT_THAT(timed, ElementsAre());

  if (!std::filesystem::exists(std::filesystem::path(HVM_FAKE_DRIVER).parent_path() /
                               "libcublasLt.so.13")) {
    GTEST_SKIP() << "this build has no cuBLASLt";
  }
  options.tuning.driver_library = HVM_FAKE_DRIVER;
  setenv("HVM_FAKE_WRONG_ALGORITHM", "3", 1);
  CompileAt(1);
  unsetenv("HVM_FAKE_WRONG_ALGORITHM");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("dropped 'cuBLASLt 990000 3 ")));
  EXPECT_THAT(timed, ElementsAre(HasSubstr("cuBLASLt 990000 1 ")));
  CompileAt(1);
  EXPECT_THAT(timed, ElementsAre());

  // Were it the faster, a machine with no GPU would take it, and one that lacks the library not.
  Records records = Records::Read(options.tuning.records).value();
  Record gemm = *records.Find(key + " by gather a, cuBLASLt, finish");
  gemm.microseconds = records.Find(key)->microseconds / 2;
  ASSERT_TRUE(records.Add(gemm).ok());
  options.tuning.driver_library = "libmissing.so";
  EXPECT_EQ(CompileAt(0), "gather x8");
  options.tuning.driver_library = lone_driver;
  EXPECT_EQ(CompileAt(1), chosen);
}

TEST_F(TuneTest, AllRoundsCountTowardsOneTotal) {
  std::vector<size_t> steps;
  std::vector<size_t> totals;
  options.progress = [&](const std::string& stage, size_t done, size_t total) {
    if (stage != "tuning") return;
    steps.push_back(done);
    totals.push_back(total);
  };
  CompileAt(2);
  ASSERT_FALSE(steps.empty());
  EXPECT_TRUE(std::ranges::is_sorted(steps));
  EXPECT_THAT(totals, Each(steps.back() + 1));
}

TEST_F(TuneTest, CandidatesAgreeWhetherOrNotTheyAbsorbANorm) {
  ir::Graph& graph = *(module.functions[0] = std::make_unique<ir::Graph>("main"));
  std::vector<ir::Expr> elements;
  for (int i = 0; i < 64 * 8; ++i) elements.push_back(ir::Float(std::sin(i)));
  ir::Value* weight = graph.AddConstant(ir::MakeConstant({DType::kF16, {64, 8}}, elements));
  ir::Value* x = graph.AddInput("x", {DType::kF16, {1, 64}});
  graph.AddOutput("y", ops::Matmul(ops::Normalize(x, 1e-5, /*center=*/false), weight));
  CompileAt(1);
  EXPECT_THAT(warnings, Each(HasSubstr("tuning without cuBLASLt")));
  EXPECT_THAT(timed, Contains(HasSubstr(", norm\t")));
  EXPECT_THAT(timed, Contains(HasSubstr("split 1")));
  CompileAt(1);
  EXPECT_THAT(timed, ElementsAre());
}

TEST_F(TuneTest, CandidatesOfADecodingStepsAttentionAgree) {
  ir::Graph& graph = *(module.functions[0] = std::make_unique<ir::Graph>("main"));
  const auto heads = [&](const char* name, int64_t count) {
    return graph.AddInput(name, {DType::kF16, {1, count, 256}});
  };
  const ops::PagedBatch batch = {
      graph.AddInput("cache", ops::KvCacheType(ir::Dim::Symbol("p"), {DType::kF16, 1, 1, 256})),
      graph.AddInput("slots", {DType::kI32, {1}}), graph.AddInput("table", {DType::kI32, {1, 5}}),
      graph.AddInput("lengths", {DType::kI32, {1}})};
  graph.AddOutput("y", ops::PagedAttention(heads("q", 3), heads("k", 1), heads("v", 1), batch, {}));
  options.targets = "sm_80";  // Where only a few candidates fit.
  setenv("HVM_FAKE_SM", "80", 1);
  const std::string chosen = CompileAt(1);
  unsetenv("HVM_FAKE_SM");
  EXPECT_THAT(chosen, HasSubstr("paged flash"));
  EXPECT_THAT(warnings, Each(HasSubstr("tuning without cuBLASLt")));
  EXPECT_EQ(timed.size(), 3);
  EXPECT_THAT(Records::Read(options.tuning.records)->Choices(), ElementsAre(Pair(_, chosen)));
}

TEST_F(TuneTest, FollowsRecordsWithoutAGpu) {
  const std::string unlikely = "wgmma 64x256, 4x2x1 warps, 3x1 stages, split 1";
  WriteRecords("# Another GPU\r\n" + key + "\t" + unlikely + "\t1.5\t2\tabc\r\n");
  EXPECT_THAT(CompileAt(1), HasSubstr("records of an Another GPU"));
  options.tuning.driver_library = "libmissing.so";
  EXPECT_EQ(CompileAt(0), unlikely);
  EXPECT_THAT(CompileAt(1), HasSubstr("tuning needs a GPU"));
}

TEST_F(TuneTest, LeavesOtherFilesAlone) {
  WriteRecords("# Notes\nnot a record\n");
  EXPECT_THAT(CompileAt(1), HasSubstr("line 2 of"));
  EXPECT_EQ(toolchain::ReadFile(options.tuning.records).value(), "# Notes\nnot a record\n");
}

}  // namespace
}  // namespace hvm::tune
