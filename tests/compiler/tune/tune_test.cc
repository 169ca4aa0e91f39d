// Tunes on the fake driver, where times mean nothing but every candidate runs and is checked.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "compiler/ops/anchors.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"
#include "compiler/tune/records.h"
#include "schema/container.h"

namespace hvm::tune {
namespace {

using testing::HasSubstr;

struct TuneTest : testing::Test {
  TuneTest() {
    ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
    graph.AddOutput("y", ops::Matmul(graph.AddInput("a", {DType::kF16, {5, 136}}),
                                     graph.AddInput("b", {DType::kF16, {136, 7}})));
    options.tuning = {.records = folder.path() + "/records.tsv",
                      .driver_library = HVM_FAKE_DRIVER,
                      .log = [this](bool warning, const std::string& line) {
                        EXPECT_FALSE(warning) << line;
                        ++timed;
                      }};
  }

  // The schedule that was chosen, or the error.
  std::string CompileAt(int search_space) {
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
  int timed = 0;
};

TEST_F(TuneTest, SearchesOnceAndThenFollowsItsRecord) {
  WriteRecords("# Fake GPU\na line that was cut sh");
  const std::string chosen = CompileAt(1);
  EXPECT_EQ(timed, 20);
  EXPECT_EQ(Records::Read(options.tuning.records)->Choices().at(key), chosen);
  EXPECT_EQ(CompileAt(1), chosen);
  EXPECT_EQ(timed, 20);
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
