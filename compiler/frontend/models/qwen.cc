// Qwen2 and 2.5 give queries, keys and values a bias. Qwen3 has QK-norm in its place.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::qwen {
namespace {

Value* Qwen(const Module& model, Step& step, AttentionOptions attention) {
  const Json& config = model.config();
  const bool slides = config["use_sliding_window"].Flag() && config["sliding_window"];
  attention.rope = RopeAngles(config, step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    attention.window =
        Window(layer, slides && layer.layer() >= config["max_window_layers"].Integer());
    if (attention.window > 0 && !slides)
      config["layer_types"].Fail("but use_sliding_window is false");
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             attention));
    x = Add(x, GatedMlp(layer["mlp"], RmsNorm(layer["post_attention_layernorm"], x)));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

Value* Qwen2(const Module& model, Step& step) { return Qwen(model, step, {.qkv_bias = true}); }

Value* Qwen3(const Module& model, Step& step) {
  const bool bias = model.config()["attention_bias"].Flag();
  return Qwen(model, step, {.qkv_bias = bias, .output_bias = bias, .head_norms = Gain::kWhole});
}

constexpr const char* kDefaults = R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "hidden_act": "silu",
  "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
  "sliding_window": 4096, "max_window_layers": 28})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "qwen2",
           .classes = {"Qwen2ForCausalLM"},
           .defaults = {kDefaults},
           .decoder = Qwen2},
          {.model_type = "qwen3",
           .classes = {"Qwen3ForCausalLM"},
           .defaults = {kDefaults, R"({"head_dim": 128})"},
           .decoder = Qwen3}};
}

}  // namespace hvm::hf::qwen
