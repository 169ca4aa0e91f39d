// How long the host takes to enqueue a run at a known shape, on buffers in device memory. The wait
// for the device is not counted. On the CPU, enqueueing is the whole run.
#include <array>
#include <chrono>
#include <iostream>
#include <string>

#include "bench/sample_run.h"
#include "benchmark/benchmark.h"

namespace hvm::bench {
namespace {

// Fixed, because the device's time, which the library does not see, decides how long they take.
constexpr int kIterations = 200;
constexpr int kRepetitions = 9;
constexpr int kWarmUpRuns = 10;

struct Mode {
  const char* name;
  bool graphs;
  int buffer_sets;  // With two, every run patches the graph's arguments.
};

constexpr std::array<Mode, 3> kModes = {{
    {"graph_same_buffers", true, 1},
    {"graph_other_buffers", true, 2},
    {"no_graph", false, 1},
}};

void Enqueue(benchmark::State& state, const Model& model, const std::string& dims, Mode mode) {
  Executor executor(model, {.graphs = mode.graphs});
  std::vector<Tensors> inputs;
  std::vector<Tensors> outputs;
  for (int set = 0; set < mode.buffer_sets; ++set) {
    inputs.push_back(SampleInputs(model, dims, set, HVM_DEVICE));
    outputs.push_back(executor.Run(inputs.back().views(), HVM_DEVICE));
  }
  int set = 0;
  const auto timed_run = [&] {
    set = (set + 1) % mode.buffer_sets;
    const auto start = std::chrono::steady_clock::now();
    executor.EnqueueInto(inputs[set].views(), outputs[set].views());
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    executor.Wait();
    return taken.count();
  };
  for (int run = 0; run < kWarmUpRuns; ++run) timed_run();
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(timed_run());
}

void RunAll(const Model& model, const std::string& dims) {
  for (const Mode& mode : kModes) {
    benchmark::RegisterBenchmark(
        mode.name, [&](benchmark::State& state) { Enqueue(state, model, dims, mode); })
        ->UseManualTime()
        ->Iterations(kIterations)
        ->Repetitions(kRepetitions)
        ->DisplayAggregatesOnly()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace hvm::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: host_overhead MODEL.hvm [NAME=N,...] [--benchmark_...]\n";
    return 2;
  }
  try {
    hvm::bench::RunAll(hvm::Model(argv[1]), argc == 3 ? argv[2] : "");
  } catch (const hvm::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
