#include "compiler/passes/storage/choose_formats.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "compiler/ir/traits.h"
#include "compiler/weights/quantize.h"
#include "compiler/weights/stack.h"

namespace hvm::passes {
namespace {

// Smaller matrices would grow, and are likelier to hold frequencies or coordinates than weights.
constexpr int64_t kFewestChannels = 16;

bool GainsBy(const ir::Value& weight, const weights::Format& format) {
  const ir::ConstantPtr matrix = weights::FirstPart(weight.constant);
  if (const auto own = weights::ChannelsOf(*matrix)) {
    if (own->format.code.bits <= format.code.bits) return false;
  }
  return matrix->type().shape.size() == 2 && ir::ComputeType(weight.dtype()) == DType::kF32 &&
         weight.dim(-2).offset() >= weights::kGroupSize &&
         weight.dim(-1).offset() >= kFewestChannels;
}

class FormatChooser {
 public:
  explicit FormatChooser(const std::optional<weights::Format>& wanted) : wanted_(wanted) {}

  bool found_any() const { return found_any_; }

  void Visit(ir::Graph& graph) {
    std::set<const ir::Value*> feeds_matmul;
    // A router is small, and an error in its logits would change the experts.
    std::set<const ir::Value*> routes;
    for (const auto& node : std::views::reverse(graph.nodes())) {
      for (const auto& region : node->regions) Visit(*region);
      const bool is_inner = std::ranges::any_of(
          node->results, [&](const ir::Value* result) { return feeds_matmul.contains(result); });
      const bool is_matmul = TraitsOf(*node).anchor == ir::Anchor::kMatmul;
      const bool is_router = !node->results.empty() && routes.contains(node->result());
      if (is_matmul && node->operands[1]->constant) Choose(*node, is_inner, is_router);
      if (TraitsOf(*node).anchor == ir::Anchor::kRoute || (is_router && !is_matmul)) {
        routes.insert(node->operands.begin(), node->operands.end());
      }
      if (is_matmul || is_inner) feeds_matmul.insert(node->operands.begin(), node->operands.end());
    }
  }

 private:
  void Choose(ir::Node& matmul, bool is_inner, bool is_router) {
    ir::Value*& weight = matmul.operands[1];
    if (wanted_ && !is_router) {
      const weights::Format format = is_inner ? *wanted_ : weights::kInt8;
      if (GainsBy(*weight, format)) weight = Quantized(*weight, format);
    }
    if (const auto channels = weights::ChannelsOf(*weights::FirstPart(weight->constant))) {
      matmul.attributes["format"] = Name(channels->format);
      found_any_ = true;
    }
  }

  // A new value, since the weight's other readers want it as it is.
  ir::Value* Quantized(const ir::Value& weight, const weights::Format& format) {
    ir::ConstantPtr& constant = quantized_[{weight.constant, Name(format)}];
    if (!constant) {
      constant = weights::EachPart(weight.constant, [format](const ir::ConstantPtr& matrix) {
        return weights::Quantize(matrix, format);
      });
    }
    ir::Value* value = weight.graph->AddConstant(constant, weight.name);
    value->storage = weight.storage;
    return value;
  }

  std::optional<weights::Format> wanted_;
  std::map<std::pair<ir::ConstantPtr, std::string>, ir::ConstantPtr> quantized_;
  bool found_any_ = false;
};

}  // namespace

bool ChooseFormats(ir::Module& module, const std::optional<weights::Format>& wanted) {
  FormatChooser chooser(wanted);
  for (const std::unique_ptr<ir::Graph>& function : module.functions) chooser.Visit(*function);
  return chooser.found_any();
}

}  // namespace hvm::passes
