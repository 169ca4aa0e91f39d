// The memory-bound kernels on large tensors, in bytes read and written a second. bandwidth.py sets
// them beside PyTorch's and beside a plain copy.
#include <array>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "bench/sample_run.h"
#include "benchmark/benchmark.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"

namespace hvm::bench {
namespace {

constexpr int64_t kElements = int64_t{1} << 26;
constexpr int kQueue = 20;

ir::Value* Another(const ir::Value* like, const std::string& name, const ir::Shape& shape) {
  return like->graph->AddInput(name, {like->dtype(), shape});
}

struct Workload {
  const char* name;
  int passes;  // Over memory of the tensor's size.
  bool by_rows;
  ir::Value* (*build)(ir::Value* x);
};

constexpr auto kWorkloads = std::to_array<Workload>({
    {"add", 3, false, [](ir::Value* x) { return ops::Add(x, Another(x, "z", x->shape())); }},
    {"gelu", 2, false, ops::Gelu},
    {"softmax", 2, true, ops::Softmax},
    {"layer_norm", 2, true,
     [](ir::Value* x) {
       ir::Value* scaled = ops::Mul(ops::Normalize(x, 1e-5, true), Another(x, "g", {x->dim(1)}));
       return ops::Add(scaled, Another(x, "b", {x->dim(1)}));
     }},
});

void Measure(benchmark::State& state, const Workload& workload, DType dtype, int64_t columns) {
  ir::Module module;
  ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  graph.AddOutput("y",
                  workload.build(graph.AddInput("x", {dtype, {kElements / columns, columns}})));
  const auto folder = toolchain::TemporaryFolder::Create().value();
  const std::string path = folder.path() + "/model.hvm";
  if (const absl::Status status = Compile(module, path, {.targets = GpuTarget()}); !status.ok()) {
    state.SkipWithError(status.ToString().c_str());
    return;
  }
  const Model model(path);
  Executor executor(model);
  const Tensors inputs = SampleInputs(model, "", 0, HVM_DEVICE);
  const Tensors outputs = executor.Run(inputs.views(), HVM_DEVICE);
  const auto run = [&] {
    for (int i = 0; i < kQueue; ++i) executor.EnqueueInto(inputs.views(), outputs.views());
    executor.Wait();
  };
  run();
  while (state.KeepRunningBatch(kQueue)) run();
  state.SetBytesProcessed(state.iterations() * workload.passes * kElements * ByteSize(dtype));
}

void Register(const Workload& workload, DType dtype, int64_t columns) {
  const std::string name = absl::StrCat(workload.name, "/", Name(dtype), "/", columns);
  benchmark::RegisterBenchmark(name.c_str(), Measure, workload, dtype, columns)
      ->UseRealTime()
      ->Iterations(int64_t{10} * kQueue)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace
}  // namespace hvm::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  for (const auto& workload : hvm::bench::kWorkloads) {
    for (const hvm::DType dtype : {hvm::DType::kF16, hvm::DType::kF32}) {
      for (const int64_t columns : {128, 1024, 8192}) {
        if (workload.by_rows || columns == 1024) hvm::bench::Register(workload, dtype, columns);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
