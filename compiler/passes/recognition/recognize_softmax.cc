#include "compiler/passes/recognition/recognize_softmax.h"

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/normalization.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;

// The one axis along which `value` combines `x`, if it does, and keeps that axis.
std::optional<int> CombinedAxis(const Value* value, const char* combine, const Value* x) {
  const Node* reduce = ProducedBy(value, "reduce");
  if (reduce == nullptr || reduce->operands[0] != x || value->rank() != x->rank() ||
      reduce->attribute<std::string>("combine") != combine) {
    return std::nullopt;
  }
  const auto& axes = reduce->attribute<std::vector<int64_t>>("axes");
  return axes.size() == 1 ? std::optional<int>(axes.front()) : std::nullopt;
}

struct Normalizer {
  Value* x;
  int axis;
  const Value* shifted;
  const Value* exponentials;
};

// Matches sum(exp(x - max(x))).
std::optional<Normalizer> MatchNormalizer(const Value* sum) {
  if (ProducedBy(sum, "reduce") == nullptr) return std::nullopt;
  const Value* exponentials = sum->producer->operands[0];
  const Node* exp = ProducedBy(exponentials, "exp");
  const Node* sub = exp != nullptr ? ProducedBy(exp->operands[0], "sub") : nullptr;
  if (sub == nullptr) return std::nullopt;
  const std::optional<int> axis = CombinedAxis(sum, "Add", exponentials);
  if (!axis || CombinedAxis(sub->operands[1], "Max", sub->operands[0]) != axis) return std::nullopt;
  return Normalizer{sub->operands[0], *axis, sub->result(), exponentials};
}

Value* MatchSpelledSoftmax(Value* value) {
  if (const Node* div = ProducedBy(value, "div")) {
    const std::optional<Normalizer> found = MatchNormalizer(div->operands[1]);
    if (!found || found->exponentials != div->operands[0]) return nullptr;
    return ops::SoftmaxAlong(found->x, found->axis);
  }
  const Node* sub = ProducedBy(value, "sub");
  const Node* log = sub != nullptr ? ProducedBy(sub->operands[1], "log") : nullptr;
  if (log == nullptr) return nullptr;
  const std::optional<Normalizer> found = MatchNormalizer(log->operands[0]);
  if (!found || found->shifted != sub->operands[0]) return nullptr;
  return ops::LogSoftmaxAlong(found->x, found->axis);
}

}  // namespace

std::unique_ptr<ir::Graph> RecognizeSoftmax(const ir::Graph& graph) {
  return RewriteValues(graph, MatchSpelledSoftmax);
}

}  // namespace hvm::passes
