#include "compiler/frontend/encoder/pooling.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

Value* OverTokens(ir::Fn combine, Value* x, Value* mask, double masked) {
  return ops::Reduce(combine, ops::Where(ops::Unsqueeze(mask, {2}), x, ops::ScalarLike(x, masked)),
                     {1}, false);
}

// f32[batch, 1]
Value* Total(Value* weights) {
  Value* total = ops::Reduce(ir::Fn::kAdd, ops::Cast(weights, DType::kF32), {1}, true);
  return ops::Max(total, ops::ScalarLike(total, 1e-9));
}

Value* AfterPooling(const SentenceModel::Normalize&, Value* x) {
  Value* length = ops::Sqrt(ops::Reduce(ir::Fn::kAdd, ops::Mul(x, x), {1}, true));
  return ops::Div(x, ops::Max(length, ops::ScalarLike(x, 1e-12)));
}

Value* AfterPooling(const SentenceModel::Dense& dense, Value* x) {
  const auto load = [&](const StoredTensor& stored, const ir::Shape& shape) {
    return ops::Cast(x->graph->AddConstant(stored.AsConstant(shape)), DType::kF32);
  };
  x = ops::Matmul(x, ops::SwapAxes(load(dense.weight, {dense.outputs, x->dim(1)}), 0, 1));
  if (dense.bias) x = ops::Add(x, load(*dense.bias, {dense.outputs}));
  return dense.activation(x);
}

}  // namespace

Value* Pool(Pooling pooling, Value* x, Value* mask) {
  x = ops::Cast(x, DType::kF32);
  Value* places = ops::Iota(*x->graph, x->dim(1));
  switch (pooling) {
    case Pooling::kFirst:
      return ops::Squeeze(ops::Slice(x, 1, 0, 1), {1});
    case Pooling::kLast: {
      Value* kept = ops::Where(mask, places, ops::ScalarLike(places, 0));
      return ops::GatherNd(x, ops::Reduce(ir::Fn::kMax, kept, {1}, true), /*batch_axes=*/1);
    }
    case Pooling::kMax:
      return OverTokens(ir::Fn::kMax, x, mask, -1e9);
    case Pooling::kMean:
      return ops::Div(OverTokens(ir::Fn::kAdd, x, mask, 0), Total(mask));
    case Pooling::kMeanSqrtLength:
      return ops::Div(OverTokens(ir::Fn::kAdd, x, mask, 0), ops::Sqrt(Total(mask)));
  }
  return nullptr;
}

Value* Embedding(const SentenceModel& model, Value* x, Value* mask) {
  std::vector<Value*> parts;
  for (const Pooling pooling : model.poolings) parts.push_back(Pool(pooling, x, mask));
  x = ops::Concat(parts, 1);
  for (const auto& stage : model.stages) {
    x = std::visit([&](const auto& module) { return AfterPooling(module, x); }, stage);
  }
  if (!model.kept_features || *model.kept_features >= x->dim(1).offset()) return x;
  return ops::Slice(x, 1, 0, *model.kept_features);
}

}  // namespace hvm::hf
