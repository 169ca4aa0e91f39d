#include "compiler/frontend/layers/linear.h"

#include <algorithm>
#include <memory>
#include <span>

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"
#include "compiler/weights/channels.h"
#include "compiler/weights/rows.h"

namespace hvm::hf {
namespace {

using ir::Value;

// Where a merged layer takes each of its `count` outputs from.
using Arrangement = weights::RowOrder (*)(int64_t count);

weights::RowOrder OneAfterAnother(int64_t /*count*/) { return nullptr; }

weights::RowOrder HalvesInTurn(int64_t count) {
  return [=](int64_t row) { return (row % 2 * (count / 2)) + (row / 2); };
}

// Weights that one matmul multiplies by, and the order in which it takes its inputs, if it has one.
struct StoredRows {
  std::vector<ir::ConstantPtr> rows;
  std::vector<int32_t> order;
};

StoredRows StoredRowsOf(std::span<const Projection> projections, const ir::Dim& inputs) {
  StoredRows plain;
  StoredRows sorted;
  for (const auto& [module, outputs] : projections) {
    plain.rows.push_back(
        module.parameters().Load(module["weight"].name(), {outputs, inputs})->constant);
    const auto* shuffled = dynamic_cast<const weights::Shuffled*>(plain.rows.back().get());
    if (shuffled == nullptr || (!sorted.rows.empty() && shuffled->order != sorted.order)) continue;
    sorted.rows.push_back(shuffled->sorted);
    sorted.order = shuffled->order;
  }
  return sorted.rows.size() == plain.rows.size() ? sorted : plain;
}

// Whether one matmul takes both as they are stored.
bool AreAlike(const StoredRows& a, const StoredRows& b) {
  const auto format = [](const StoredRows& stored) {
    const std::optional<weights::Channels> rows = weights::RowsOf(*stored.rows.front());
    return rows ? std::optional(rows->format) : std::nullopt;
  };
  return format(a) == format(b) && a.order == b.order;
}

Value* Project(std::span<const Projection> projections, Value* x, bool bias,
               Arrangement arrangement) {
  const Module& first = projections.front().module;
  int64_t count = 0;
  for (const Projection& projection : projections) count += projection.outputs;
  ir::Graph folding("projection");
  const auto join = [&](const std::vector<ir::ConstantPtr>& parts, const ir::Dim& row) {
    return folding.AddConstant(weights::PickRows(parts, {count, row}, arrangement(count)));
  };
  const auto derive = [&](const char* leaf, const std::function<Value*()>& make) {
    return first.parameters().Derive(*x->graph, first[leaf].name(), make);
  };

  first.Enter(*x->graph);
  const StoredRows stored = StoredRowsOf(projections, x->dim(-1));
  if (!stored.order.empty()) {
    const auto bytes = std::as_bytes(std::span(stored.order));
    const auto order = [&] {
      return folding.AddConstant(std::make_shared<const ir::Constant>(
          ir::TensorType{DType::kI32, {x->dim(-1)}}, ir::Bytes::Own({bytes.begin(), bytes.end()})));
    };
    x = ops::Gather(x, derive("order", order), x->rank() - 1);
  }
  Value* y = ops::Matmul(
      x, derive("weight'", [&] { return ops::Transpose(join(stored.rows, x->dim(-1)), {1, 0}); }));
  if (!bias) return y;
  return ops::Add(
      y, derive("bias", [&] {
        std::vector<ir::ConstantPtr> parts;
        for (const auto& [module, outputs] : projections) {
          parts.push_back(module.parameters().Load(module["bias"].name(), {outputs})->constant);
        }
        return ops::Reshape(join(parts, 1), {count});
      }));
}

}  // namespace

Value* Linear(const Module& self, Value* x, int64_t outputs, bool bias) {
  return MergedLinear({{self, outputs}}, x, bias);
}

Value* TransposedLinear(const Module& self, Value* x, int64_t outputs) {
  self.Enter(*x->graph);
  Value* y = ops::Matmul(x, self.Parameter(*x->graph, "weight", {x->dim(-1), outputs}));
  return ops::Add(y, self.Parameter(*x->graph, "bias", {outputs}));
}

Value* MergedLinear(const std::vector<Projection>& projections, Value* x, bool bias) {
  const auto stored = [&](const Projection& one) { return StoredRowsOf({&one, 1}, x->dim(-1)); };
  std::vector<Value*> results;
  for (auto start = projections.begin(); start != projections.end();) {
    const auto end = std::find_if(start + 1, projections.end(), [&](const Projection& next) {
      return !AreAlike(stored(*start), stored(next));
    });
    results.push_back(Project({start, end}, x, bias, OneAfterAnother));
    start = end;
  }
  return results.size() == 1 ? results.front() : ops::Concat(results, x->rank() - 1);
}

Value* InterleavedLinear(const std::vector<Projection>& projections, Value* x, bool bias) {
  return Project(projections, x, bias, HalvesInTurn);
}

Value* Embed(const Module& self, Value* ids, int64_t rows) {
  self.Enter(*ids->graph);
  const int64_t width = self.config()["hidden_size"].Size();
  return ops::Gather(self.Parameter(*ids->graph, "weight", {rows, width}), ids, 0);
}

Value* EmbedTokens(const Module& self, Value* ids) {
  return Embed(self, ids, self.config()["vocab_size"].Size());
}

Value* LmHead(const Module& model, Value* x) {
  x = Linear(model["lm_head"], x, model.config()["vocab_size"].Size(), false);
  return ops::Cast(x, DType::kF32);
}

}  // namespace hvm::hf
