#include "compiler/frontend/encoder/pooling.h"

#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

Value* OverTokens(ir::Fn combine, Value* x, Value* mask, double masked) {
  return ops::Reduce(combine, ops::Where(ops::Unsqueeze(mask, {2}), x, ops::ScalarLike(x, masked)),
                     {1}, false);
}

Value* PoolBy(Pooling pooling, Value* x, Value* mask) {
  if (pooling == Pooling::kFirst) return ops::Squeeze(ops::Slice(x, 1, 0, 1), {1});
  if (pooling == Pooling::kMax) return OverTokens(ir::Fn::kMax, x, mask, -1e9);
  Value* count = ops::Reduce(ir::Fn::kAdd, ops::Cast(mask, DType::kF32), {1}, true);
  count = ops::Max(count, ops::ScalarLike(count, 1e-9));
  return ops::Div(OverTokens(ir::Fn::kAdd, x, mask, 0),
                  pooling == Pooling::kMean ? count : ops::Sqrt(count));
}

}  // namespace

Value* Pool(const SentenceModel& model, Value* x, Value* mask) {
  std::vector<Value*> parts;
  for (const Pooling pooling : model.poolings) parts.push_back(PoolBy(pooling, x, mask));
  x = ops::Concat(parts, 1);
  if (model.normalizes) {
    Value* length = ops::Sqrt(ops::Reduce(ir::Fn::kAdd, ops::Mul(x, x), {1}, true));
    x = ops::Div(x, ops::Max(length, ops::ScalarLike(x, 1e-12)));
  }
  if (!model.kept_features || *model.kept_features >= x->dim(1).offset()) return x;
  return ops::Slice(x, 1, 0, *model.kept_features);
}

}  // namespace hvm::hf
