// GLM-4.5 and its successors: DeepSeek-V3's experts after a few dense layers, and partial RoPE.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::glm {
namespace {

Value* Glm4Moe(const Module& model, Step& step) {
  const Json& config = model.config();
  AttentionOptions attention{.qkv_bias = config["attention_bias"].Flag(),
                             .rope = RopeAngles(config, step.positions(), /*partial=*/true)};
  if (config["use_qk_norm"].Flag()) attention.head_norms = Gain::kWhole;
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             attention));
    Value* y = RmsNorm(layer["post_attention_layernorm"], x);
    x = Add(x, layer.layer() < config["first_k_dense_replace"].Integer()
                   ? GatedMlp(layer["mlp"], y)
                   : MixtureOfExperts(layer["mlp"], y, DeepSeekMixture(config)));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

// For multi-token prediction. They come after the last.
std::vector<std::string> PredictionLayers(const Json& config) {
  std::vector<std::string> names;
  for (const int64_t layer :
       SpareLayers(config["num_hidden_layers"].Size(), config["num_mtp_layers"])) {
    names.push_back("layers." + std::to_string(layer));
  }
  return names;
}

constexpr const char* kDefaults = R"({
  "vocab_size": 151552, "hidden_size": 4096, "intermediate_size": 10944, "num_hidden_layers": 46,
  "num_attention_heads": 96, "num_key_value_heads": 8, "hidden_act": "silu",
  "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 1e4,
  "partial_rotary_factor": 0.5, "moe_intermediate_size": 1408, "n_routed_experts": 128,
  "num_experts_per_tok": 8, "n_shared_experts": 1, "routed_scaling_factor": 1, "n_group": 1,
  "topk_group": 1, "norm_topk_prob": true, "first_k_dense_replace": 1,
  "num_nextn_predict_layers": 1})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "glm4_moe",
           .classes = {"Glm4MoeForCausalLM"},
           .defaults = {kDefaults},
           .aliases = {{"num_mtp_layers", "num_nextn_predict_layers"}},
           .spare = PredictionLayers,
           .decoder = Glm4Moe}};
}

}  // namespace hvm::hf::glm
