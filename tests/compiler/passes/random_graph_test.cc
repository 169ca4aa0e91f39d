// Compiles random graphs, runs them at several sizes, and compares them with the reference.
//
//   random_graph_test [COUNT [FIRST_SEED [TARGET [f16]]]]
#include "tests/compiler/passes/random_graph.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>

#include "compiler/ir/printer.h"
#include "compiler/pipeline.h"
#include "hvm/hvm.hpp"
#include "tests/compiler/passes/reference.h"

namespace hvm::test {
namespace {

// Starting the host's compiler costs more than a graph's kernels do.
constexpr int kGraphsPerFile = 20;
constexpr std::array<std::array<int, 2>, 5> kSizes = {{{3, 5}, {1, 1}, {2, 0}, {0, 4}, {1, 17}}};

struct Parameters {
  int count = 200;
  int first_seed = 0;
  std::string target = "cpu";
  bool half = false;
};

Parameters ParseArguments() {
  const std::vector<std::string> args = ::testing::internal::GetArgvs();
  Parameters parameters;
  if (args.size() > 1) parameters.count = std::stoi(args[1]);
  if (args.size() > 2) parameters.first_seed = std::stoi(args[2]);
  if (args.size() > 3) parameters.target = args[3];
  parameters.half = args.size() > 4 && args[4] == "f16";
  return parameters;
}

Constants RunCompiled(Executor& executor, const ir::Graph& graph, const Constants& inputs) {
  std::vector<Tensor> views;
  for (const ir::ConstantPtr& input : inputs) {
    const auto& [dtype, shape] = input->type();
    views.push_back({graph.inputs()[views.size()]->name, static_cast<hvm_dtype>(dtype),
                     *StaticShape(shape), const_cast<std::byte*>(input->Read().span.data())});
  }
  Constants outputs;
  for (const Tensor& output : executor.Run(views)) {
    const ir::TensorType type = {static_cast<DType>(output.dtype),
                                 {output.shape.begin(), output.shape.end()}};
    const auto* data = static_cast<const std::byte*>(output.data);
    const int64_t size = ElementCount(type.shape).offset() * ByteSize(type.dtype);
    outputs.push_back(std::make_shared<ir::Constant>(type, ir::Bytes::Own({data, data + size})));
  }
  return outputs;
}

// What is wrong with the graphs of these seeds, compiled as one. Empty if nothing is.
std::string Check(const Parameters& parameters, int first_seed, int count) {
  const ir::Shape symbols = {ir::Dim::Symbol("b", {}, 3), ir::Dim::Symbol("s", {}, 5)};
  ir::Module module;
  ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  graph.AddInput("sizes", {DType::kF32, symbols});
  for (int i = 0; i < count; ++i) AddRandomGraph(graph, symbols, first_seed + i);
  graph.Prune();

  const std::string path = ::testing::TempDir() + "random-" + std::to_string(getpid()) + ".hvm";
  CompileOptions options = {.targets = parameters.target, .cache_directory = ""};
  if (parameters.half) options.dtype = DType::kF16;
  const auto report = [&](const std::string& problem) { return problem + "\n" + ToString(graph); };
  try {
    const absl::Status status = Compile(module, path, options);
    if (!status.ok()) return report(status.ToString());
    const Model model(path);
    std::filesystem::remove(path);
    Executor executor(model);
    for (const auto& [b, s] : kSizes) {
      const Sizes sizes = {{symbols[0], b}, {symbols[1], s}};
      const Constants inputs = RandomInputs(graph, sizes, first_seed);
      const std::string difference =
          FindDifference(RunCompiled(executor, graph, inputs), RunReference(graph, sizes, inputs),
                         parameters.half ? 1e-2 : 1e-4);
      if (difference.empty()) continue;
      return report("at " + ToString(ir::Shape{b, s}) + ", " + difference);
    }
  } catch (const std::exception& error) {
    return report(error.what());
  }
  return "";
}

// Halves a file that fails, so as to report the fewest graphs that do.
bool Passes(const Parameters& parameters, int first_seed, int count) {
  const std::string problem = Check(parameters, first_seed, count);
  if (problem.empty()) return true;
  const int half = count / 2;
  if (count == 1 || (Passes(parameters, first_seed, half) &&
                     Passes(parameters, first_seed + half, count - half))) {
    ADD_FAILURE() << count << " from seed " << first_seed << ": " << problem;
  }
  return false;
}

TEST(RandomGraphTest, CompiledCodeMatchesTheReference) {
  const Parameters parameters = ParseArguments();
  for (int done = 0; done < parameters.count; done += kGraphsPerFile) {
    EXPECT_TRUE(Passes(parameters, parameters.first_seed + done,
                       std::min(kGraphsPerFile, parameters.count - done)));
  }
}

}  // namespace
}  // namespace hvm::test
