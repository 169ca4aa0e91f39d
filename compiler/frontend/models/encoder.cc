#include "compiler/frontend/models/encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/layers/pooling.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/heads.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "schema/language_model.h"

namespace hvm::hf {
namespace {

using ir::Value;

// A family's names for its settings and modules.
struct Dialect {
  const char *hidden, *layers, *heads, *intermediate, *activation;
  const char *layer, *query, *key, *value, *output, *first_norm, *expand, *contract, *second_norm;
};

constexpr Dialect kBert = {"hidden_size",
                           "num_hidden_layers",
                           "num_attention_heads",
                           "intermediate_size",
                           "hidden_act",
                           "encoder.layer.",
                           "attention.self.query",
                           "attention.self.key",
                           "attention.self.value",
                           "attention.output.dense",
                           "attention.output.LayerNorm",
                           "intermediate.dense",
                           "output.dense",
                           "output.LayerNorm"};
constexpr Dialect kDistilBert = {"dim",
                                 "n_layers",
                                 "n_heads",
                                 "hidden_dim",
                                 "activation",
                                 "transformer.layer.",
                                 "attention.q_lin",
                                 "attention.k_lin",
                                 "attention.v_lin",
                                 "attention.out_lin",
                                 "sa_layer_norm",
                                 "ffn.lin1",
                                 "ffn.lin2",
                                 "output_layer_norm"};

constexpr const char* kDefaults = R"({
  "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "type_vocab_size": 2, "layer_norm_eps": 1e-12, "pad_token_id": 1,
  "dim": 768, "n_layers": 6, "n_heads": 12, "hidden_dim": 3072, "activation": "gelu"})";

struct EncoderFamily {
  const char* model_type;
  const Dialect* dialect;
  const char* defaults;   // Beside kDefaults.
  bool counts_positions;  // From after the padding token's id, and not counting that token.
  const char* head_dense;
  Activation head_activation;
  const char* head_output;
};

constexpr auto kEncoderFamilies = std::to_array<EncoderFamily>({
    {"bert", &kBert, R"({"vocab_size": 30522})", false, "pooler.dense", ops::Tanh, "classifier"},
    {"roberta", &kBert, R"({"vocab_size": 50265})", true, "classifier.dense", ops::Tanh,
     "classifier.out_proj"},
    {"xlm-roberta", &kBert, R"({"vocab_size": 30522})", true, "classifier.dense", ops::Tanh,
     "classifier.out_proj"},
    {"distilbert", &kDistilBert, R"({"vocab_size": 30522})", false, "pre_classifier", ops::Relu,
     "classifier"},
});

bool HasScores(const Json& config) {
  for (const Json& architecture : config["architectures"].Items()) {
    const std::string name = architecture.Text();
    if (name.ends_with("ForSequenceClassification")) return true;
    if (!name.ends_with("ForMaskedLM") && !name.ends_with("ForPreTraining") &&
        (!name.ends_with("Model") || name.ends_with("HeadModel"))) {
      architecture.Refuse();
    }
  }
  return false;
}

class Builder {
 public:
  Builder(const EncoderFamily& family, const Json& config, Layers& layers)
      : family_(family),
        names_(*family.dialect),
        config_(config),
        layers_(layers),
        hidden_(config[names_.hidden].Size()) {}

  int64_t FirstPosition() const {
    return family_.counts_positions ? config_["pad_token_id"].Integer() + 1 : 0;
  }

  Value* Embeddings(Value* ids) {
    Value* x =
        layers_.Embed(ids, "embeddings.word_embeddings", config_["vocab_size"].Size(), hidden_);
    if (&names_ == &kBert) {
      const int64_t kinds = config_["type_vocab_size"].Size();
      Value* types = kinds > 1 && !family_.counts_positions
                         ? ids->graph->AddInput(schema::encoder::kTokenTypeIds, ids->type)
                         : ops::ScalarLike(ids, 0);
      x = ops::Add(x, layers_.Embed(types, "embeddings.token_type_embeddings", kinds, hidden_));
    }
    x = ops::Add(x, layers_.Embed(Positions(ids), "embeddings.position_embeddings",
                                  config_["max_position_embeddings"].Size(), hidden_));
    return Normalize(x, "embeddings.LayerNorm");
  }

  // `bias` is [batch, 1, 1, sequence].
  Value* Layer(Value* x, Value* bias, int64_t index) {
    const std::string name = absl::StrCat(names_.layer, index, ".");
    const int64_t heads = config_[names_.heads].Size();
    if (hidden_ % heads != 0) config_[names_.heads].Fail("which does not divide the hidden size");
    const int64_t head_size = hidden_ / heads;
    Value* qkv = layers_.Linear(x,
                                {{name + names_.query, hidden_},
                                 {name + names_.key, hidden_},
                                 {name + names_.value, hidden_}},
                                true);
    const auto part = [&](int64_t i) {
      return ops::SplitHeads(ops::Slice(qkv, 2, i * hidden_, hidden_), heads);
    };
    // In this order, so that the graph does not depend on how a C++ compiler orders arguments.
    const std::array<Value*, 3> parts = {part(0), part(1), part(2)};
    Value* y =
        ops::Attend(parts[0], parts[1], parts[2], bias, 1 / std::sqrt(head_size), /*causal=*/false);
    y = layers_.Linear(ops::MergeHeads(y), {{name + names_.output, hidden_}}, true);
    x = Normalize(ops::Add(x, y), name + names_.first_norm);
    y = layers_.Linear(x, {{name + names_.expand, config_[names_.intermediate].Size()}}, true);
    y = layers_.Linear(FindActivation(config_[names_.activation])(y),
                       {{name + names_.contract, hidden_}}, true);
    return Normalize(ops::Add(x, y), name + names_.second_norm);
  }

  Value* Scores(Value* x) {
    const auto named = static_cast<int64_t>(config_["id2label"].Keys().size());
    const int64_t labels =
        named > 0 ? named : (config_["num_labels"] ? config_["num_labels"].Size() : 2);
    x = layers_.Linear(ops::Squeeze(ops::Slice(x, 1, 0, 1), {1}), {{family_.head_dense, hidden_}},
                       true);
    return layers_.Linear(family_.head_activation(x), {{family_.head_output, labels}}, true);
  }

 private:
  Value* Normalize(Value* x, const std::string& name) {
    return layers_.Normalize(x, name, Norm::kLayer,
                             &names_ == &kBert ? config_["layer_norm_eps"].Real() : 1e-12);
  }

  Value* Positions(Value* ids) const {
    if (!family_.counts_positions)
      return ops::Range(ops::ScalarLike(ids, 0), ops::ScalarLike(ids, 1), ids->dim(1));
    Value* padding = ops::ScalarLike(ids, config_["pad_token_id"].Real());
    Value* counted = ops::Cast(ops::Not(ops::Equal(ids, padding)), ids->dtype());
    return ops::Add(ops::Mul(ops::CumSum(counted, 1, false, false), counted), padding);
  }

  const EncoderFamily& family_;
  const Dialect& names_;
  const Json& config_;
  Layers& layers_;
  int64_t hidden_;
};

}  // namespace

std::vector<std::string> EncoderTypes() {
  std::vector<std::string> types;
  for (const EncoderFamily& family : kEncoderFamilies) types.emplace_back(family.model_type);
  return types;
}

Encoder BuildEncoder(const std::string& folder, const Json& config, Layers& layers) {
  const EncoderFamily& family =
      *std::ranges::find(kEncoderFamilies, config["model_type"].Text(), &EncoderFamily::model_type);
  const Json settings = config.WithDefaults(Json::Parse(family.defaults, "defaults"))
                            .WithDefaults(Json::Parse(kDefaults, "defaults"));
  // transformers takes BERT's names as aliases of a dialect's own, and lets them win.
  for (const auto name : {&Dialect::hidden, &Dialect::layers, &Dialect::heads}) {
    const std::string own = family.dialect->*name;
    if (const Json alias = config[kBert.*name]; alias && alias.Size() != settings[own].Size()) {
      alias.Fail("which differs from '" + own + "'");
    }
  }
  for (const char* flag : {"is_decoder", "add_cross_attention"}) {
    if (settings[flag].Flag()) settings[flag].Refuse();
  }
  if (const Json kind = settings["position_embedding_type"]; kind && kind.Text() != "absolute")
    kind.Refuse();
  Builder builder(family, settings, layers);

  Encoder encoder{.vocabulary = settings["vocab_size"].Size(),
                  .context = settings["max_position_embeddings"].Size() - builder.FirstPosition()};
  if (encoder.context < 1) settings["pad_token_id"].Fail("which leaves no positions");
  if (const Json limit =
          Json::ReadIfPresent(folder + "/sentence_bert_config.json")["max_seq_length"]) {
    encoder.context = std::min(encoder.context, limit.Size());
  }
  ir::Graph& graph = *encoder.module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  const ir::TensorType tokens{DType::kI32,
                              {ir::Dim::Symbol("batch", {1, ir::kUnbounded}),
                               ir::Dim::Symbol("sequence", {1, encoder.context}, 128)}};
  Value* x = builder.Embeddings(graph.AddInput(schema::encoder::kInputIds, tokens));
  Value* mask = ops::Cast(graph.AddInput(schema::encoder::kAttentionMask, tokens), DType::kBool);
  Value* bias = ops::Where(ops::Unsqueeze(mask, {1, 2}), ops::Scalar(graph, 0, DType::kF32),
                           ops::Scalar(graph, std::numeric_limits<float>::lowest(), DType::kF32));
  const int64_t layer_count = LayerCount(settings[family.dialect->layers]);
  for (int64_t i = 0; i < layer_count; ++i) x = builder.Layer(x, bias, i);
  if (HasScores(settings)) {
    graph.AddOutput(schema::encoder::kScores, ops::Cast(builder.Scores(x), DType::kF32));
  } else {
    graph.AddOutput(schema::encoder::kEmbedding, Pool(folder, ops::Cast(x, DType::kF32), mask));
  }
  return encoder;
}

}  // namespace hvm::hf
