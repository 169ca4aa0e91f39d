// Nemotron-H: each layer is one block, of Mamba-2, of attention with no positions, of an MLP or of
// experts.
#include <map>
#include <string>

#include "compiler/frontend/layers/experts.h"
#include "compiler/frontend/layers/recurrent.h"
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::nemotron_h {
namespace {

// A letter for each layer, as in hybrid_override_pattern.
std::string Pattern(const Json& config) {
  const Json types = config["layer_types"].Or(config["layers_block_type"]);
  if (!types) {
    const Json pattern = config["hybrid_override_pattern"];
    if (pattern.Text().find_first_not_of("M*-E") != std::string::npos) pattern.Refuse();
    return pattern.Text();
  }
  const std::map<std::string, char> letters = {
      {"linear_attention", 'M'}, {"mamba", 'M'}, {"full_attention", '*'},
      {"attention", '*'},        {"mlp", '-'},   {"moe", 'E'}};
  std::string pattern;
  for (const Json& type : types.Items()) {
    if (!letters.contains(type.Text())) type.Refuse();
    pattern += letters.at(type.Text());
  }
  return pattern;
}

MambaOptions Mamba(const Json& config) {
  const auto either = [&](const char* older, const char* key) {
    return config[older].Or(config[key]);
  };
  return {.heads = config["mamba_num_heads"].Size(),
          .head_size = config["mamba_head_dim"].Size(),
          .groups = either("mamba_n_groups", "n_groups").Size(),
          .state_size = config["ssm_state_size"].Size(),
          .taps = either("mamba_d_conv", "conv_kernel").Size(),
          .conv_bias = either("mamba_conv_bias", "use_conv_bias").Flag(),
          .bias = config["use_bias"].Flag(),
          .activation = FindActivation(config["mamba_hidden_act"]),
          .step_limits = either("mamba_dt_limit", "time_step_limit")};
}

Value* Mlp(const Module& self, Value* x, int64_t size) {
  const bool bias = self.config()["mlp_bias"].Flag();
  Value* y =
      FindActivation(self.config()["mlp_hidden_act"])(Linear(self["up_proj"], x, size, bias));
  return Linear(self["down_proj"], y, x->dim(-1).offset(), bias);
}

// DeepSeek's router, before experts that have no gate.
Value* Sparse(const Module& self, Value* x) {
  const Json& config = self.config();
  for (const char* key : {"moe_latent_size", "mlp_bias"}) {
    if (config[key].is_set()) config[key].Fail("which is not supported in a layer of experts");
  }
  Mixture mixture = DeepSeekMixture(config);
  mixture.experts.gated = false;
  mixture.experts.activation = [&](Value* up, Value* /*same*/) {
    return FindActivation(config["mlp_hidden_act"])(up);
  };
  mixture.shared.size = config["moe_shared_expert_intermediate_size"].Size();
  return MixtureOfExperts(self, x, mixture);
}

Value* Mixer(char kind, const Module& self, Value* x, Step& step) {
  if (kind == 'M') return Mamba2(self, x, step, Mamba(self.config()));
  if (kind == '*') return SelfAttention(self, x, step, {});
  if (kind == '-') return Mlp(self, x, self.config()["intermediate_size"].Size());
  return Sparse(self, x);
}

Value* NemotronH(const Module& given, Step& step) {
  // The pattern says how many layers there are, whatever num_hidden_layers does.
  const std::string pattern = Pattern(given.config());
  const Json count = Json::Parse(std::to_string(pattern.size()), "the layers' count");
  const Json epsilon = given.config()["layer_norm_epsilon"];
  epsilon.Positive();
  const Module model =
      given.With(given.config().With("num_hidden_layers", count).With("rms_norm_eps", epsilon));
  Value* x = EmbedTokens(model["embeddings"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, Mixer(pattern[layer.layer()], layer["mixer"], RmsNorm(layer["norm"], x), step));
  }
  return LmHead(model, RmsNorm(model["norm_f"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 21504, "eos_token_id": 2,
  "hybrid_override_pattern": "ME*-", "num_attention_heads": 32, "num_key_value_heads": 8,
  "head_dim": 128, "max_position_embeddings": 4096, "mlp_hidden_act": "relu2",
  "ssm_state_size": 128, "mamba_num_heads": 128, "mamba_head_dim": 64, "mamba_hidden_act": "silu",
  "n_groups": 8, "conv_kernel": 4, "use_conv_bias": true, "layer_norm_epsilon": 1e-5,
  "n_routed_experts": 8, "n_shared_experts": 1, "moe_intermediate_size": 7688,
  "moe_shared_expert_intermediate_size": 7688, "num_experts_per_tok": 2, "n_group": 1,
  "topk_group": 1, "routed_scaling_factor": 1, "norm_topk_prob": true})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "nemotron_h",
           .classes = {"NemotronHForCausalLM"},
           .defaults = {kDefaults},
           .embedding = "embeddings",
           .unneeded = {"mtp"},
           .decoder = NemotronH}};
}

}  // namespace hvm::hf::nemotron_h
