#include "compiler/tune/records.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/toolchain/files.h"

namespace hvm::tune {
namespace {

using testing::HasSubstr;

struct RecordsTest : testing::Test {
  absl::Status OpenAndAdd(const std::string& key) const {
    absl::StatusOr<Records> records = Records::Open(path, "GPU");
    return records.ok() ? records->Add({key, "tile", 1}) : records.status();
  }

  toolchain::TemporaryFolder folder = toolchain::TemporaryFolder::Create().value();
  std::string path = folder.path() + "/records.tsv";
};

TEST_F(RecordsTest, SurviveADiskThatFillsAtAnyByte) {
  const auto usual_handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  for (rlim_t bytes = 0; bytes < std::string("# GPU\nlost\ttile\t1.00\t0\t\n").size(); ++bytes) {
    std::remove(path.c_str());
    const rlimit full = {bytes, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &full);
    const absl::Status status = OpenAndAdd("lost");
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_THAT(status.ToString(), HasSubstr("File too large"));
    EXPECT_EQ(OpenAndAdd("kept"), absl::OkStatus());
    EXPECT_THAT(toolchain::ReadFile(path).value(),
                testing::MatchesRegex("# GPU\n(lost\ttile\t1.00\t0\t?\n)?kept\ttile\t1.00\t0\t\n"));
  }
  std::signal(SIGXFSZ, usual_handler);
}

TEST_F(RecordsTest, SearchesThatShareAFileLoseOnlyTheLineOfOneThatWasKilled) {
  Records before = Records::Open(path, "GPU").value();
  std::ofstream(path, std::ios::app) << "a line that was cut sh";
  Records after = Records::Open(path, "GPU").value();
  {
    const auto add = [](Records& records, const std::string& prefix) {
      for (int i = 0; i < 50; ++i)
        EXPECT_TRUE(records.Add({prefix + std::to_string(i), "tile", 1}).ok());
    };
    const std::jthread first(add, std::ref(before), "a");
    const std::jthread second(add, std::ref(after), "b");
  }
  EXPECT_EQ(Records::Read(path).value().Choices().size(), 100);
}

TEST_F(RecordsTest, TheLastOneNeedsNoNewline) {
  std::ofstream(path) << "# GPU\nlast\ttile\t1.00\t2\tabc";
  EXPECT_EQ(Records::Read(path).value().Choices().size(), 1);
  EXPECT_EQ(OpenAndAdd("next"), absl::OkStatus());
  EXPECT_EQ(toolchain::ReadFile(path).value(),
            "# GPU\nlast\ttile\t1.00\t2\tabc\nnext\ttile\t1.00\t0\t\n");
}

TEST_F(RecordsTest, AGarbledOneIsRefused) {
  const auto read = [&](const std::string& candidate, const std::string& time) {
    std::ofstream(path) << "# GPU\nmatmul by cuBLASLt\t" << candidate << '\t' << time
                        << "\t1\tabc\n";
    return Records::Read(path).status().ToString();
  };
  const std::string name = schedule::cuda::NameOf({});
  EXPECT_EQ(read(name, "1.5"), "OK");
  EXPECT_EQ(read("none", "inf"), "OK");
  for (const std::string& garbled : {name + " 0", name + "x", name.substr(1), std::string()}) {
    EXPECT_THAT(read(garbled, "1.5"), HasSubstr("line 2 of")) << garbled;
  }
  for (const char* time : {"nan", "-1"}) EXPECT_THAT(read(name, time), HasSubstr("line 2 of"));
}

}  // namespace
}  // namespace hvm::tune
