#include "compiler/frontend/layers/norm.h"

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

Value* DivideByRms(const Module& self, Value* x) {
  self.Enter(*x->graph);
  return ops::Normalize(x, self.config()["rms_norm_eps"].Real(), false);
}

Value* Weigh(Value* normalized, Value* weight, Gain gain) {
  if (gain == Gain::kWhole) return ops::Mul(normalized, weight);
  // Adding the one beforehand would round it to the weight's type.
  return ops::Map("scale_from_one", {normalized, weight}, normalized->dtype(),
                  [](const std::vector<ir::Expr>& e) { return e[0] * (ir::Float(1) + e[1]); });
}

}  // namespace

Value* LayerNorm(const Module& self, Value* x, double epsilon, bool bias) {
  self.Enter(*x->graph);
  Value* y = ops::Normalize(x, epsilon, true);
  y = ops::Mul(y, self.Parameter(*x->graph, "weight", {x->dim(-1)}));
  return bias ? ops::Add(y, self.Parameter(*x->graph, "bias", {x->dim(-1)})) : y;
}

Value* RmsNorm(const Module& self, Value* x, Gain gain) {
  Value* y = DivideByRms(self, x);
  return Weigh(y, self.Parameter(*x->graph, "weight", {x->dim(-1)}), gain);
}

Value* RmsNormOfHeads(const std::vector<Projection>& runs, Value* x, Gain gain) {
  const Module& first = runs.front().module;
  Value* y = DivideByRms(first, x);
  Value* weight = first.parameters().Derive(*x->graph, first["weight'"].name(), [&] {
    std::vector<Value*> rows;
    for (const auto& [module, heads] : runs) {
      Value* row = module.parameters().Load(module["weight"].name(), {x->dim(-1)});
      rows.insert(rows.end(), heads, ops::Unsqueeze(row, {0}));
    }
    return ops::Concat(rows, 0);
  });
  return Weigh(y, weight, gain);
}

}  // namespace hvm::hf
