#include "compiler/passes/lowering/normalize_channels_last.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"
#include "compiler/passes/recognition/formulas.h"
#include "compiler/passes/storage/choose_layouts.h"

namespace hvm::passes {
namespace {

using ir::Dim;
using ir::Value;

class GroupNorms {
 public:
  Value* operator()(Value* value) {
    if (const ir::Node* norm = ProducedBy(value, "normalize")) return ChannelsLast(*norm);
    const ir::Node* add = ProducedBy(value, "add");
    return add != nullptr && AddsZerosToNorm(*add) ? add->operands[0] : nullptr;
  }

 private:
  Value* ChannelsLast(const ir::Node& norm) {
    const Value* rows = norm.operands[0];
    if (norm.attribute<int64_t>("center") == 0) return nullptr;
    Value* x = norm.operands[0];
    if (const ir::Node* reshape = ProducedBy(x, "reshape")) x = reshape->operands[0];
    const auto inward = std::views::reverse(layouts_.Of(x));
    const auto axis = std::ranges::find_if(inward, [&](int one) { return x->dim(one) != 1; });
    if (axis == inward.end()) return nullptr;

    const Dim channels = x->dim(*axis);
    const Dim positions = ElementCount(ops::Part(x->shape(), *axis + 1));
    const std::optional<int64_t> width = WidthOf(rows->dim(-1), channels, positions);
    if (positions == 1 || !width) return nullptr;
    const Dim images = ElementCount(ops::Part(x->shape(), 0, *axis));
    Value* last = ops::SwapAxes(ops::Reshape(x, {images, channels, positions}), 1, 2);
    Value* y = ops::GroupNormalize(last, *width, norm.attribute<double>("epsilon"));
    return ops::Reshape(ops::SwapAxes(y, 1, 2), rows->shape());
  }

  // How many channels a row of this length holds, if it holds whole ones.
  static std::optional<int64_t> WidthOf(const Dim& length, const Dim& channels,
                                        const Dim& positions) {
    const int64_t width = Typical(length) / std::max<int64_t>(Typical(positions), 1);
    const bool whole = width > 0 && length == width * positions && ProveMultiple(channels, width);
    return whole && ops::IsGroupWidth(width) ? std::optional(width) : std::nullopt;
  }

  // PyTorch exports a group norm as an instance norm of the groups, with a bias of zeros. Without
  // it, the reshapes on either side cancel. Only the sign of a zero changes.
  bool AddsZerosToNorm(const ir::Node& add) {
    const Value* x = add.operands[0];
    while (IsView(x)) x = x->producer->operands[0];
    if (!ProducedBy(x, "group_normalize") || add.operands[0]->type != add.result()->type) {
      return false;
    }
    const Value* bias = add.operands[1];
    const std::optional<ir::Expr> element = formulas_.At(bias, ir::NewPosition(bias->shape()));
    return element && AsNumber(*element) == 0.0;
  }

  ProducedLayouts layouts_;
  Formulas formulas_;
};

}  // namespace

std::unique_ptr<ir::Graph> NormalizeChannelsLast(const ir::Graph& graph) {
  GroupNorms norms;
  return RewriteValues(graph, std::ref(norms));
}

}  // namespace hvm::passes
