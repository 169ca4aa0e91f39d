// Granite 4: Granite with Mamba-2 in most layers, and a shared MLP beside any experts.
#include "compiler/frontend/layers/experts.h"
#include "compiler/frontend/layers/recurrent.h"
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::granite_hybrid {
namespace {

MambaOptions Mamba(const Json& config) {
  const int64_t inner = config["mamba_expand"].Size() * config["hidden_size"].Size();
  const Json heads = config["mamba_n_heads"];
  if (inner % heads.Size() != 0) heads.Fail("which does not divide mamba_expand * hidden_size");
  const Json size = config["mamba_d_head"];
  if (!(size.is_string() && size.Text() == "auto") && size.Size() != inner / heads.Size())
    size.Fail("not mamba_expand * hidden_size / mamba_n_heads");
  return {.heads = heads.Size(),
          .head_size = inner / heads.Size(),
          .groups = config["mamba_n_groups"].Size(),
          .state_size = config["mamba_d_state"].Size(),
          .taps = config["mamba_d_conv"].Size(),
          .conv_bias = config["mamba_conv_bias"].Flag(),
          .bias = config["mamba_proj_bias"].Flag(),
          .activation = FindActivation(config["hidden_act"]),
          .step_limits = config["time_step_limit"]};
}

Value* Positions(const Json& config, Step& step) {
  const Json kind = config["position_embedding_type"];
  if (!kind || kind.Text() == "nope") return nullptr;
  if (kind.Text() != "rope") kind.Refuse();
  return RopeAngles(config, step.positions());
}

Value* FeedForward(const Module& layer, Value* x) {
  const Json& config = layer.config();
  const Module mlp = layer["shared_mlp"];
  Value* y = GatedMlpOf({{mlp["input_linear"], 2 * config["shared_intermediate_size"].Size()}},
                        mlp["output_linear"], x, FindActivation(config["hidden_act"]), false);
  if (config["num_local_experts"].Integer() == 0) return y;
  const Module experts = layer["block_sparse_moe"];
  return Add(MixtureOfExperts(experts, x, GraniteMixture(experts)), y);
}

Value* GraniteHybrid(const Module& model, Step& step) {
  const Json& config = model.config();
  const bool bias = config["attention_bias"].Flag();
  const AttentionOptions attention{.qkv_bias = bias,
                                   .output_bias = bias,
                                   .rope = Positions(config, step),
                                   .scale = config["attention_multiplier"].Positive()};
  const double branch = config["residual_multiplier"].Real();
  Value* x = Scale(EmbedTokens(model["embed_tokens"], step.tokens()),
                   config["embedding_multiplier"].Real());
  for (const Module& layer : model.Layers("layers")) {
    Value* y = RmsNorm(layer["input_layernorm"], x);
    y = IsRecurrent(layer, true) ? Mamba2(layer["mamba"], y, step, Mamba(config))
                                 : SelfAttention(layer["self_attn"], y, step, attention);
    x = Add(x, Scale(y, branch));
    x = Add(x, Scale(FeedForward(layer, RmsNorm(layer["post_attention_layernorm"], x)), branch));
  }
  x = LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
  return Scale(x, 1 / config["logits_scaling"].Positive());
}

constexpr const char* kDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
  "rms_norm_eps": 1e-6, "rope_theta": 1e4, "eos_token_id": 2, "embedding_multiplier": 1,
  "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1,
  "num_local_experts": 8, "num_experts_per_tok": 2, "shared_intermediate_size": 1024,
  "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_head": "auto",
  "mamba_d_conv": 4, "mamba_expand": 2, "mamba_conv_bias": true})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "granitemoehybrid",
           .classes = {"GraniteMoeHybridForCausalLM"},
           .defaults = {kDefaults},
           .aliases = {{"layer_types", "layers_block_type"}},
           .decoder = GraniteHybrid}};
}

}  // namespace hvm::hf::granite_hybrid
