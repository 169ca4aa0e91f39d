// Granite: Llama with a multiplier on the embedding, the scores, each branch and the logits.
// GraniteMoe has experts in place of the MLP.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::granite {
namespace {

Value* Stack(const Module& model, Step& step,
             Value* (*feed_forward)(const Module& layer, Value* x)) {
  const Json& config = model.config();
  const bool bias = config["attention_bias"].Flag();
  const AttentionOptions attention{.qkv_bias = bias,
                                   .output_bias = bias,
                                   .rope = RopeAngles(config, step.positions()),
                                   .scale = config["attention_multiplier"].Positive()};
  const double branch = config["residual_multiplier"].Real();
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  x = Scale(x, config["embedding_multiplier"].Real());
  for (const Module& layer : model.Layers("layers")) {
    Value* y = RmsNorm(layer["input_layernorm"], x);
    x = Add(x, Scale(SelfAttention(layer["self_attn"], y, step, attention), branch));
    y = RmsNorm(layer["post_attention_layernorm"], x);
    x = Add(x, Scale(feed_forward(layer, y), branch));
  }
  x = LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
  return Scale(x, 1 / config["logits_scaling"].Positive());
}

Value* Granite(const Module& model, Step& step) {
  return Stack(model, step, [](const Module& layer, Value* x) {
    return GatedMlp(layer["mlp"], x, {.bias = layer.config()["mlp_bias"].Flag()});
  });
}

Value* GraniteMoe(const Module& model, Step& step) {
  return Stack(model, step, [](const Module& layer, Value* x) {
    const Module block = layer["block_sparse_moe"];
    return MixtureOfExperts(block, x, GraniteMixture(block));
  });
}

constexpr const char* kDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
  "rms_norm_eps": 1e-6, "rope_theta": 1e4, "eos_token_id": 2, "embedding_multiplier": 1,
  "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "granite",
           .classes = {"GraniteForCausalLM"},
           .defaults = {kDefaults},
           .decoder = Granite},
          {.model_type = "granitemoe",
           .classes = {"GraniteMoeForCausalLM"},
           .defaults = {kDefaults, R"({"num_local_experts": 8, "num_experts_per_tok": 2})"},
           .decoder = GraniteMoe}};
}

}  // namespace hvm::hf::granite
