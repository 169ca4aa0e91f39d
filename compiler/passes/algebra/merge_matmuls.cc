#include "compiler/passes/algebra/merge_matmuls.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"
#include "compiler/weights/channels.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;

// Slices that start at a multiple of this many columns can be read as vectors.
constexpr int64_t kAlignment = 8;

struct Projection {
  const Node* matmul;
  const Value* bias;    // May be null.
  const Value* result;  // After the bias.

  const Value* weight() const { return matmul->operands[1]; }
};

std::optional<Projection> MatchProjection(const Node& node, const ir::Users& users) {
  if (node.op != "matmul") return std::nullopt;
  Projection projection{&node, nullptr, node.result()};
  const Value* weight = projection.weight();
  const auto is_matmul = [](const Node* user) { return user->op == "matmul"; };
  if (!weight->constant || weight->rank() != 2 || !ProveMultiple(weight->dim(1), kAlignment) ||
      !std::ranges::all_of(users.at(weight), is_matmul)) {
    return std::nullopt;
  }
  if (const Node* add = SoleUser(users, node.result()); add != nullptr && add->op == "add") {
    const Value* bias = add->operands[add->operands[0] == node.result() ? 1 : 0];
    if (bias->constant && bias->rank() > 0 && bias->dim(-1) == weight->dim(1) &&
        ElementCount(bias->shape()) == weight->dim(1) && bias->rank() <= node.result()->rank()) {
      projection = {&node, bias, add->result()};
    }
  }
  const auto is_view = [](const Node* user) { return !IsControl(*user) && IsView(user->result()); };
  if (IsOutput(*projection.result) || !users.contains(projection.result) ||
      !std::ranges::all_of(users.at(projection.result), is_view)) {
    return std::nullopt;
  }
  return projection;
}

// Siblings have the same input, and weights of the same format, which floats leave unnamed.
using Family = std::pair<const Value*, std::string>;

Family FamilyOf(const Node& matmul) {
  const auto channels = weights::ChannelsOf(*matmul.operands[1]->constant);
  return {matmul.operands[0], channels ? Name(channels->format) : ""};
}

Value* SideBySide(const std::vector<Value*>& matrices) {
  std::vector<weights::Channels> parts;
  for (const Value* matrix : matrices) {
    if (auto channels = weights::ChannelsOf(*matrix->constant))
      parts.push_back(*std::move(channels));
  }
  if (parts.empty()) return ops::Concat(matrices, 1);
  const Value& first = *matrices.front();
  return first.graph->AddConstant(Dequantized(first.dtype(), Concat(parts)));
}

class Merger {
 public:
  explicit Merger(const ir::Graph& graph) {
    const ir::Users users = FindUsers(graph);
    for (const auto& node : graph.nodes()) {
      if (const auto projection = MatchProjection(*node, users)) {
        const Family& family = families_[projection->result] = FamilyOf(*node);
        siblings_[family].projections.push_back(*projection);
      }
    }
  }

  Value* operator()(const Node& node, ir::Rewriter& rewriter) {
    if (node.results.empty() || !families_.contains(node.result())) return nullptr;
    const Family& family = families_.at(node.result());
    auto& [projections, merged] = siblings_.at(family);
    if (projections.size() < 2) return nullptr;
    if (merged == nullptr) merged = Merge(rewriter(family.first), projections, rewriter);
    rewriter.graph().SetSources(node.sources);
    ir::Dim start = 0;
    for (const Projection& projection : projections) {
      if (projection.result == node.result()) break;
      start = start + projection.result->dim(-1);
    }
    return ops::Slice(merged, -1, start, node.result()->dim(-1));
  }

 private:
  struct Siblings {
    std::vector<Projection> projections;
    Value* merged = nullptr;
  };

  Value* Merge(Value* input, const std::vector<Projection>& projections, ir::Rewriter& rewriter) {
    std::vector<Value*> weights;
    std::vector<Value*> biases;
    std::vector<std::string> sources;
    for (const Projection& projection : projections) {
      const ir::Shape columns = {projection.weight()->dim(1)};
      weights.push_back(rewriter(projection.weight()));
      biases.push_back(projection.bias != nullptr
                           ? ops::Reshape(rewriter(projection.bias), columns)
                           : ForceFold(ops::Expand(ops::ScalarLike(input, 0), columns)));
      const std::vector<std::string>& own = projection.matmul->sources;
      sources.insert(sources.end(), own.begin(), own.end());
    }
    rewriter.graph().SetSources(std::move(sources));
    Value*& weight = weights_[weights];
    if (weight == nullptr) {
      weight = SideBySide(weights);
      weight->name = weights.front()->name;
    }
    Value* product = ops::Matmul(input, weight);
    const auto has_bias = [](const Projection& projection) { return projection.bias != nullptr; };
    return std::ranges::any_of(projections, has_bias) ? ops::Add(product, ops::Concat(biases, 0))
                                                      : product;
  }

  std::map<Family, Siblings> siblings_;
  std::map<const Value*, Family> families_;        // Of each projection's result.
  std::map<std::vector<Value*>, Value*> weights_;  // Layers that share weights share these too.
};

}  // namespace

std::unique_ptr<ir::Graph> MergeMatmuls(const ir::Graph& graph) {
  return Rewrite(graph, Merger(graph));
}

}  // namespace hvm::passes
