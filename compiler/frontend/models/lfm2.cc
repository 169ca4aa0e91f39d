// LFM2: in most layers, a gated short convolution takes attention's place.
#include <algorithm>

#include "compiler/frontend/layers/recurrent.h"
#include "compiler/frontend/models/prelude.h"
#include "compiler/ops/views.h"

namespace hvm::hf::lfm2 {
namespace {

Value* GatedConv(const Module& self, Value* x, Step& step) {
  const bool bias = self.config()["conv_bias"].Flag();
  const int64_t hidden = x->dim(-1).offset();
  Value* all = Linear(self["in_proj"], x, 3 * hidden, bias);
  const auto third = [&](int64_t i) { return ops::Slice(all, 1, i * hidden, hidden); };
  Value* y = CausalConv(self["conv"], ops::Mul(third(0), third(2)), step,
                        self.config()["conv_L_cache"].Size(), bias);
  return Linear(self["out_proj"], ops::Mul(third(1), y), hidden, bias);
}

int64_t MlpSize(const Json& config) {
  const int64_t given = config["block_ff_dim"].Or(config["intermediate_size"]).Size();
  if (!config["block_auto_adjust_ff_dim"].Flag()) return given;
  const int64_t size = 2 * given / 3;
  const Json multiplier = config["block_ffn_dim_multiplier"];
  if (!multiplier) return size;
  const double scaled = multiplier.Positive() * static_cast<double>(size);
  if (scaled < 1 || scaled > INT32_MAX) multiplier.Fail("which gives the MLP no possible size");
  const int64_t unit = config["block_multiple_of"].Size();
  return (static_cast<int64_t>(scaled) + unit - 1) / unit * unit;
}

bool Convolves(const Module& layer) {
  const Json attending = layer.config()["full_attn_idxs"];
  const auto is_layer = [&](const Json& index) { return index.Integer() == layer.layer(); };
  return IsRecurrent(layer, attending && std::ranges::none_of(attending.Items(), is_layer));
}

Value* Lfm2(const Module& model, Step& step) {
  const Json& config = model.config();
  const AttentionOptions attention = {.head_norms = Gain::kWhole,
                                      .rope = RopeAngles(config, step.positions()),
                                      .names = {"q_layernorm", "k_layernorm", "out_proj"}};
  const int64_t size = MlpSize(config);
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    Value* y = RmsNorm(layer["operator_norm"], x);
    x = Add(x, Convolves(layer) ? GatedConv(layer["conv"], y, step)
                                : SelfAttention(layer["self_attn"], y, step, attention));
    const Module mlp = layer["feed_forward"];
    x = Add(x, GatedMlpOf({{mlp["w1"], size}, {mlp["w3"], size}}, mlp["w2"],
                          RmsNorm(layer["ffn_norm"], x), Silu, false));
  }
  return LmHead(model, RmsNorm(model["embedding_norm"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000,
  "norm_eps": 1e-5, "rope_theta": 1e6, "eos_token_id": 2, "tie_embedding": true, "conv_L_cache": 3,
  "block_multiple_of": 256, "block_ffn_dim_multiplier": 1, "block_auto_adjust_ff_dim": true})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "lfm2",
           .classes = {"Lfm2ForCausalLM"},
           .defaults = {kDefaults},
           .aliases = {{"rms_norm_eps", "norm_eps"}, {"tie_word_embeddings", "tie_embedding"}},
           .decoder = Lfm2}};
}

}  // namespace hvm::hf::lfm2
