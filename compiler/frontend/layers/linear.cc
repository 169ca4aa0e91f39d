#include "compiler/frontend/layers/linear.h"

#include <cstring>
#include <memory>

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

// Makes one tensor of the projections' weights, or of their biases. The first axis is the outputs.
using Join = Value* (*)(const std::vector<Value*>& parts);

Value* OneAfterAnother(const std::vector<Value*>& parts) { return ops::Concat(parts, 0); }

// A row of the first half and a row of the second in turn.
Value* HalvesInTurn(const std::vector<Value*>& parts) {
  std::vector<ir::ConstantPtr> constants;
  int64_t rows = 0;
  for (const Value* part : parts) {
    constants.push_back(part->constant);
    rows += part->dim(0).offset();
  }
  ir::TensorType type = parts.front()->type;
  const size_t row_bytes =
      constants.front()->count() / type.shape[0].offset() * ByteSize(type.dtype);
  type.shape[0] = rows;
  const auto produce = [=] {
    const auto joined = std::make_shared_for_overwrite<std::byte[]>(rows * row_bytes);
    int64_t row = 0;
    for (const ir::ConstantPtr& constant : constants) {
      const ir::Bytes bytes = constant->Read();
      for (size_t at = 0; at < bytes.span.size(); at += row_bytes, ++row) {
        const int64_t place = (row % (rows / 2) * 2) + (row / (rows / 2));
        std::memcpy(&joined[place * row_bytes], &bytes.span[at], row_bytes);
      }
    }
    return ir::Bytes{std::span(joined.get(), rows * row_bytes), joined};
  };
  return parts.front()->graph->AddConstant(std::make_shared<ir::Constant>(type, produce));
}

Value* Project(const std::vector<Projection>& projections, Value* x, bool bias, Join join) {
  const Module& first = projections.front().module;
  Parameters& parameters = first.parameters();
  const auto stack = [&](const char* leaf, const ir::Shape& row) {
    std::vector<Value*> parts;
    for (const auto& [module, outputs] : projections) {
      ir::Shape shape = row;
      shape.insert(shape.begin(), outputs);
      parts.push_back(parameters.Load(module[leaf].name(), shape));
    }
    return join(parts);
  };
  first.Enter(*x->graph);
  Value* y = ops::Matmul(x, parameters.Derive(*x->graph, first["weight'"].name(), [&] {
    return ops::Transpose(stack("weight", {x->dim(-1)}), {1, 0});
  }));
  if (!bias) return y;
  return ops::Add(
      y, parameters.Derive(*x->graph, first["bias"].name(), [&] { return stack("bias", {}); }));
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
