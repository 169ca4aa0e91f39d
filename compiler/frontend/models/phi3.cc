// Phi-3 and Phi-4: Llama with its projections stored joined, partial RoPE and LongRoPE.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::phi3 {
namespace {

Value* Attention(const Module& self, Value* x, Step& step, Value* rope) {
  const Heads heads = Heads::FromConfig(self.config());
  const Json window = self.config()["sliding_window"];
  Value* qkv = Linear(self["qkv_proj"], x, (heads.queries + (2 * heads.keys)) * heads.size, false);
  Value* y = AttendHeads(self, qkv, step, {.rope = rope, .window = window ? window.Size() : 0});
  return Linear(self["o_proj"], y, x->dim(-1).offset(), false);
}

Value* Phi3(const Module& model, Step& step) {
  // Early files have this name for LongRoPE, and transformers takes it so.
  const Json scaling = RopeParameters(model.config());
  if (const Json type = scaling["rope_type"].Or(scaling["type"]); type && type.Text() == "yarn")
    type.Fail(R"(which is not supported; if LongRoPE is meant, write "longrope")");
  Value* rope = RopeAngles(model.config(), step.positions(), /*partial=*/true);
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, Attention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step, rope));
    x = Add(
        x, GatedMlp(layer["mlp"], RmsNorm(layer["post_attention_layernorm"], x), {.joined = true}));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 4096,
  "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "rope_theta": 1e4,
  "eos_token_id": 32000})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "phi3",
           .classes = {"Phi3ForCausalLM"},
           .defaults = {kDefaults},
           .decoder = Phi3}};
}

}  // namespace hvm::hf::phi3
