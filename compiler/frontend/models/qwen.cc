// Qwen2 and 2.5 give queries, keys and values a bias. Qwen3 has QK-norm in its place. Each also
// comes with experts, in all layers or in some.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::qwen {
namespace {

enum class Mlp : uint8_t { kDense, kExperts, kWithSharedExpert };

bool UsesWindows(const Json& config) {
  return config["use_sliding_window"].Flag() && config["sliding_window"];
}

int64_t WindowIf(const Module& layer, bool slides) {
  const bool may_slide = UsesWindows(layer.config());
  const int64_t window = Window(layer, may_slide && slides);
  if (window > 0 && !may_slide)
    layer.config()["layer_types"].Fail("but use_sliding_window is false");
  return window;
}

int64_t WindowOfLateLayers(const Module& layer) {
  const Json& config = layer.config();
  return WindowIf(layer,
                  UsesWindows(config) && layer.layer() >= config["max_window_layers"].Integer());
}

int64_t WindowOfEarlyEvenLayers(const Module& layer) {
  const Json& config = layer.config();
  return WindowIf(layer, UsesWindows(config) && layer.layer() % 2 == 0 &&
                             layer.layer() < config["max_window_layers"].Integer());
}

int64_t WindowOfAllLayers(const Module& layer) {
  return UsesWindows(layer.config()) ? layer.config()["sliding_window"].Size() : 0;
}

Value* Qwen(const Module& model, Step& step, AttentionOptions attention,
            int64_t (*window)(const Module& layer), Mlp mlp) {
  const Json& config = model.config();
  attention.rope = RopeAngles(config, step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    attention.window = window(layer);
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             attention));
    Value* y = RmsNorm(layer["post_attention_layernorm"], x);
    x = Add(x, mlp != Mlp::kDense && IsSparse(layer)
                   ? MixtureOfExperts(layer["mlp"], y,
                                      QwenMixture(config, mlp == Mlp::kWithSharedExpert))
                   : GatedMlp(layer["mlp"], y));
  }
  return RmsNorm(model["norm"], step.OutputRows(x));
}

Value* Qwen2(const Module& model, Step& step) {
  return Qwen(model, step, {.qkv_bias = true}, WindowOfLateLayers, Mlp::kDense);
}

Value* Qwen2Moe(const Module& model, Step& step) {
  return Qwen(model, step, {.qkv_bias = model.config()["qkv_bias"].Flag()}, WindowOfEarlyEvenLayers,
              Mlp::kWithSharedExpert);
}

AttentionOptions NormedAttention(const Json& config) {
  const bool bias = config["attention_bias"].Flag();
  return {.qkv_bias = bias, .output_bias = bias, .head_norms = Gain::kWhole};
}

Value* Qwen3(const Module& model, Step& step) {
  return Qwen(model, step, NormedAttention(model.config()), WindowOfLateLayers, Mlp::kDense);
}

Value* Qwen3Moe(const Module& model, Step& step) {
  return Qwen(model, step, NormedAttention(model.config()), WindowOfAllLayers, Mlp::kExperts);
}

constexpr const char* kDefaults = R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "hidden_act": "silu",
  "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
  "sliding_window": 4096, "max_window_layers": 28})";
constexpr const char* kQwen2Moe = R"({
  "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
  "num_attention_heads": 16, "num_key_value_heads": 16, "qkv_bias": true, "num_experts": 60,
  "num_experts_per_tok": 4, "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632,
  "decoder_sparse_step": 1})";
constexpr const char* kQwen3Moe = R"({
  "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24, "num_key_value_heads": 4,
  "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
  "decoder_sparse_step": 1})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "qwen2",
           .classes = {"Qwen2ForCausalLM"},
           .defaults = {kDefaults},
           .decoder = WithLmHead<Qwen2>,
           .encoder = {Qwen2},
           .embedder_class = "Qwen2Model"},
          {.model_type = "qwen3",
           .classes = {"Qwen3ForCausalLM"},
           .defaults = {kDefaults, R"({"head_dim": 128})"},
           .decoder = WithLmHead<Qwen3>,
           .encoder = {Qwen3},
           .embedder_class = "Qwen3Model"},
          {.model_type = "qwen2_moe",
           .classes = {"Qwen2MoeForCausalLM"},
           .defaults = {kDefaults, kQwen2Moe},
           .decoder = WithLmHead<Qwen2Moe>},
          {.model_type = "qwen3_moe",
           .classes = {"Qwen3MoeForCausalLM"},
           .defaults = {kDefaults, kQwen3Moe},
           .decoder = WithLmHead<Qwen3Moe>}};
}

}  // namespace hvm::hf::qwen
