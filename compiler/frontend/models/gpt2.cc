// GPT-2: learned positions, layer norms, biases everywhere, and an MLP with no gate.
#include <cmath>

#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::gpt2 {
namespace {

Value* Norm(const Module& self, Value* x) {
  return LayerNorm(self, x, self.config()["layer_norm_epsilon"].Real());
}

Value* Attention(const Module& self, Value* x, Step& step) {
  const Json& config = self.config();
  const int64_t hidden = config["hidden_size"].Size();
  const Heads heads = Heads::FromConfig(config);
  if (heads.queries * heads.size != hidden)
    config["num_attention_heads"].Fail("which does not divide n_embd");
  if (heads.keys != heads.queries) config["num_key_value_heads"].Refuse();
  double scale = config["scale_attn_weights"].Flag() ? 1 / std::sqrt(heads.size) : 1;
  if (config["scale_attn_by_inverse_layer_idx"].Flag())
    scale /= static_cast<double>(self.layer() + 1);
  Value* qkv = TransposedLinear(self["c_attn"], x, 3 * hidden);
  return TransposedLinear(self["c_proj"], AttendHeads(self, qkv, step, {.scale = scale}), hidden);
}

Value* Mlp(const Module& self, Value* x) {
  const Json& config = self.config();
  const int64_t hidden = config["hidden_size"].Size();
  x = TransposedLinear(self["c_fc"], x, config["n_inner"] ? config["n_inner"].Size() : 4 * hidden);
  return TransposedLinear(self["c_proj"], FindActivation(config["activation_function"])(x), hidden);
}

Value* Gpt2(const Module& model, Step& step) {
  const Json& config = model.config();
  if (config["add_cross_attention"].Flag()) config["add_cross_attention"].Refuse();
  Value* x = EmbedTokens(model["wte"], step.tokens());
  x = Add(x, Embed(model["wpe"], step.positions(), config["max_position_embeddings"].Size()));
  for (const Module& layer : model.Layers("h")) {
    x = Add(x, Attention(layer["attn"], Norm(layer["ln_1"], x), step));
    x = Add(x, Mlp(layer["mlp"], Norm(layer["ln_2"], x)));
  }
  return LmHead(model, Norm(model["ln_f"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
  "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": true,
  "tie_word_embeddings": true, "eos_token_id": 50256})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "gpt2",
           .classes = {"GPT2LMHeadModel"},
           .defaults = {kDefaults},
           .aliases = {{"hidden_size", "n_embd"},
                       {"max_position_embeddings", "n_positions"},
                       {"num_attention_heads", "n_head"},
                       {"num_hidden_layers", "n_layer"}},
           .embedding = "wte",
           .unneeded = {"attn.bias", "attn.masked_bias"},
           .decoder = Gpt2}};
}

}  // namespace hvm::hf::gpt2
