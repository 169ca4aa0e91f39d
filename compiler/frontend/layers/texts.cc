#include "compiler/frontend/layers/texts.h"

#include <limits>

#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/heads.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

// Not minus infinity, since a query among the padding may see no key at all.
constexpr double kUnseen = std::numeric_limits<float>::lowest();

[[noreturn]] void RefuseInEncoder(const std::string& what) {
  throw ir::GraphError("an encoder or an embedder cannot have " + what);
}

}  // namespace

Texts::Texts(Value* ids, Value* mask)
    : ids_(ids),
      mask_(mask),
      padding_bias_(ops::BiasFrom(ops::Unsqueeze(mask, {1, 2}), kUnseen, DType::kF32)) {}

Value* Texts::Places() const {
  return ops::Range(ops::ScalarLike(ids_, 0), ops::ScalarLike(ids_, 1), ids_->dim(1));
}

Value* Texts::PlacesPast(int64_t padding_id) const {
  Value* padding = ops::ScalarLike(ids_, static_cast<double>(padding_id));
  Value* counted = ops::Cast(ops::Not(ops::Equal(ids_, padding)), ids_->dtype());
  return ops::Add(ops::Mul(ops::CumSum(counted, 1, false, false), counted), padding);
}

Value* Texts::tokens() const { return ops::MergeFrom(ids_, 0); }

Value* Texts::positions() const { return ops::MergeFrom(ops::Expand(Places(), ids_->shape()), 0); }

Value* Texts::Attend(Value* q, Value* k, Value* v, const Attending& how) {
  if (how.soft_cap != 0 || how.sinks != nullptr) RefuseInEncoder("capped scores or sinks");
  const auto by_head = [&](Value* x) {
    return ops::SwapAxes(ops::Reshape(x, {ids_->dim(0), ids_->dim(1), x->dim(1), x->dim(2)}), 1, 2);
  };
  Value* bias = padding_bias_;
  if (how.window > 0) {
    Value* distance = ops::Abs(ops::Sub(ops::Unsqueeze(Places(), {1}), Places()));
    Value* near = ops::Less(distance, ops::ScalarLike(distance, static_cast<double>(how.window)));
    bias = ops::Where(near, bias, ops::ScalarLike(bias, kUnseen));
  }
  Value* queries = by_head(q);
  Value* keys = by_head(k);
  Value* y = ops::Attend(queries, keys, by_head(v), bias, how.scale, how.causal);
  return ops::Reshape(ops::SwapAxes(y, 1, 2), q->shape());
}

Value* Texts::Convolve(Value*, Value*) { RefuseInEncoder("recurrent layers"); }

Value* Texts::Scan(const ops::Scanned&, const ops::ScanOptions&) {
  RefuseInEncoder("recurrent layers");
}

}  // namespace hvm::hf
