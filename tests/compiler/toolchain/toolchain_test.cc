#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

#include "compiler/toolchain/build.h"
#include "compiler/toolchain/files.h"
#include "compiler/toolchain/process.h"
#include "compiler/toolchain/targets.h"
#include "tests/scoped_variable.h"

namespace hvm::toolchain {
namespace {

namespace fs = std::filesystem;
using Binaries = std::vector<std::string>;

testing::AssertionResult FailsWith(const absl::Status& status, const std::string& text) {
  if (std::string(status.message()).find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status;
}

absl::StatusOr<std::unique_ptr<Toolchain>> Find(const std::string& target) {
  return FindToolchain(ParseTargets(target).value().front());
}

// Its binary is the source followed by its identity.
struct EchoToolchain : Toolchain {
  std::string identity() const override { return version; }
  absl::StatusOr<std::string> Compile(const Source& source,
                                      const std::vector<Header>& /*headers*/) const override {
    ++compiled;
    if (source.text == "bad") return absl::InternalError("syntax error");
    return source.text + version;
  }

  std::string version = "1";
  mutable std::atomic<int> compiled = 0;
};

class ToolchainTest : public testing::Test {
 protected:
  std::string OnlyEntry() const { return fs::directory_iterator(cache.directory())->path(); }

  TemporaryFolder folder = TemporaryFolder::Create().value();
  KernelCache cache{folder.path() + "/a cache"};
  const std::string key = Digest({"key"});
};

TEST(Headers, AreFoundThroughOtherHeadersOnce) {
  const std::vector<Header> headers = {{"a.h", "#include \"b.h\"\n#include \"c.h\""},
                                       {"b.h", "#include \"c.h\"\n#include \"a.h\""},
                                       {"c.h", ""},
                                       {"unused.h", ""}};
  std::string paths;
  for (const Header& header : IncludedBy("#include \"a.h\"\n#include \"none.h\"", headers)) {
    paths += header.path;
  }
  EXPECT_EQ(paths, "a.hb.hc.h");
}

TEST(Headers, AreEmbeddedAsTheyAreInTheSourceTree) {
  ASSERT_FALSE(KernelHeaders().empty());
  if (!fs::exists("compiler/kernels")) GTEST_SKIP() << "the source tree is not here";
  for (const Header& header : KernelHeaders()) {
    EXPECT_TRUE(ReadFile(header.path).value() == header.text) << header.path;
  }
}

TEST(Digest, SeesWhereTextsEnd) { EXPECT_NE(Digest({"ab", "c"}), Digest({"a", "bc"})); }

TEST_F(ToolchainTest, CacheMissesDamagedEntriesAndRepairsThem) {
  cache.Store(key, "binary");
  const std::string path = OnlyEntry();
  const std::string whole = ReadFile(path).value();
  for (const std::string& damaged : {std::string(), whole.substr(1), "B" + whole.substr(1)}) {
    ASSERT_TRUE(WriteFile(path, damaged).ok());
    EXPECT_EQ(cache.Find(key), std::nullopt);
    cache.Store(key, "binary");
    EXPECT_EQ(cache.Find(key), "binary");
  }
}

TEST_F(ToolchainTest, CacheNeverShowsHalfAnEntry) {
  const std::string binary(1 << 18, 'x');
  cache.Store(key, binary);
  const auto work = [&] {
    for (int i = 0; i < 30; ++i) {
      KernelCache(cache.directory()).Store(key, binary);
      EXPECT_TRUE(cache.Find(key) == binary);
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.directory()), {}), 1);
}

TEST_F(ToolchainTest, CacheCountsAndClearsOnlyItsOwnFiles) {
  EXPECT_EQ(cache.Measure()->entries, 0);
  cache.Store(key, "binary");
  const uint64_t bytes = fs::file_size(OnlyEntry());
  const std::string notes = cache.directory() + "/notes.kernel";
  ASSERT_TRUE(WriteFile(notes, "mine").ok());
  EXPECT_EQ(cache.Measure()->entries, 1);
  EXPECT_EQ(cache.Measure()->bytes, bytes);
  ASSERT_TRUE(cache.Clear().ok());
  EXPECT_EQ(cache.Find(key), std::nullopt);
  EXPECT_EQ(OnlyEntry(), notes);
}

TEST_F(ToolchainTest, ABuildTrimsTheCacheToItsLimitByLastUse) {
  const std::string notes = cache.directory() + "/notes";
  ASSERT_TRUE(WriteFile(notes, std::string(2'000'000, 'x')).ok());
  auto stored = fs::file_time_type::clock::now() - std::chrono::hours(9);
  for (const char* name : {"a", "b", "c"}) {
    cache.Store(Digest({name}), std::string(400'000, 'x'));
    stored += std::chrono::hours(1);
    fs::last_write_time(cache.directory() + "/" + Digest({name}) + ".kernel", stored);
  }
  ASSERT_TRUE(cache.Find(Digest({"a"})));
  const ScopedVariable limit("HVM_CACHE_MAX_MB", "1");
  ASSERT_TRUE(Build(EchoToolchain(), {{"k", "K"}}, cache).ok());
  EXPECT_EQ(cache.Measure()->entries, 3);
  EXPECT_FALSE(cache.Find(Digest({"b"})));
  EXPECT_TRUE(fs::exists(notes));

  const ScopedVariable garbled("HVM_CACHE_MAX_MB", "1GB");
  EXPECT_TRUE(FailsWith(Build(EchoToolchain(), {}, cache).status(), "HVM_CACHE_MAX_MB is '1GB'"));
}

TEST_F(ToolchainTest, BuildsWithoutACacheThatItCanWrite) {
  ASSERT_TRUE(WriteFile(cache.directory(), "a file").ok());
  for (const KernelCache& useless : {cache, KernelCache("")}) {
    EXPECT_EQ(Build(EchoToolchain(), {{"a", "A"}}, useless).value(), Binaries{"A1"});
  }
}

TEST_F(ToolchainTest, CompilesOnlyWhatChanged) {
  EchoToolchain echo;
  std::vector<size_t> steps;
  const Progress progress = [&](size_t done, size_t /*total*/) { steps.push_back(done); };
  EXPECT_EQ(Build(echo, {{"a", "A"}, {"b", "B"}}, cache, progress).value(), (Binaries{"A1", "B1"}));
  EXPECT_EQ(steps, (std::vector<size_t>{0, 1, 2}));
  EXPECT_EQ(Build(echo, {{"b", "B"}, {"a", "C"}}, cache).value(), (Binaries{"B1", "C1"}));
  EXPECT_EQ(echo.compiled, 3);
  echo.version = "2";
  EXPECT_EQ(Build(echo, {{"a", "A"}}, cache).value(), Binaries{"A2"});
}

TEST_F(ToolchainTest, NamesTheKernelThatFails) {
  const absl::Status status = Build(EchoToolchain(), {{"a", "A"}, {"b", "bad"}}, cache).status();
  EXPECT_TRUE(FailsWith(status, "kernel b: syntax error"));
}

TEST_F(ToolchainTest, LinksHostKernelsWithoutMergingTheirProblems) {
  const auto source = [](const std::string& name, const std::string& formula) {
    return Source{name,
                  "namespace hvm { struct Problem { __attribute__((noinline)) static float "
                  "At(float x) { return " +
                      formula + "; } }; extern \"C\" float " + name +
                      "(float x) { return Problem::At(x); } }"};
  };
  const std::vector sources = {source("twice", "2 * x"), source("sine", "__builtin_sinf(x)")};
  const auto compiler = Find("cpu").value();
  const Binaries binaries = Build(*compiler, sources, cache).value();
  ASSERT_EQ(binaries.size(), 1);
  EXPECT_TRUE(binaries == Build(*compiler, sources, KernelCache("")).value());
  EXPECT_EQ(binaries[0].find("libstdc++"), std::string::npos);

  const std::string path = folder.path() + "/kernels.so";
  ASSERT_TRUE(WriteFile(path, binaries[0]).ok());
  void* library = dlopen(path.c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  EXPECT_EQ(reinterpret_cast<float (*)(float)>(dlsym(library, "twice"))(3), 6);
  EXPECT_FLOAT_EQ(reinterpret_cast<float (*)(float)>(dlsym(library, "sine"))(3), std::sin(3.0F));
  dlclose(library);

  EXPECT_TRUE(FailsWith(Build(*compiler, {source("k", "mistake")}, cache).status(), "exited with"));
}

TEST_F(ToolchainTest, SaysWhatToInstallWithoutAHostCompiler) {
  const ScopedVariable path("PATH", folder.path());
  for (const char* chosen : {"", "missing-compiler"}) {
    const ScopedVariable compiler("CXX", chosen);
    EXPECT_TRUE(FailsWith(Find("cpu").status(), "apt install g++"));
    EXPECT_TRUE(FailsWith(Find("cpu").status(), chosen));
  }
}

TEST_F(ToolchainTest, MakesCubinsAndPtx) {
  if (const absl::Status status = Find("sm_80").status(); !status.ok()) {
    EXPECT_TRUE(FailsWith(status, "Install the CUDA toolkit"));
    GTEST_SKIP() << status;
  }
  const auto build = [&](const std::string& target, const std::string& body) {
    const Source source = {"k", "extern \"C\" __global__ void k(float* x) {" + body + "}"};
    return Build(*Find(target).value(), {source}, cache);
  };
  EXPECT_TRUE(build("sm_90a", "*x /= 3;").value()[0].starts_with("\177ELF"));
  const std::string ptx = build("compute_75", "*x /= 3;").value()[0];
  EXPECT_NE(ptx.find(".target sm_75"), std::string::npos);
  EXPECT_NE(ptx.find("div.rn.f32"), std::string::npos) << "division must be exact";
  EXPECT_EQ(ptx.back(), '\0');
  EXPECT_TRUE(FailsWith(build("sm_80", "mistake;").status(), "\"mistake\" is undefined"));
  EXPECT_TRUE(FailsWith(build("sm_99", "").status(), "does not accept -arch=sm_99"));

  // Left to itself, NVRTC raises the limit for the whole process while it works.
  const auto stack_limit = [] {
    rlimit limit = {};
    getrlimit(RLIMIT_STACK, &limit);
    return limit.rlim_cur;
  };
  const rlim_t before = stack_limit();
  auto compiled = std::async(std::launch::async, build, "sm_80", "*x = 1;");
  while (compiled.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    ASSERT_EQ(stack_limit(), before);
  }
  EXPECT_TRUE(compiled.get().ok());
}

TEST(Targets, AreParsedOrRefusedByName) {
  const std::vector<schedule::Target> targets = ParseTargets("sm_90a, cpu,compute_80").value();
  ASSERT_EQ(targets.size(), 3);
  EXPECT_EQ(targets[0].sm, 90);
  EXPECT_FALSE(targets[1].features.empty());
  EXPECT_EQ(targets[2].sm, 80);
  for (const std::string name : {"", "cuda", "sm_", "sm_+80", "sm_80x", "90", "compute_90a"}) {
    EXPECT_TRUE(FailsWith(ParseTargets(name).status(), "no target '" + name + "'"));
  }
  EXPECT_TRUE(FailsWith(ParseTargets("sm_70").status(), "too old"));
  EXPECT_TRUE(FailsWith(ParseTargets("cpu,cpu").status(), "twice"));
}

TEST(Process, GetsItsArgumentsAsTheyAre) {
  EXPECT_EQ(RunProcess({"echo", "a  b", "$HOME;"}).value(), "a  b $HOME;\n");
}

}  // namespace
}  // namespace hvm::toolchain
