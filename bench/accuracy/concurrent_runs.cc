// Runs one model from eight threads at several shapes, with graphs on and off and with tensors in
// host and device memory. Every output must equal, bit for bit, that of a lone direct run.
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "bench/sample_run.h"

namespace hvm::bench {
namespace {

constexpr int kThreads = 8;
constexpr int kSeeds = 2;
// Enough for each shape to be run directly, captured, and replayed on both kinds of memory.
constexpr int kPasses = 2;

struct Case {
  std::string dims;
  Tensors on_host;
  Tensors on_device;
  std::string expected;
};

std::vector<Case> MakeCases(const Model& model, const std::vector<std::string>& shapes) {
  std::vector<Case> cases;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    for (const std::string& dims : shapes) {
      Case& next = cases.emplace_back(Case{dims, SampleInputs(model, dims, seed, HVM_HOST),
                                           SampleInputs(model, dims, seed, HVM_DEVICE)});
      const Tensors outputs = Executor(model, {.graphs = false}).Run(next.on_host.views());
      next.expected = Contents(model, outputs.views());
    }
  }
  return cases;
}

// Returns a line for each run that differs.
std::string RunCases(const Model& model, const std::vector<Case>& cases, int thread, bool graphs) {
  Executor executor(model, {.threads = 2, .graphs = graphs});
  std::string report;
  for (int pass = 0; pass < kPasses; ++pass) {
    const bool on_device = (thread + pass) % 2 == 0;
    for (size_t i = 0; i < cases.size(); ++i) {
      const Case& next = cases[(i + thread) % cases.size()];
      const Tensors outputs = on_device ? executor.Run(next.on_device.views(), HVM_DEVICE)
                                        : executor.Run(next.on_host.views(), HVM_HOST);
      if (Contents(model, outputs.views()) == next.expected) continue;
      report += "  thread " + std::to_string(thread) + ", pass " + std::to_string(pass) +
                ", differs at '" + next.dims + "' in " + (on_device ? "device" : "host") +
                " memory\n";
    }
  }
  return report;
}

bool AllAgree(const Model& model, const std::vector<std::string>& shapes) {
  const std::vector<Case> cases = MakeCases(model, shapes);
  bool agree = true;
  for (const bool graphs : {true, false}) {
    std::vector<std::future<std::string>> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.push_back(std::async(std::launch::async,
                                   [&, thread] { return RunCases(model, cases, thread, graphs); }));
    }
    std::string report;
    for (std::future<std::string>& thread : threads) report += thread.get();
    std::cout << model.device() << ", graphs " << (graphs ? "on" : "off") << ": "
              << kThreads * kPasses * cases.size() << " runs, "
              << (report.empty() ? "all equal\n" : "not all equal\n") << report;
    agree = agree && report.empty();
  }
  return agree;
}

}  // namespace
}  // namespace hvm::bench

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: concurrent_runs MODEL.hvm SHAPE..., each SHAPE as in batch=3,length=77\n";
    return 2;
  }
  try {
    return hvm::bench::AllAgree(hvm::Model(argv[1]), {argv + 2, argv + argc}) ? 0 : 1;
  } catch (const hvm::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
