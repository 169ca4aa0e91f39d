// DistilBERT: BERT with no token types, under other names.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::distilbert {
namespace {

Value* Norm(const Module& self, Value* x) { return LayerNorm(self, x, 1e-12); }

Value* Dense(const Module& self, Value* x, const char* size = "hidden_size") {
  return Linear(self, x, self.config()[size].Size(), true);
}

Value* Embeddings(const Module& self, const Texts& texts) {
  const int64_t rows = self.config()["max_position_embeddings"].Size();
  Value* x = EmbedTokens(self["word_embeddings"], texts.ids());
  return Norm(self["LayerNorm"], Add(x, Embed(self["position_embeddings"], texts.Places(), rows)));
}

Value* Encode(const Module& model, Texts& texts) {
  Value* x = Embeddings(model["embeddings"], texts);
  const Activation activation = FindActivation(model.config()["activation"]);
  for (const Module& layer : model.Layers("transformer.layer")) {
    const Module self = layer["attention"];
    Value* y = BidirectionalAttention(self["q_lin"], self["k_lin"], self["v_lin"], x,
                                      texts.padding_bias());
    x = Norm(layer["sa_layer_norm"], Add(x, Dense(self["out_lin"], y)));
    y = activation(Dense(layer["ffn.lin1"], x, "hidden_dim"));
    x = Norm(layer["output_layer_norm"], Add(x, Dense(layer["ffn.lin2"], y)));
  }
  return x;
}

Value* Head(const Module& model, Value* first, int64_t labels) {
  return Linear(model["classifier"], ops::Relu(Dense(model["pre_classifier"], first)), labels,
                true);
}

constexpr const char* kDefaults = R"({
  "vocab_size": 30522, "dim": 768, "n_layers": 6, "n_heads": 12, "hidden_dim": 3072,
  "activation": "gelu", "max_position_embeddings": 512})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "distilbert",
           .classes = {"DistilBertModel", "DistilBertForMaskedLM",
                       "DistilBertForSequenceClassification"},
           .defaults = {kDefaults},
           .aliases = {{"hidden_size", "dim"},
                       {"num_attention_heads", "n_heads"},
                       {"num_hidden_layers", "n_layers"}},
           .embedding = "word_embeddings",
           .unneeded = {"vocab_transform", "vocab_layer_norm", "vocab_projector"},
           .encoder = {Encode, Head}}};
}

}  // namespace hvm::hf::distilbert
