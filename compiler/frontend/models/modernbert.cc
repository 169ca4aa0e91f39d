// ModernBERT: a decoder's parts in an encoder. It has RoPE, norms before each branch, a gated MLP,
// and local attention in most layers.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::modernbert {
namespace {

Value* Norm(const Module& self, Value* x) {
  return LayerNorm(self, x, self.config()["norm_eps"].Real(), self.config()["norm_bias"].Flag());
}

Value* Attention(const Module& layer, Value* x, Texts& texts, const RopePair& ropes) {
  const Json& config = layer.config();
  const int64_t hidden = config["hidden_size"].Size();
  const bool bias = config["attention_bias"].Flag();
  const bool local =
      Slides(layer, layer.layer() % config["global_attn_every_n_layers"].Size() != 0);
  const int64_t reach = config["sliding_window"] ? config["sliding_window"].Size()
                                                 : config["local_attention"].Size() / 2;
  const Module self = layer["attn"];
  Value* y = AttendHeads(self, Linear(self["Wqkv"], x, 3 * hidden, bias), texts,
                         {.rope = local ? ropes.local : ropes.global,
                          .window = local ? reach + 1 : 0,
                          .causal = false});
  return Linear(self["Wo"], y, hidden, bias);
}

Value* Encode(const Module& model, Texts& texts) {
  const Json& config = model.config();
  for (const char* key : {"rope_scaling", "head_dim", "num_key_value_heads"}) {
    if (config[key].is_set()) config[key].Refuse();
  }
  const RopePair ropes =
      RopeAnglesByLayerType(config.With("rope_theta", config["global_rope_theta"]),
                            config["local_rope_theta"], texts.positions());
  Value* x = Norm(model["embeddings.norm"],
                  EmbedTokens(model["embeddings.tok_embeddings"], texts.tokens()));
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x,
            Attention(layer, layer.layer() == 0 ? x : Norm(layer["attn_norm"], x), texts, ropes));
    x = Add(x, GatedMlpOf({{layer["mlp.Wi"], 2 * config["intermediate_size"].Size()}},
                          layer["mlp.Wo"], Norm(layer["mlp_norm"], x),
                          FindActivation(config["hidden_activation"]), config["mlp_bias"].Flag()));
  }
  return Norm(model["final_norm"], x);
}

Value* Head(const Module& model, Value* pooled, int64_t labels) {
  const Json& config = model.config();
  Value* x = Linear(model["head.dense"], pooled, config["hidden_size"].Size(),
                    config["classifier_bias"].Flag());
  x = Norm(model["head.norm"], FindActivation(config["classifier_activation"])(x));
  return Linear(model["classifier"], x, labels, true);
}

bool ClassifiesMean(const Json& config) {
  const Json pooling = config["classifier_pooling"];
  if (pooling.Text() != "cls" && pooling.Text() != "mean") pooling.Refuse();
  return pooling.Text() == "mean";
}

constexpr const char* kDefaults = R"({
  "vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152, "num_hidden_layers": 22,
  "num_attention_heads": 12, "hidden_activation": "gelu", "max_position_embeddings": 8192,
  "norm_eps": 1e-5, "global_attn_every_n_layers": 3, "local_attention": 128,
  "global_rope_theta": 1.6e5, "local_rope_theta": 1e4, "classifier_pooling": "cls",
  "classifier_activation": "gelu"})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "modernbert",
           .classes = {"ModernBertModel", "ModernBertForMaskedLM",
                       "ModernBertForSequenceClassification"},
           .defaults = {kDefaults},
           .embedding = "tok_embeddings",
           .unneeded = {"head", "decoder"},
           .encoder = {Encode, Head, ClassifiesMean}}};
}

}  // namespace hvm::hf::modernbert
