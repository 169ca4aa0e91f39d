// SmolLM3: Llama, but every few layers one has no position embedding (NoPE).
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::smollm3 {
namespace {

bool HasRope(const Module& layer) {
  // Despite its name, this has a 1 for each layer that has RoPE.
  const Json listed = layer.config()["no_rope_layers"];
  if (!listed) return (layer.layer() + 1) % layer.config()["no_rope_layer_interval"].Size() != 0;
  if (std::ssize(listed.Items()) <= layer.layer()) listed.Fail("not one for each layer");
  return listed.Items()[layer.layer()].Integer() != 0;
}

Value* SmolLm3(const Module& model, Step& step) {
  const Json& config = model.config();
  const bool bias = config["attention_bias"].Flag();
  const bool slides = config["use_sliding_window"].Flag() && config["sliding_window"];
  Value* rope = RopeAngles(config, step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             {.qkv_bias = bias,
                              .output_bias = bias,
                              .rope = HasRope(layer) ? rope : nullptr,
                              .window = Window(layer, slides && !HasRope(layer))}));
    x = Add(x, GatedMlp(layer["mlp"], RmsNorm(layer["post_attention_layernorm"], x),
                        {.bias = config["mlp_bias"].Flag()}));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
  "num_attention_heads": 16, "num_key_value_heads": 4, "hidden_act": "silu",
  "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 2e6,
  "no_rope_layer_interval": 4, "tie_word_embeddings": true, "eos_token_id": 128001})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "smollm3",
           .classes = {"SmolLM3ForCausalLM"},
           .defaults = {kDefaults},
           .decoder = SmolLm3}};
}

}  // namespace hvm::hf::smollm3
