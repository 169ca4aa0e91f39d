// Every CUDA template compiles for every supported GPU. This needs NVRTC and no driver.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "compiler/ops/custom.h"
#include "compiler/ops/experts.h"
#include "compiler/ops/recurrence.h"
#include "compiler/passes/optimize.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/space.h"
#include "compiler/toolchain/headers.h"
#include "compiler/toolchain/targets.h"
#include "compiler/tune/records.h"
#include "schema/container.h"
#include "tests/cases/paged_trial.h"
#include "tests/cases/quantized_cases.h"
#include "tests/cases/sample_trial.h"
#include "tests/cases/scan_trial.h"
#include "tests/cases/trial.h"

namespace hvm::cases {
namespace {

// It is only compiled here. The command line's tests run users' kernels.
// Large enough for a cluster, where there are clusters.
Case LstmCase() {
  const auto build = [](const Values& x) {
    return ops::Recurrence({ops::Cell::kLstm, x[0], x[1], x[2], x[3], x[4], false}, 1);
  };
  return {.name = "lstm",
          .operands = {{{1, 5, 3, 640}},
                       {{1, 160, 640}, Normal(0, 1), true},
                       {{1, 640}},
                       {{2, 1, 3, 160}},
                       {.shape = {5, 3}, .dtype = DType::kBool}},
          .build = build};
}

Case RouteCase() {
  const auto build = [](const Values& x) {
    return ops::Route(x[0], nullptr, {.chosen = 2}).weights;
  };
  return {.name = "route", .operands = {{{3, 40}}}, .build = build};
}

Case CustomCase() {
  const auto build = [](const Values& in) {
    const std::string source = R"(
#pragma hvm operator test.Twice
#pragma hvm input x: float[n]
#pragma hvm output y: float[n]
#pragma hvm threads 32
#pragma hvm blocks 1
void Kernel(const Problem& p) { p.y(threadIdx.x) = 2 * p.x(threadIdx.x); })";
    return ops::Custom(ops::ParseCustomOperator("twice.cu", source), in, {}).front();
  };
  return {.name = "custom", .operands = {{{32}}}, .build = build};
}

// Compiles `subject` by the records that `write` adds for its last group.
Trial Forced(const Case& subject, DType dtype, CompileOptions options,
             const std::function<void(const fusion::Fused&, const schedule::Target&,
                                      tune::Records&)>& write) {
  const auto folder = toolchain::TemporaryFolder::Create().value();
  options.tuning.records = folder.path() + "/records.tsv";
  auto records = tune::Records::Open(options.tuning.records, "any GPU").value();
  const auto force = [&](const ir::Graph& graph) {
    const auto optimized = passes::Optimize(graph, {.sm = 90});
    const std::vector<fusion::Group> groups = fusion::Fuse(*optimized);
    write(fusion::Fused(groups.back()), toolchain::ParseTargets(options.targets).value().front(),
          records);
  };
  return {subject, dtype, options, force};
}

// Only tuning records give a matmul to the library, between kernels of ours.
Trial WithCublasLt(const CompileOptions& options) {
  namespace cuda = schedule::cuda;
  Case linear = FindCase("linear_gelu");
  linear.operands = {{{32, 64}}, {{64, 64}, Normal(0, 1), true}, {{64}}};
  return Forced(linear, DType::kF32, options, [](auto& fused, auto& target, auto& records) {
    const std::string key = cuda::GemmRecipe::For(fused, target).value().KeyAt({});
    EXPECT_TRUE(records.Add({cuda::Key(fused, target, {}), "slow", 2, 1, "none"}).ok());
    EXPECT_TRUE(records.Add({key, cuda::NameOf({.library_version = 130100}), 1, 1, "none"}).ok());
  });
}

Trial WithNormedMatmul(const CompileOptions& options) {
  Case normed = FindCase("normed_gate");
  normed.operands[0].shape[0] = 16;
  return Forced(normed, DType::kBF16, options, [](auto& fused, auto& target, auto& records) {
    const std::string name = "normed 16x48, 1x1x4 warps, 3 stages, norm";
    EXPECT_TRUE(records.Add({schedule::cuda::Key(fused, target, {}), name, 1, 1, "none"}).ok());
  });
}

class Cubins : public testing::TestWithParam<const char*> {};

TEST_P(Cubins, CoverEveryTemplate) {
  std::set<std::string> unused;
  for (const toolchain::Header& header : toolchain::KernelHeaders()) {
    if (std::string(header.path).ends_with(".cuh")) unused.insert(header.path);
  }
  ASSERT_FALSE(unused.empty());

  const std::vector<std::pair<const char*, DType>> subjects = {
      {"broadcast_gelu", DType::kF16},
      {"layer_norm_far_mean", DType::kF32},
      {"log_softmax", DType::kBF16},
      {"odd_linear", DType::kF32},
      {"deep_linear_residual", DType::kBF16},
      {"residual_convs", DType::kF16},
      {"padded_attention", DType::kF16},
      {"int4_linear", DType::kBF16},
      {"tall_int4_linear", DType::kF16},
      {"inverted_bottleneck", DType::kF16},
      {"narrow_groups", DType::kF16},
      {"column_sum", DType::kF32},
      {"sort", DType::kF32},
      {"scatter_add", DType::kF32}};
  const auto inspect = [&](const std::string& path) {
    const auto file = schema::Container::Open(path).value();
    for (const schema::Kernel& kernel : file.manifest().programs.at(0).kernels) {
      if (kernel.gemm) continue;
      EXPECT_TRUE(file.Read(kernel.binary).value().starts_with("\177ELF")) << kernel.name;
      if (std::string(GetParam()) != "sm_90a") {
        EXPECT_NE(file.Read(kernel.ptx).value().find(".entry " + kernel.name), std::string::npos);
      }
      for (const auto& header : toolchain::IncludedBy(file.Read(kernel.source).value())) {
        unused.erase(header.path);
      }
    }
  };
  const CompileOptions options = {.targets = GetParam()};
  for (const auto& [name, dtype] : subjects) inspect(Trial(FindCase(name), dtype, options).path());
  const std::vector<PagedCase> paged = PagedCases();
  for (const PagedCase& subject : paged | std::views::take(2)) {
    inspect(PagedTrial(subject, options).path());
  }
  for (const int i : {0, 1}) inspect(ScanTrial(ScanCases().at(i), options).path());
  inspect(Trial(RouteCase(), DType::kF32, options).path());
  inspect(SampleTrial(17'001, options).path());
  inspect(Trial(CustomCase(), DType::kBF16, options).path());
  inspect(WithCublasLt(options).path());
  const bool tensor_cores = options.targets != "sm_75";
  if (tensor_cores) inspect(Trial(LstmCase(), DType::kF16, options).path());
  if (!tensor_cores) {
    unused.erase("compiler/kernels/cuda/convolution/direct.cuh");
    unused.erase("compiler/kernels/cuda/recurrence.cuh");
    unused.erase("compiler/kernels/cuda/scan/chunked_scan.cuh");
  }
  if (options.targets == "sm_90a") {
    Case long_attention = FindCase("causal_attention");
    long_attention.operands.assign(3, {{2, 8, 4096, 40}});
    inspect(Trial(long_attention, DType::kF16, options).path());
    Case large = FindCase("linear_gelu");
    large.operands = {{{16384, 512}}, {{512, 512}, Normal(0, 1), true}, {{512}}};
    inspect(Trial(large, DType::kF16, options).path());
    const Case thin = QuantizedLinear("thin", weights::kInt8, {}, 1, 2048, 3200, {});
    inspect(Trial(thin, DType::kBF16, options).path());
    inspect(Trial(FindCase("grouped_int8_experts"), DType::kBF16, options).path());
    inspect(Trial(FindCase("expert_layer"), DType::kBF16, options).path());
    inspect(WithNormedMatmul(options).path());
  } else {
    std::erase_if(unused, [](const std::string& path) {
      return std::ranges::any_of(
          std::array{"/persistent_", "/gemv", "/normed_", "/pipelined_", "/online_softmax"},
          [&](const char* part) { return path.find(part) != path.npos; });
    });
  }
  EXPECT_EQ(unused, std::set<std::string>());
}

INSTANTIATE_TEST_SUITE_P(, Cubins,
                         testing::Values("sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_120"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hvm::cases
