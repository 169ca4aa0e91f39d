// BERT, and RoBERTa, which numbers its positions otherwise and names its head otherwise.
#include "compiler/frontend/models/prelude.h"
#include "compiler/ops/constants.h"
#include "schema/language_model.h"

namespace hvm::hf::bert {
namespace {

Value* Norm(const Module& self, Value* x) {
  return LayerNorm(self["LayerNorm"], x, self.config()["layer_norm_eps"].Real());
}

Value* Dense(const Module& self, Value* x, const char* size = "hidden_size") {
  return Linear(self["dense"], x, self.config()[size].Size(), true);
}

Value* Embeddings(const Module& self, Value* ids, Value* types, Value* positions) {
  const Json& config = self.config();
  Value* x = EmbedTokens(self["word_embeddings"], ids);
  x = Add(x, Embed(self["token_type_embeddings"], types, config["type_vocab_size"].Size()));
  x = Add(x,
          Embed(self["position_embeddings"], positions, config["max_position_embeddings"].Size()));
  return Norm(self, x);
}

int64_t RobertaContext(const Json& config) {
  const int64_t rows = config["max_position_embeddings"].Size();
  const Json padding = config["pad_token_id"];
  if (padding.Integer() < 0 || padding.Integer() >= rows - 1)
    padding.Fail("which leaves no positions");
  return rows - padding.Integer() - 1;
}

Value* Encode(const Module& model, Value* x, Value* bias) {
  const Json positions = model.config()["position_embedding_type"];
  if (positions && positions.Text() != "absolute") positions.Refuse();
  const Activation activation = FindActivation(model.config()["hidden_act"]);
  for (const Module& layer : model.Layers("encoder.layer")) {
    const Module self = layer["attention.self"];
    Value* y = BidirectionalAttention(self["query"], self["key"], self["value"], x, bias);
    x = Norm(layer["attention.output"], Add(x, Dense(layer["attention.output"], y)));
    y = activation(Dense(layer["intermediate"], x, "intermediate_size"));
    x = Norm(layer["output"], Add(x, Dense(layer["output"], y)));
  }
  return x;
}

Value* Bert(const Module& model, Texts& texts) {
  Value* ids = texts.ids();
  Value* types = model.config()["type_vocab_size"].Size() > 1
                     ? ids->graph->AddInput(schema::encoder::kTokenTypeIds, ids->type)
                     : ops::ScalarLike(ids, 0);
  Value* x = Embeddings(model["embeddings"], ids, types, texts.Places());
  return Encode(model, x, texts.padding_bias());
}

Value* Roberta(const Module& model, Texts& texts) {
  Value* positions = texts.PlacesPast(model.config()["pad_token_id"].Integer());
  Value* x = Embeddings(model["embeddings"], texts.ids(), ops::ScalarLike(positions, 0), positions);
  return Encode(model, x, texts.padding_bias());
}

Value* BertHead(const Module& model, Value* first, int64_t labels) {
  return Linear(model["classifier"], ops::Tanh(Dense(model["pooler"], first)), labels, true);
}

Value* RobertaHead(const Module& model, Value* first, int64_t labels) {
  const Module head = model["classifier"];
  return Linear(head["out_proj"], ops::Tanh(Dense(head, first)), labels, true);
}

constexpr const char* kDefaults = R"({
  "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "type_vocab_size": 2, "layer_norm_eps": 1e-12, "pad_token_id": 1})";

}  // namespace

std::vector<Family> Families() {
  const EncoderBody roberta{Roberta, RobertaHead};
  return {{.model_type = "bert",
           .classes = {"BertModel", "BertForMaskedLM", "BertForPreTraining",
                       "BertForSequenceClassification"},
           .defaults = {kDefaults},
           .embedding = "word_embeddings",
           .unneeded = {"pooler", "cls"},
           .encoder = {Bert, BertHead}},
          {.model_type = "roberta",
           .classes = {"RobertaModel", "RobertaForMaskedLM", "RobertaForSequenceClassification"},
           .defaults = {kDefaults, R"({"vocab_size": 50265})"},
           .embedding = "word_embeddings",
           .unneeded = {"pooler", "lm_head"},
           .context = RobertaContext,
           .encoder = roberta},
          {.model_type = "xlm-roberta",
           .classes = {"XLMRobertaModel", "XLMRobertaForMaskedLM",
                       "XLMRobertaForSequenceClassification"},
           .defaults = {kDefaults},
           .embedding = "word_embeddings",
           .unneeded = {"pooler", "lm_head"},
           .context = RobertaContext,
           .encoder = roberta}};
}

}  // namespace hvm::hf::bert
