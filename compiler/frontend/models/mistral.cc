// Mistral: Llama with sliding-window attention.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::mistral {
namespace {

Value* Mistral(const Module& model, Step& step) {
  const bool slides = static_cast<bool>(model.config()["sliding_window"]);
  Value* rope = RopeAngles(model.config(), step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             {.rope = rope, .window = Window(layer, slides)}));
    x = Add(x, GatedMlp(layer["mlp"], RmsNorm(layer["post_attention_layernorm"], x)));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_act": "silu",
  "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
  "sliding_window": 4096, "eos_token_id": 2})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "mistral",
           .classes = {"MistralForCausalLM"},
           .defaults = {kDefaults},
           .decoder = Mistral}};
}

}  // namespace hvm::hf::mistral
