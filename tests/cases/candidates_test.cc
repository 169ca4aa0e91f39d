// Small cases get small tiles, but a large model or tuning may get any candidate. So these tests
// force the choice, through tuning records.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_split.h"
#include "compiler/passes/optimize.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/toolchain/targets.h"
#include "compiler/tune/records.h"
#include "schema/container.h"
#include "tests/cases/paged_trial.h"
#include "tests/cases/quantized_cases.h"
#include "tests/cases/trial.h"
#include "tests/scoped_variable.h"

namespace hvm::cases {
namespace {

using Names = std::vector<std::string>;
using Traits = std::set<std::string>;

// "mma 32x64, 1x2x4 warps, split 2" has the traits "mma 1x2x4 warps" and "mma split 2".
Traits TraitsOf(const std::string& name) {
  const Names parts = absl::StrSplit(name, ", ");
  Traits traits;
  for (size_t i = 1; i < parts.size(); ++i)
    traits.insert(name.substr(0, name.find(' ') + 1) + parts[i]);
  return traits;
}

// A few that have every trait between them.
Names Representatives(const Names& all) {
  Names chosen;
  Traits covered;
  const auto novelty = [&](const std::string& name) {
    return std::ranges::count_if(TraitsOf(name), [&](auto& one) { return !covered.contains(one); });
  };
  while (true) {
    const std::string& best = *std::ranges::max_element(all, {}, novelty);
    if (novelty(best) == 0) return chosen;
    chosen.push_back(best);
    covered.merge(TraitsOf(best));
  }
}

// Ragged along every axis, and deep enough to refill any pipeline.
Case Linear() {
  Case linear = FindCase("linear_gelu");
  linear.operands = {{{77, 1640}}, {{1640, 72}, Normal(0, 0.025), true}, {{72}}};
  return linear;
}

// Several panels of tokens, the last one short.
Case ThinLinear() {
  Case linear = Linear();
  linear.operands = {{{7, 4488}}, {{4488, 72}, Normal(0, 0.015), true}, {{72}}};
  return linear;
}

Case ThinNormed() {
  Case normed = FindCase("normed_gate");
  normed.operands[0].shape[0] = 3;
  return normed;
}

Case Normed(int64_t tokens, int64_t depth, int64_t columns) {
  Case normed = FindCase("normed_gate");
  normed.operands[0].shape = {tokens, depth};
  normed.operands[1].shape = {depth};
  normed.operands[2] = {{depth, columns}, Normal(0, 1 / std::sqrt(depth)), true};
  return normed;
}

Names ThinOnes(Names all) {
  std::erase_if(all, [](const std::string& name) { return !name.starts_with("thin"); });
  return all.empty() ? all : Representatives(all);
}

// So many tiles that a persistent block makes several.
Case TallLinear() {
  Case linear = FindCase("linear_gelu");
  linear.operands = {{{34573, 72}}, {{72, 8}, Normal(0, 0.1), true}, {{8}}};
  return linear;
}

// Even the largest tile lies once wholly inside, and once across each edge, the last by one row.
Case BroadLinear() {
  Case linear = FindCase("linear_gelu");
  linear.operands = {{{511, 72}}, {{72, 264}, Normal(0, 0.1), true}, {{264}}};
  return linear;
}

Case Attention(int64_t head_size) {
  Case attention = FindCase("causal_attention");
  attention.operands = {{{1, 1, 70, head_size}, Normal(0, std::sqrt(32.0 / head_size))},
                        {{1, 1, 300, head_size}},
                        {{1, 1, 300, head_size}}};
  return attention;
}

// Each tile of keys, the ragged last one too, has its own part of the mask.
Case PaddedAttention() {
  Case attention = FindCase("padded_attention");
  const std::vector<ir::Shape> shapes = {
      {1, 1, 70, 64}, {1, 1, 600, 64}, {1, 1, 600, 64}, {1, 1, 1, 600}};
  for (size_t i = 0; i < shapes.size(); ++i) attention.operands[i].shape = shapes[i];
  return attention;
}

Case Depthwise() {
  Case depthwise = FindCase("inverted_bottleneck");
  depthwise.operands[0].shape = {2, 8, 9, 13};
  return depthwise;
}

Case NarrowGroups() {
  Case narrow = FindCase("narrow_groups");
  narrow.operands[0].shape[0] = 3;
  return narrow;
}

std::function<Names(const Names&)> Containing(const std::string& part) {
  return [=](Names names) {
    std::erase_if(names, [&](const std::string& name) { return name.find(part) == name.npos; });
    EXPECT_EQ(names.empty(), GpuTarget() != "sm_90a");
    return names;
  };
}

Case Quantized() { return QuantizedLinear("", weights::kInt4, {}, 35, 1096, 72, {}); }

Case ThinQuantized() { return QuantizedLinear("", weights::kInt4, {}, 3, 2432, 72, {}); }

// The first for each core with one team of warps, and with four.
Names OneOfEachKind(const Names& all) {
  std::map<std::string, std::string> kinds;
  for (const std::string& name : all) {
    for (const char* teams : {"x1 warps", "x4 warps"}) {
      if (name.find(teams) != std::string::npos) kinds.emplace(name.substr(0, 3) + teams, name);
    }
  }
  Names chosen;
  for (const auto& [kind, name] : kinds) chosen.push_back(name);
  return chosen;
}

class GpuCandidates : public testing::Test {
 protected:
  void SetUp() override {
    try {
      options_.targets = GpuTarget();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // `subject` has constant sizes. The choice is for its depthwise convolution or its first
  // gathered matmul, or else its last group.
  void ExpectAllToMatch(const Case& subject, const std::function<Names(const Names&)>& select,
                        DType dtype = DType::kF16) {
    schedule::Target target = toolchain::ParseTargets(options_.targets).value().front();
    target.tf32 = options_.tf32;
    options_.tuning.records.clear();
    const Trial untuned(subject, dtype, options_);
    const Model held(untuned.path());  // Or the driver would rebuild its context each time.
    const auto graph = passes::Optimize(untuned.graph(), {.sm = 90});
    const std::vector<fusion::Group> groups = fusion::Fuse(*graph);
    const auto first = std::ranges::find_if(groups, [](const fusion::Group& one) {
      return one.root->op == "conv" || one.root->op == "gathered_matmul";
    });
    const fusion::Fused fused(first == groups.end() ? groups.back() : *first);
    const schedule::cuda::Space space = schedule::cuda::SpaceOf(fused, target).value();
    Names names;
    for (const auto& candidate : space.candidates({})) names.push_back(candidate.name);
    ASSERT_FALSE(names.empty());

    options_.tuning.records = untuned.path() + ".tsv";
    auto records = tune::Records::Open(options_.tuning.records, "any GPU").value();
    for (const std::string& name : select(names)) {
      SCOPED_TRACE(name);
      ASSERT_TRUE(records.Add({schedule::cuda::Key(fused, target, {}), name, 1, 1, "none"}).ok());
      Trial trial(subject, dtype, options_);
      const auto file = schema::Container::Open(trial.path()).value();
      const auto& launches = file.manifest().programs.at(0).launches;
      ASSERT_EQ(std::ranges::count(launches, name, &schema::LaunchInfo::schedule), 1);
      const Model model(trial.path());
      Executor executor(model);
      EXPECT_NO_THROW(EXPECT_EQ(trial.Run(model, executor, {}), ""));
    }
  }

  // For a trial: records `name` as the best for the last group at its typical sizes.
  std::function<void(const ir::Graph&)> Forcing(const std::string& name) {
    options_.tuning.records = folder_.path() + "/records.tsv";
    return [=, this](const ir::Graph& graph) {
      const schedule::Target target = toolchain::ParseTargets(options_.targets).value().front();
      const auto optimized = passes::Optimize(graph, {.sm = 90});
      const std::vector<fusion::Group> groups = fusion::Fuse(*optimized);
      const fusion::Fused fused(groups.back());
      const auto key =
          schedule::cuda::Key(fused, target, schedule::cuda::SpaceOf(fused, target).value().fixed);
      auto records = tune::Records::Open(options_.tuning.records, "any GPU").value();
      EXPECT_TRUE(records.Add({key, name, 1, 1, "none"}).ok());
    };
  }

  static int64_t LaunchesOf(const std::string& name, const std::string& path) {
    const auto file = schema::Container::Open(path).value();
    return std::ranges::count(file.manifest().programs.at(0).launches, name,
                              &schema::LaunchInfo::schedule);
  }

  toolchain::TemporaryFolder folder_ = toolchain::TemporaryFolder::Create().value();
  CompileOptions options_;
};

TEST_F(GpuCandidates, OfMatmul) { ExpectAllToMatch(Linear(), Representatives); }
TEST_F(GpuCandidates, OfGemv) { ExpectAllToMatch(ThinLinear(), ThinOnes); }
TEST_F(GpuCandidates, OfGemvWithNorm) { ExpectAllToMatch(ThinNormed(), ThinOnes); }
TEST_F(GpuCandidates, OfNormedMatmul) {
  ExpectAllToMatch(Normed(27, 1352, 88), Containing("normed 32x64, 2x2x2 warps"), DType::kBF16);
  // So many columns that a block makes two tiles.
  ExpectAllToMatch(Normed(9, 72, 2120), Containing("normed 16x16, 1x1x4 warps"), DType::kBF16);
}
// Its experts' rows fill a tile, half of one, and a quarter.
TEST_F(GpuCandidates, OfGroupedMatmul) {
  ExpectAllToMatch(FindCase("grouped_int8_experts"), Containing("wgmma 128x256, 8x1"),
                   DType::kBF16);
}
TEST_F(GpuCandidates, KeepANormWhereTheyDoNotAbsorbIt) {
  Case normed = FindCase("normed_gate");
  normed.operands[0].shape[0] = ir::Dim::Symbol("t", {1, 64}, 32);
  normed.sizes = {{{"t", 16}}, {{"t", 17}}, {{"t", 32}}, {{"t", 33}}};
  const std::string name = "normed 32x48, 2x1x4 warps, 3 stages, norm";
  const auto force = Forcing(name);
  Trial trial(normed, DType::kBF16, options_, force);
  EXPECT_EQ(LaunchesOf(name, trial.path()), options_.targets == "sm_90a" ? 1 : 0);
  EXPECT_EQ(trial.RunAll(), "");
}
TEST_F(GpuCandidates, OfPagedAttention) {
  const PagedCase subject = {"tiles", {DType::kF16, 1, 1, 16}, 3, {.scale = 0.3, .window = 450},
                             false,   {{{500}, {47}, {0, 0}}}};
  const bool clusters = options_.targets == "sm_90a";
  for (const char* name : {"paged flash 16x128, 1x8 warps, 3 stages, 1 splits",
                           clusters ? "paged flash 16x16, 1x1 warps, 3 stages, 4 splits"
                                    : "paged flash 16x32, 1x2 warps, 2 stages, 1 splits"}) {
    const auto force = Forcing(name);
    PagedTrial trial(subject, options_, force);
    EXPECT_EQ(LaunchesOf(name, trial.path()), 1) << name;
    EXPECT_EQ(trial.RunAll(), "") << name;
  }
}
TEST_F(GpuCandidates, OfAttention) { ExpectAllToMatch(Attention(32), Representatives); }
TEST_F(GpuCandidates, OfPersistentMatmul) {
  ExpectAllToMatch(TallLinear(), Containing("128x64, persistent"));
  ExpectAllToMatch(BroadLinear(), Containing("64x256, persistent"));
}
// The fake driver follows the variable. A real GPU has the count that it has.
TEST_F(GpuCandidates, ThatArePersistentSuitAnyNumberOfMultiprocessors) {
  const ScopedVariable few("HVM_FAKE_MULTIPROCESSORS", "5");
  Case wide = Linear();
  wide.operands = {{{3, 72}}, {{72, 2120}, Normal(0, 0.1), true}, {{2120}}};
  ExpectAllToMatch(wide, Containing("thin 4x16, 4 warps"));
  ExpectAllToMatch(BroadLinear(), Containing("64x256, persistent"));
}
TEST_F(GpuCandidates, OfWarpgroupAttention) {
  ExpectAllToMatch(Attention(128), Containing("128x64, 8x1 warps, wgmma"));
  ExpectAllToMatch(PaddedAttention(), Containing("64x128, 4x1 warps, wgmma"));
}
TEST_F(GpuCandidates, OfPipelinedAttention) {
  ExpectAllToMatch(Attention(80), Containing("pipelined 128x128"));
  ExpectAllToMatch(PaddedAttention(), Containing("pipelined 192x64"));
}
TEST_F(GpuCandidates, OfFiveWideMatmul) {
  Case linear = FindCase("linear_gelu");
  linear.operands = {{{130, 72}}, {{72, 160}, Normal(0, 0.1), true}, {{160}}};
  ExpectAllToMatch(linear, Containing("128x160, 8x1x1 warps, 2x1 stages, split 1, fed"));
}
TEST_F(GpuCandidates, OfDepthwise) {
  ExpectAllToMatch(Depthwise(), [](const Names&) {
    return Names{"depthwise x2, 4-pixel strips, 256 threads",
                 "depthwise x8, 7-pixel strips, 128 threads"};
  });
}
TEST_F(GpuCandidates, OfDirectConvolution) {
  ExpectAllToMatch(NarrowGroups(), [](Names names) {
    // Their stages depend on the GPU's shared memory.
    std::erase_if(names, [](const std::string& name) {
      return !name.starts_with("direct 16x8 pixels, 1x8 warps") &&
             !name.starts_with("direct 4x32 pixels, 2x2 warps");
    });
    EXPECT_EQ(names.size(), 2);
    return names;
  });
}
TEST_F(GpuCandidates, OfQuantizedMatmul) { ExpectAllToMatch(Quantized(), OneOfEachKind); }
TEST_F(GpuCandidates, OfQuantizedGemv) { ExpectAllToMatch(ThinQuantized(), ThinOnes); }

// Each test takes one part of a space, so that GoogleTest's shards can share out the minutes that
// these take. Ask for them with --gtest_also_run_disabled_tests.
constexpr int kParts = 16;

class GpuEveryCandidate : public GpuCandidates, public testing::WithParamInterface<int> {
 protected:
  void ExpectPartToMatch(const Case& subject, DType dtype = DType::kF16,
                         const std::string& part = "") {
    const auto select = [&](const Names& all) {
      const Names names = part.empty() ? all : Containing(part)(all);
      Names mine;
      for (size_t i = GetParam(); i < names.size(); i += kParts) mine.push_back(names[i]);
      return mine;
    };
    ExpectAllToMatch(subject, select, dtype);
  }
};

TEST_P(GpuEveryCandidate, OfHalfMatmul) { ExpectPartToMatch(Linear()); }
TEST_P(GpuEveryCandidate, OfSingleMatmul) { ExpectPartToMatch(Linear(), DType::kF32); }
TEST_P(GpuEveryCandidate, OfTf32Matmul) {
  options_.tf32 = true;
  ExpectPartToMatch(Linear(), DType::kF32);
}
TEST_P(GpuEveryCandidate, OfPersistentMatmul) {
  ExpectPartToMatch(TallLinear(), DType::kF16, "persistent");
  ExpectPartToMatch(BroadLinear(), DType::kF16, "persistent");
}
TEST_P(GpuEveryCandidate, OfQuantizedMatmul) { ExpectPartToMatch(Quantized()); }
TEST_P(GpuEveryCandidate, OfGemv) { ExpectPartToMatch(ThinLinear(), DType::kF16, "thin"); }
TEST_P(GpuEveryCandidate, OfNormedMatmul) {
  for (const int64_t tokens : {13, 27, 50}) {
    ExpectPartToMatch(Normed(tokens, 2440, 280), DType::kBF16, "normed");
  }
}
TEST_P(GpuEveryCandidate, OfDepthwise) { ExpectPartToMatch(Depthwise()); }
TEST_P(GpuEveryCandidate, OfDirectConvolution) { ExpectPartToMatch(NarrowGroups()); }
TEST_P(GpuEveryCandidate, OfAttention) {
  for (const int64_t size : {40, 64, 128, 160}) ExpectPartToMatch(Attention(size));
  ExpectPartToMatch(PaddedAttention());
  ExpectPartToMatch(Attention(32), DType::kF32);
  options_.tf32 = true;
  ExpectPartToMatch(Attention(64), DType::kF32);
}

INSTANTIATE_TEST_SUITE_P(DISABLED_Parts, GpuEveryCandidate, testing::Range(0, kParts));

}  // namespace
}  // namespace hvm::cases
