#include "compiler/frontend/onnx/rows/activations.h"

#include "absl/strings/ascii.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Expr;
using ir::Fn;
using ir::Value;

Expr Like(const Expr& x, double value) { return ir::Literal(value, x->dtype); }
Expr IsBelowZero(const Expr& x) { return ir::Less(x, Like(x, 0)); }

Expr SoftplusOf(const Expr& x) {
  const Expr tail = ir::Call(Fn::kLog1p, {ir::Call(Fn::kExp, {-ir::Call(Fn::kAbs, {x})})});
  return ir::Call(Fn::kMax, {x, Like(x, 0)}) + tail;
}

Expr HardSigmoidOf(const Expr& x, double alpha, double beta) {
  const Expr line = Like(x, alpha) * x + Like(x, beta);
  return ir::Call(Fn::kMax, {ir::Call(Fn::kMin, {line, Like(x, 1)}), Like(x, 0)});
}

Expr SoftsignOf(const Expr& x) { return x / (Like(x, 1) + ir::Call(Fn::kAbs, {x})); }

Expr LeakyReluOf(const Expr& x, double alpha) {
  return ir::Select(IsBelowZero(x), Like(x, alpha) * x, x);
}

Expr ThresholdedReluOf(const Expr& x, double alpha) {
  return ir::Select(ir::Less(Like(x, alpha), x), x, Like(x, 0));
}

Expr EluOf(const Expr& x, double alpha) {
  return ir::Select(IsBelowZero(x), Like(x, alpha) * ir::Call(Fn::kExpm1, {x}), x);
}

Value* Activate(Call& call, const char* op, const std::function<Expr(const Expr&)>& formula) {
  Value* x = call.Input(0);
  return ops::Map(op, {x}, x->dtype(), [&](const std::vector<Expr>& e) { return formula(e[0]); });
}

Results Relu(Call& call) { return ops::Relu(call.Input(0)); }
Results Sigmoid(Call& call) { return ops::Sigmoid(call.Input(0)); }
Results Softplus(Call& call) { return Activate(call, "softplus", SoftplusOf); }

Results Softsign(Call& call) { return Activate(call, "softsign", SoftsignOf); }

Results Mish(Call& call) {
  return Activate(call, "mish",
                  [](const Expr& x) { return x * ir::Call(Fn::kTanh, {SoftplusOf(x)}); });
}

Results LeakyRelu(Call& call) {
  return Activate(call, "leaky_relu",
                  [&](const Expr& x) { return LeakyReluOf(x, call.Float("alpha", 0.01)); });
}

Results PRelu(Call& call) {
  Value* x = call.Input(0);
  Value* slope = call.Input(1);
  if (call.opset() < 7 && slope->rank() == 1 && x->rank() > 2) slope = ops::PerChannel(slope, x);
  return ops::Map("prelu", {x, slope}, x->dtype(), [](const std::vector<Expr>& e) {
    return ir::Select(IsBelowZero(e[0]), e[1] * e[0], e[0]);
  });
}

Results ThresholdedRelu(Call& call) {
  return Activate(call, "thresholded_relu",
                  [&](const Expr& x) { return ThresholdedReluOf(x, call.Float("alpha", 1)); });
}

Results Elu(Call& call) {
  return Activate(call, "elu", [&](const Expr& x) { return EluOf(x, call.Float("alpha", 1)); });
}

Results Selu(Call& call) {
  return Activate(call, "selu", [&](const Expr& x) {
    const Expr tail =
        Like(x, call.Float("alpha", 1.67326319217681884765625)) * ir::Call(Fn::kExpm1, {x});
    return Like(x, call.Float("gamma", 1.05070102214813232421875)) *
           ir::Select(IsBelowZero(x), tail, x);
  });
}

Results Celu(Call& call) {
  return Activate(call, "celu", [&](const Expr& x) {
    const Expr alpha = Like(x, call.Float("alpha", 1));
    return ir::Select(IsBelowZero(x), alpha * ir::Call(Fn::kExpm1, {x / alpha}), x);
  });
}

Results HardSigmoid(Call& call) {
  return Activate(call, "hard_sigmoid", [&](const Expr& x) {
    return HardSigmoidOf(x, call.Float("alpha", 0.2), call.Float("beta", 0.5));
  });
}

Results HardSwish(Call& call) {
  return Activate(call, "hard_swish",
                  [](const Expr& x) { return x * HardSigmoidOf(x, 1.0 / 6, 0.5); });
}

Results Shrink(Call& call) {
  return Activate(call, "shrink", [&](const Expr& element) {
    const Expr x = IsFloat(element->dtype) ? element : ir::Cast(element, DType::kF64);
    const Expr bias = Like(x, call.Float("bias", 0));
    const Expr limit = Like(x, call.Float("lambd", 0.5));
    const Expr above = ir::Select(ir::Less(limit, x), x - bias, Like(x, 0));
    return ir::Cast(ir::Select(ir::Less(x, -limit), x + bias, above), element->dtype);
  });
}

Value* GeluOf(Call& call) {
  const bool exact = call.Choice("approximate", {"none", "tanh"}) == 0;
  return exact ? ops::Gelu(call.Input(0)) : ops::GeluTanh(call.Input(0));
}

Value* SwishOf(Value* x, double alpha) { return ops::Mul(x, ops::Sigmoid(ops::Scale(x, alpha))); }

Results Gelu(Call& call) { return GeluOf(call); }
Results GeGlu(Call& call) { return ops::Mul(GeluOf(call), call.Input(1)); }
Results Swish(Call& call) { return SwishOf(call.Input(0), call.Float("alpha", 1)); }
Results QuickGelu(Call& call) { return SwishOf(call.Input(0), call.Float("alpha", 1.702)); }

Results SwiGlu(Call& call) {
  return ops::Mul(SwishOf(call.Input(0), call.Float("alpha", 1)), call.Input(1));
}

Results BiasGelu(Call& call) { return ops::Gelu(ops::Add(call.Input(0), call.Input(1))); }

Results FastGelu(Call& call) {
  return ops::GeluTanh(ops::AddIfAny(call.Input(0), call.OptionalInput(1)));
}

}  // namespace

Activation NamedActivation(const std::string& name, std::deque<double>& alphas,
                           std::deque<double>& betas) {
  const std::string op = absl::AsciiStrToLower(name);
  const auto take = [](std::deque<double>& list, double fallback) {
    if (list.empty()) return fallback;
    const double first = list.front();
    list.pop_front();
    return first;
  };
  const auto of = [&](auto formula, auto... parameters) -> Activation {
    return [=](Value* x) {
      return ops::Map(op, {x}, x->dtype(),
                      [&](const auto& e) { return formula(e[0], parameters...); });
    };
  };
  const auto affine = [](const Expr& x, double alpha, double beta) {
    return Like(x, alpha) * x + Like(x, beta);
  };
  const auto scaled_tanh = [](const Expr& x, double alpha, double beta) {
    return Like(x, alpha) * ir::Call(Fn::kTanh, {Like(x, beta) * x});
  };
  if (op == "sigmoid") return ops::Sigmoid;
  if (op == "tanh") return ops::Tanh;
  if (op == "relu") return ops::Relu;
  if (op == "softsign") return of(SoftsignOf);
  if (op == "softplus") return of(SoftplusOf);
  if (op == "leakyrelu") return of(LeakyReluOf, take(alphas, 0.01));
  if (op == "thresholdedrelu") return of(ThresholdedReluOf, take(alphas, 1));
  if (op == "elu") return of(EluOf, take(alphas, 1));
  if (op == "hardsigmoid") return of(HardSigmoidOf, take(alphas, 0.2), take(betas, 0.5));
  if (op == "affine") return of(affine, take(alphas, 1), take(betas, 0));
  if (op == "scaledtanh") return of(scaled_tanh, take(alphas, 1), take(betas, 1));
  throw ir::GraphError("the activation '" + name + "' is not supported");
}

Rows ActivationRows() {
  return {
      {"Celu", Celu},
      {"Elu", Elu},
      {"GeGLU", GeGlu},
      {"Gelu", Gelu},
      {"HardSigmoid", HardSigmoid},
      {"HardSwish", HardSwish},
      {"LeakyRelu", LeakyRelu},
      {"Mish", Mish},
      {"PRelu", PRelu},
      {"Relu", Relu},
      {"Selu", Selu},
      {"Shrink", Shrink},
      {"Sigmoid", Sigmoid},
      {"Softplus", Softplus},
      {"Softsign", Softsign},
      {"SwiGLU", SwiGlu},
      {"Swish", Swish},
      {"ThresholdedRelu", ThresholdedRelu},
      {"com.microsoft.BiasGelu", BiasGelu},
      {"com.microsoft.FastGelu", FastGelu},
      {"com.microsoft.Gelu", Gelu},
      {"com.microsoft.QuickGelu", QuickGelu},
  };
}

}  // namespace hvm::onnx
