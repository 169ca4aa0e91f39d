#include "compiler/frontend/layers/activation.h"

#include "compiler/ops/elementwise.h"

namespace hvm::hf {
namespace {

ir::Value* SquaredRelu(ir::Value* x) {
  return ops::Map("squared_relu", {x}, x->dtype(), [](const std::vector<ir::Expr>& e) {
    const ir::Expr positive = ir::Call(ir::Fn::kMax, {e[0], ir::Float(0)});
    return positive * positive;
  });
}

}  // namespace

ir::Value* Silu(ir::Value* x) { return ops::Mul(x, ops::Sigmoid(x)); }

Activation FindActivation(const Json& name) {
  const std::string text = name.Text();
  if (text == "silu" || text == "swish") return Silu;
  if (text == "gelu" || text == "gelu_python") return ops::Gelu;
  if (text == "gelu_new" || text == "gelu_pytorch_tanh" || text == "gelu_fast")
    return ops::GeluTanh;
  if (text == "relu") return ops::Relu;
  if (text == "relu2") return SquaredRelu;
  name.Refuse();
}

ir::Value* Scale(ir::Value* x, double factor, DType rounded_to) {
  return ops::Map("scale", {x}, x->dtype(), [&](const std::vector<ir::Expr>& e) {
    return e[0] * ir::Cast(ir::Float(factor), rounded_to);
  });
}

ir::Value* SoftCap(ir::Value* x, const Json& cap) {
  if (cap.RealOr(0) == 0) return x;
  return Scale(ops::Tanh(Scale(x, 1 / cap.Real())), cap.Real());
}

}  // namespace hvm::hf
