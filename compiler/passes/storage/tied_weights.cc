#include "compiler/passes/storage/tied_weights.h"

#include <map>

#include "compiler/ir/traits.h"

namespace hvm::passes {
namespace {

constexpr const char* kTie = "tie";

bool IsMatmul(const ir::Node& node) { return TraitsOf(node).anchor == ir::Anchor::kMatmul; }
bool IsLookup(const ir::Node& node) { return RoleOf(node, 0).is_table; }

// The matrix whose transpose `node` multiplies by, or null.
const ir::Constant* TransposedFactor(const ir::Node& node) {
  if (!IsMatmul(node) || node.operands[1]->rank() != 2) return nullptr;
  const ir::ConstantPtr& weight = node.operands[1]->constant;
  if (!weight || !weight->permutation()) return nullptr;
  const auto& [axes, load] = weight->permutation()->compute;
  return load->position == ir::Position{axes[1], axes[0]} ? weight->permutation()->source.get()
                                                          : nullptr;
}

void ReadPacked(ir::Node& gather, const PackedWeight& packed) {
  ir::Value*& table = gather.operands[0];
  if (table->storage.dtype != packed.constant->type().dtype) return;
  table = table->graph->AddConstant(packed.constant, table->name);
  ir::Expr& body = gather.compute->body;
  body = ir::Substitute(body, {}, {}, [&](int operand, DType dtype, const ir::Position& at) {
    return ir::Load(operand, dtype, operand == 0 ? packed.locate(at[1], at[0]) : at);
  });
}

}  // namespace

void MarkTiedWeights(ir::Graph& graph) {
  std::map<const ir::Constant*, ir::Node*> matmuls;
  for (const auto& node : graph.nodes()) {
    if (const ir::Constant* table = TransposedFactor(*node)) matmuls.emplace(table, node.get());
  }
  int64_t ties = 0;
  for (const auto& node : graph.nodes()) {
    if (!IsLookup(*node)) continue;
    const auto tied = matmuls.find(node->operands[0]->constant.get());
    if (tied == matmuls.end()) continue;
    node->attributes[kTie] = tied->second->attributes.try_emplace(kTie, ties++).first->second;
  }
}

void GatherFromPackedWeights(ir::Graph& graph, const FindPacking& find) {
  for (const auto& matmul : graph.nodes()) {
    if (!IsMatmul(*matmul) || !matmul->attributes.contains(kTie)) continue;
    const std::optional<PackedWeight> packed = find(*matmul);
    for (const auto& node : graph.nodes()) {
      if (packed && IsLookup(*node) && node->attributes.contains(kTie) &&
          node->attributes.at(kTie) == matmul->attributes.at(kTie)) {
        ReadPacked(*node, *packed);
      }
    }
  }
}

}  // namespace hvm::passes
