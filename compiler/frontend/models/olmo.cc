// OLMo 2 normalises each branch's result and not its input, and the queries and the keys across
// their heads. OLMo 3 adds sliding windows, whose RoPE is not scaled.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::olmo {
namespace {

Value* Block(const Module& layer, Value* x, Step& step, Value* rope, int64_t window) {
  const bool bias = layer.config()["attention_bias"].Flag();
  Value* y = SelfAttention(layer["self_attn"], x, step,
                           {.qkv_bias = bias,
                            .output_bias = bias,
                            .projection_norms = true,
                            .rope = rope,
                            .window = window});
  x = Add(x, RmsNorm(layer["post_attention_layernorm"], y));
  return Add(x, RmsNorm(layer["post_feedforward_layernorm"], GatedMlp(layer["mlp"], x)));
}

Value* Olmo2(const Module& model, Step& step) {
  Value* rope = RopeAngles(model.config(), step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) x = Block(layer, x, step, rope, 0);
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

Value* Olmo3(const Module& model, Step& step) {
  // transformers gives the sliding layers this base, whatever rope_theta says.
  const RopePair ropes =
      RopeAnglesByLayerType(model.config(), Json::Parse("5e5", "defaults"), step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    const int64_t window = Window(layer, (layer.layer() + 1) % 4 != 0);
    x = Block(layer, x, step, window > 0 ? ropes.local : ropes.global, window);
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 50304, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
  "rms_norm_eps": 1e-5, "rope_theta": 1e4, "eos_token_id": 50279})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "olmo2",
           .classes = {"Olmo2ForCausalLM"},
           .defaults = {kDefaults},
           .decoder = Olmo2},
          {.model_type = "olmo3",
           .classes = {"Olmo3ForCausalLM"},
           .defaults = {kDefaults, R"({"rope_theta": 5e5, "sliding_window": 4096})"},
           .decoder = Olmo3}};
}

}  // namespace hvm::hf::olmo
