#include "compiler/frontend/layers/mlp.h"

#include "compiler/frontend/layers/linear.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::hf {

ir::Value* GatedMlp(const Module& self, ir::Value* x, const MlpOptions& options) {
  const int64_t size = self.config()["intermediate_size"].Size();
  const Activation activation = options.activation != nullptr
                                    ? options.activation
                                    : FindActivation(self.config()["hidden_act"]);
  using Projections = std::vector<Projection>;
  return GatedMlpOf(options.joined
                        ? Projections{{self["gate_up_proj"], 2 * size}}
                        : Projections{{self["gate_proj"], size}, {self["up_proj"], size}},
                    self["down_proj"], x, activation, options.bias);
}

ir::Value* GatedMlpOf(const std::vector<Projection>& gate_and_up, const Module& down, ir::Value* x,
                      Activation activation, bool bias) {
  ir::Value* pairs = InterleavedLinear(gate_and_up, x, bias);
  const ir::Dim size = pairs->dim(-1) / 2;
  ir::Value* gates = activation(ops::Slice(pairs, -1, 0, size, 2));
  ir::Value* y = ops::Mul(gates, ops::Slice(pairs, -1, 1, size, 2));
  return Linear(down, y, x->dim(-1).offset(), bias);
}

}  // namespace hvm::hf
