#include "compiler/frontend/layers/linear.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"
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

Value* Project(const std::vector<Projection>& projections, Value* x, bool bias,
               Arrangement arrangement) {
  const Module& first = projections.front().module;
  Parameters& parameters = first.parameters();
  int64_t count = 0;
  for (const Projection& projection : projections) count += projection.outputs;
  const auto join = [&](const char* leaf, const ir::Shape& row) {
    std::vector<ir::ConstantPtr> parts;
    ir::Graph* folding = nullptr;
    for (const auto& [module, outputs] : projections) {
      ir::Shape shape = row;
      shape.insert(shape.begin(), outputs);
      Value* part = parameters.Load(module[leaf].name(), shape);
      parts.push_back(part->constant);
      folding = part->graph;
    }
    const ir::Shape shape = {count, ir::ElementCount(row)};
    return folding->AddConstant(weights::PickRows(parts, shape, arrangement(count)));
  };
  first.Enter(*x->graph);
  Value* y = ops::Matmul(x, parameters.Derive(*x->graph, first["weight'"].name(), [&] {
    return ops::Transpose(join("weight", {x->dim(-1)}), {1, 0});
  }));
  if (!bias) return y;
  return ops::Add(y, parameters.Derive(*x->graph, first["bias"].name(),
                                       [&] { return ops::Reshape(join("bias", {}), {count}); }));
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
  return Project(projections, x, bias, OneAfterAnother);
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
