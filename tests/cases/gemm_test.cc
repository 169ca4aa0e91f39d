// Only tuning chooses cuBLASLt, so these tests force it, through records.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/optimize.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/toolchain/targets.h"
#include "compiler/tune/records.h"
#include "schema/container.h"
#include "tests/cases/trial.h"
#include "vm/device/cuda/cuda_device.h"
#include "vm/device/cuda/gemm_library.h"

namespace hvm::cases {
namespace {

using testing::ElementsAre;

// The first matmul reads the caller's input and the last writes the caller's output. The one
// between them has all its tensors in the arena, and an epilogue that the library can do.
Case ThreeLayers() {
  const ir::Dim b = ir::Dim::Symbol("b", {}, 2);
  const ir::Dim s = ir::Dim::Symbol("s", {}, 16);
  const Operand weight = {{72, 72}, Normal(0, 0.12), true};
  const Operand bias = {{72}, Normal(0, 1), true};
  return {
      "three_layers",
      {},
      {{{b, s, 72}}, weight, bias, weight, bias, weight},
      {{{"b", 2}, {"s", 16}}, {{"b", 3}, {"s", 13}}, {{"b", 1}, {"s", 1}}, {{"b", 0}, {"s", 4}}},
      [](const Values& x) {
        ir::Value* first = ops::Add(ops::Matmul(x[0], x[1]), x[2]);
        return ops::Matmul(ops::Add(ops::Add(ops::Matmul(first, x[3]), x[4]), first), x[5]);
      },
      [](const Arrays& x) {
        const oracle::Array first = Matmul(x[0], x[1]) + x[2];
        return Matmul(Matmul(first, x[3]) + x[4] + first, x[5]);
      }};
}

// (y * y') * y, where y is in the arena, and then the same of the caller's tensor.
Case ProductsOfActivations() {
  const ir::Dim b = ir::Dim::Symbol("b", {}, 2);
  const ir::Dim m = ir::Dim::Symbol("m", {.min = 1}, 8);
  return {"products_of_activations",
          {},
          {{{b, m, 21}, Normal(0, 0.5)}},
          {{{"b", 2}, {"m", 8}}, {{"b", 3}, {"m", 5}}, {{"b", 1}, {"m", 1}}},
          [](const Values& x) {
            ir::Value* y = ops::Softmax(x[0]);
            ir::Value* z = ops::Matmul(ops::Matmul(y, ops::SwapAxes(y, 1, 2)), y);
            return ops::Matmul(z, ops::SwapAxes(x[0], 1, 2));
          },
          [](const Arrays& x) {
            const oracle::Array y = Softmax(x[0]);
            const oracle::Array z = Matmul(Matmul(y, Transpose(y, {0, 2, 1})), y);
            return Matmul(z, Transpose(x[0], {0, 2, 1}));
          }};
}

class GpuGemm : public testing::Test {
 protected:
  void SetUp() override {
    auto library = vm::cuda::OpenGemmLibrary(vm::cuda::kDriverLibrary, 0);
    if (!library.ok()) GTEST_SKIP() << library.status();
    library_ = *std::move(library);
    options_.targets = GpuTarget();
    options_.tuning.records = folder_.path() + "/records.tsv";
    options_.cache_directory = folder_.path() + "/cache";
  }

  // Runs the case with every matmul given to the library, and gives the steps of a typical run.
  std::vector<std::string> ExpectToMatch(const Case& subject, DType dtype) {
    SCOPED_TRACE(subject.name + " in " + Name(dtype));
    std::filesystem::remove(options_.tuning.records);
    auto records = tune::Records::Open(options_.tuning.records, "any GPU").value();
    std::vector<std::string> steps;
    Trial trial(subject, dtype, options_, [&](const ir::Graph& graph) {
      Force(*passes::Optimize(graph, {.dtype = options_.dtype, .sm = 90}), records, steps);
    });
    const auto file = schema::Container::Open(trial.path()).value();
    const schema::Program& program = file.manifest().programs.at(0);
    EXPECT_THAT(program.features, ElementsAre(schema::kGemmFeature));
    for (const schema::Kernel& kernel : program.kernels) {
      EXPECT_FALSE(kernel.name.starts_with("matmul")) << kernel.name;
    }
    EXPECT_NO_THROW(EXPECT_EQ(trial.RunAll(), ""));
    return steps;
  }

  CompileOptions options_;
  size_t rank_ = 0;  // Which of the heuristic's algorithms to take, or else its last.
  size_t most_proposed_ = 1;

 private:
  void Force(const ir::Graph& graph, tune::Records& records, std::vector<std::string>& steps) {
    namespace cuda = schedule::cuda;
    schedule::Target target = toolchain::ParseTargets(options_.targets).value().front();
    target.tf32 = options_.tf32;
    for (const fusion::Group& group : fusion::Fuse(graph)) {
      const fusion::Fused fused(group);
      const std::optional<cuda::GemmRecipe> recipe = cuda::GemmRecipe::For(fused, target);
      if (!recipe) continue;
      const fusion::MatmulView& view = recipe->view();
      const auto algorithms = library_->Propose(
          recipe->gemm(),
          {Typical(view.batches), Typical(view.m), Typical(view.n), Typical(view.k)}, 8);
      ASSERT_FALSE(algorithms.value().empty());
      most_proposed_ = std::max(most_proposed_, algorithms->size());
      const std::string name =
          cuda::NameOf(algorithms->at(std::min(rank_, algorithms->size() - 1)));
      for (const cuda::Point& point : cuda::Points(cuda::SpaceOf(fused, target).value())) {
        ASSERT_TRUE(records.Add({cuda::Key(fused, target, point), "slow", 2, 1, "none"}).ok());
        ASSERT_TRUE(records.Add({recipe->KeyAt(point), name, 1, 1, "none"}).ok());
      }
      const std::string key = recipe->KeyAt({});
      steps.push_back(key.substr(key.find(" by ") + 4) +
                      (recipe->gemm().has_bias ? " + bias" : "") +
                      (recipe->gemm().has_addend ? " + addend" : ""));
    }
  }

  toolchain::TemporaryFolder folder_ = toolchain::TemporaryFolder::Create().value();
  std::unique_ptr<vm::cuda::GemmLibrary> library_;
};

TEST_F(GpuGemm, AddsABiasAndAResidualInPlace) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    EXPECT_THAT(
        ExpectToMatch(ThreeLayers(), dtype),
        ElementsAre("gather a, cuBLASLt + bias", "cuBLASLt + bias + addend", "cuBLASLt, finish"));
  }
}

TEST_F(GpuGemm, FollowsTheChosenPrecision) {
  options_.tf32 = true;
  ExpectToMatch(ThreeLayers(), DType::kF32);
  options_.tf32 = false;
  options_.dtype = DType::kF16;
  // Only our own kernels report an overflow.
  EXPECT_THAT(ExpectToMatch(ThreeLayers(), DType::kF32),
              testing::Each(testing::EndsWith("finish")));
}

TEST_F(GpuGemm, ReadsActivationsEitherWayRound) {
  EXPECT_THAT(ExpectToMatch(ProductsOfActivations(), DType::kF32),
              ElementsAre("cuBLASLt", "cuBLASLt", "gather b, cuBLASLt, finish"));
}

TEST_F(GpuGemm, IsRightWithAnyNeighbours) {
  ExpectToMatch(FindCase("odd_linear"), DType::kF16);
  ExpectToMatch(FindCase("normed_gate"), DType::kBF16);
  ExpectToMatch(FindCase("batched_weight"), DType::kF32);
  ExpectToMatch(FindCase("transposed_matmul"), DType::kF16);
  ExpectToMatch(FindCase("residual_convs"), DType::kF16);
}

// Each is chosen for the typical sizes, and then meets ragged ones.
TEST_F(GpuGemm, IsRightWithEachAlgorithmThatTuningTries) {
  for (rank_ = 0; rank_ < most_proposed_; ++rank_) {
    ExpectToMatch(ThreeLayers(), DType::kF16);
    ExpectToMatch(FindCase("deep_linear_residual"), DType::kBF16);
  }
}

}  // namespace
}  // namespace hvm::cases
