// A mixture of experts (MoE) in place of the MLP: a router picks a few small MLPs for each token.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "compiler/frontend/layers/module.h"
#include "compiler/ops/experts.h"

namespace hvm::hf {

struct Experts {
  int64_t count;
  int64_t size;       // The width of each.
  bool gated = true;  // Or else each is down_proj(activation(up_proj(x))).
  bool bias = false;
  // gpt-oss's form: a stack of matrices [inputs, outputs], in which gate and up alternate.
  bool transposed = false;
  // By default it is activation(gate) * up, by hidden_act. With no gate, it is given `up` twice.
  std::function<ir::Value*(ir::Value* gate, ir::Value* up)> activation;
};

// An MLP that every token uses as well.
struct SharedExpert {
  std::string name;  // Empty if there is none.
  int64_t size = 0;
  std::string gate;  // The linear layer whose sigmoid weighs it, if one does.
};

struct Mixture {
  Experts experts;
  ops::Router router;
  std::string gate = "gate";     // The router's linear layer. It has a bias if the experts do.
  bool corrects_scores = false;  // By its e_score_correction_bias.
  SharedExpert shared;
};

// Of x[T, hidden]. Experts may be stored one by one or stacked, under any family's names.
ir::Value* MixtureOfExperts(const Module& self, ir::Value* x, const Mixture& mixture);
// The same once the tokens are routed, for a family whose router is its own.
ir::Value* RoutedExperts(const Module& self, ir::Value* x, const ops::Routing& routing,
                         const Experts& experts);

// The mixtures that several families have, from their configuration. Qwen's has a shared expert in
// all but Qwen3.
Mixture QwenMixture(const Json& config, bool shares);
Mixture MixtralMixture(const Json& config);
Mixture GraniteMixture(const Module& self);
Mixture DeepSeekMixture(const Json& config);

// Whether a Qwen's layer has experts, or else a dense MLP.
bool IsSparse(const Module& layer);

}  // namespace hvm::hf
