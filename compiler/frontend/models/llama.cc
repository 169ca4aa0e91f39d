// Llama 1 to 3, and the many models in their shape, such as SmolLM2.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::llama {
namespace {

Value* Llama(const Module& model, Step& step) {
  const Json& config = model.config();
  const bool bias = config["attention_bias"].Flag();
  Value* rope = RopeAngles(config, step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             {.qkv_bias = bias, .output_bias = bias, .rope = rope}));
    x = Add(x, GatedMlp(layer["mlp"], RmsNorm(layer["post_attention_layernorm"], x),
                        {.bias = config["mlp_bias"].Flag()}));
  }
  return RmsNorm(model["norm"], step.OutputRows(x));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
  "rms_norm_eps": 1e-6, "rope_theta": 1e4, "eos_token_id": 2})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "llama",
           .classes = {"LlamaForCausalLM", "LLaMAForCausalLM"},
           .defaults = {kDefaults},
           .decoder = WithLmHead<Llama>,
           .encoder = {Llama},
           .embedder_class = "LlamaModel"}};
}

}  // namespace hvm::hf::llama
