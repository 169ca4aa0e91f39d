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
  ir::Value* pairs = options.joined
                         ? InterleavedLinear({{self["gate_up_proj"], 2 * size}}, x, options.bias)
                         : InterleavedLinear({{self["gate_proj"], size}, {self["up_proj"], size}},
                                             x, options.bias);
  ir::Value* gates = activation(ops::Slice(pairs, -1, 0, size, 2));
  ir::Value* y = ops::Mul(gates, ops::Slice(pairs, -1, 1, size, 2));
  return Linear(self["down_proj"], y, x->dim(-1).offset(), options.bias);
}

}  // namespace hvm::hf
