#include <memory>

#include "compiler/codegen/custom_problem.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

// With this many elements, any sensible tile fills the GPU several times.
constexpr int64_t kAmpleCustomElements = int64_t{1} << 23;

// Beside this the differences are small, so that times soon outweigh them in a search.
constexpr double kNominalCycles = 1000;

// That of the largest tensor whose size varies.
ir::Dim VaryingSize(const ir::Node& node) {
  ir::Dim largest = 0;
  for (const auto& tensors : {node.operands, node.results}) {
    for (const ir::Value* tensor : tensors) {
      const ir::Dim size = ir::ElementCount(tensor->shape());
      if (!size.constant() && ir::Typical(size) >= ir::Typical(largest)) largest = size;
    }
  }
  return largest;
}

}  // namespace

// There is no model of a user's kernel, so the order of its values stands in for an estimate.
Space CustomSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const auto problem = std::make_shared<const codegen::CustomProblem>(fused);
  const auto candidates = [problem, gpu](const Point& point) {
    const bool can_time = problem->Accepts([&](const ir::Dim& size) { return At(size, point); });
    std::vector<Candidate> list;
    for (const codegen::CustomProblem::Choice& choice : problem->choices()) {
      const auto build = [problem, gpu, &choice](Schedule& schedule) {
        Launch launch = problem->Build(choice, /*gpu=*/true, schedule);
        launch.kernel.dependent_launch = gpu.dependent_launch;
        return launch;
      };
      list.push_back({choice.name, gpu.Microseconds(kNominalCycles + choice.distance), build});
      if (!can_time) break;
    }
    return list;
  };
  return {VaryingSize(fused.root()), kAmpleCustomElements, candidates};
}

}  // namespace hvm::schedule::cuda
