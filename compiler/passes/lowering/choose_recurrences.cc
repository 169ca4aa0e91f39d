#include "compiler/passes/lowering/choose_recurrences.h"

#include "compiler/ir/rewrite.h"

namespace hvm::passes {
namespace {

// The largest states for one block, and for one cluster. Beyond that, its few multiprocessors would
// fetch the weights from L2 more slowly than a matmul's many.
constexpr int64_t kMaxBlockState = 256;
constexpr int64_t kMaxClusterState = 512;
// The batch times the state's size squared. Each 16 rows read all the weights at every step, so
// beyond this a loop of matmuls is faster.
constexpr int64_t kMaxStepWork = int64_t{1} << 27;

bool SuitsTemplate(const ir::Value& states, const Options& options) {
  const int64_t size = states.dim(-1).offset();
  return options.sm >= 80 && IsHalf(options.dtype.value_or(states.dtype())) &&
         ir::ComputeType(states.dtype()) == DType::kF32 && size > 0 && size % 2 == 0 &&
         size <= (options.sm >= 90 ? kMaxClusterState : kMaxBlockState) &&
         Typical(states.dim(-2)) <= kMaxStepWork / size / size;
}

}  // namespace

std::unique_ptr<ir::Graph> ChooseRecurrences(const ir::Graph& graph, const Options& options) {
  return Rewrite(graph, [&](const ir::Node& node, ir::Rewriter& rewriter) -> ir::Value* {
    if (node.op != "prefer") return nullptr;
    return rewriter(node.operands[SuitsTemplate(*node.operands[0], options) ? 1 : 2]);
  });
}

}  // namespace hvm::passes
