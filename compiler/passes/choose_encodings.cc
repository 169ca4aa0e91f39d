#include "compiler/passes/choose_encodings.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/ir/traits.h"
#include "compiler/weights/quantize.h"

namespace hvm::passes {
namespace {

// Smaller matrices would grow, and are likelier to hold frequencies or coordinates than weights.
constexpr int64_t kFewestChannels = 16;

bool HasLargeWeight(const ir::Node& matmul) {
  const ir::Value& weight = *matmul.operands[1];
  return weight.constant && weight.rank() == 2 && ir::ComputeType(weight.dtype()) == DType::kF32 &&
         weight.dim(0).offset() >= ir::kGroupSize && weight.dim(1).offset() >= kFewestChannels;
}

bool Encodes(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const auto& node) {
    return ir::EncodingOf(*node) ||
           std::ranges::any_of(node->regions, [](const auto& inner) { return Encodes(*inner); });
  });
}

}  // namespace

void ChooseEncodings(ir::Graph& graph, ir::Encoding encoding) {
  std::set<const ir::Value*> feeds_matmul;
  for (const auto& node : std::views::reverse(graph.nodes())) {
    const bool is_inner = std::ranges::any_of(
        node->results, [&](const ir::Value* result) { return feeds_matmul.contains(result); });
    const bool is_matmul = TraitsOf(*node).anchor == ir::Anchor::kMatmul;
    if (is_matmul && HasLargeWeight(*node)) {
      ir::SetEncoding(*node, is_inner ? encoding : ir::Encoding::kInt8);
    }
    if (is_matmul || is_inner) feeds_matmul.insert(node->operands.begin(), node->operands.end());
  }
}

bool HasEncodings(const ir::Module& module) {
  return std::ranges::any_of(module.functions, [](const auto& graph) { return Encodes(*graph); });
}

}  // namespace hvm::passes
