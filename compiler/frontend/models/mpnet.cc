// MPNet: RoBERTa with no token types, and with T5's bias for the distance from a query to a key.
#include <bit>

#include "compiler/frontend/models/prelude.h"
#include "compiler/ops/gather.h"

namespace hvm::hf::mpnet {
namespace {

// These hold whatever the configuration says.
constexpr int64_t kPaddingId = 1;
constexpr int64_t kBucketsEachWay = 16;
constexpr int64_t kFarthest = 128;

// Each of the first distances has a bucket of its own. Then the distance doubles every two.
int64_t Bucket(int64_t key_less_query) {
  const auto distance = static_cast<uint64_t>(std::abs(key_less_query));
  const auto place = static_cast<int64_t>(
      distance < kBucketsEachWay / 2 ? distance : std::bit_width(distance * distance) + 1);
  return std::min(place, kBucketsEachWay - 1) + (key_less_query > 0 ? kBucketsEachWay : 0);
}

// f32[heads, sequence, sequence]
Value* DistanceBias(const Module& self, const Texts& texts) {
  ir::Graph& graph = *texts.ids()->graph;
  const Json rows = self.config()["relative_attention_num_buckets"];
  if (rows.Size() < 2 * kBucketsEachWay) rows.Refuse();
  const int64_t heads = self.config()["num_attention_heads"].Size();
  std::vector<ir::Expr> buckets;
  for (int64_t i = -kFarthest; i <= kFarthest; ++i) buckets.push_back(ir::Integer(Bucket(i)));
  self.Enter(graph);
  Value* table = ops::Gather(self.Parameter(graph, "weight", {rows.Size(), heads}),
                             graph.AddElements({DType::kI64, {std::ssize(buckets)}}, buckets), 0);
  const ir::Dim length = texts.ids()->dim(1);
  return graph.Define("distance_bias", {ops::Cast(table, DType::kF32)},
                      {DType::kF32, {heads, length, length}},
                      [](const auto& in, const ir::Position& at) {
                        const ir::Dim row = ir::Max(at[2] - at[1] + kFarthest, 0);
                        return in[0]({ir::Min(row, 2 * kFarthest), at[0]});
                      });
}

Value* Norm(const Module& self, Value* x) {
  return LayerNorm(self["LayerNorm"], x, self.config()["layer_norm_eps"].Real());
}

Value* Dense(const Module& self, Value* x, const char* size = "hidden_size") {
  return Linear(self, x, self.config()[size].Size(), true);
}

Value* Encode(const Module& model, Texts& texts) {
  const Json& config = model.config();
  const Activation activation = FindActivation(config["hidden_act"]);
  const Module embeddings = model["embeddings"];
  Value* x = EmbedTokens(embeddings["word_embeddings"], texts.ids());
  x = Norm(embeddings, Add(x, Embed(embeddings["position_embeddings"], texts.PlacesPast(kPaddingId),
                                    config["max_position_embeddings"].Size())));
  Value* bias =
      Add(DistanceBias(model["encoder.relative_attention_bias"], texts), texts.padding_bias());
  for (const Module& layer : model.Layers("encoder.layer")) {
    const Module self = layer["attention.attn"];
    Value* y = BidirectionalAttention(self["q"], self["k"], self["v"], x, bias);
    x = Norm(layer["attention"], Add(x, Dense(self["o"], y)));
    y = activation(Dense(layer["intermediate.dense"], x, "intermediate_size"));
    x = Norm(layer["output"], Add(x, Dense(layer["output.dense"], y)));
  }
  return x;
}

Value* Head(const Module& model, Value* first, int64_t labels) {
  const Module head = model["classifier"];
  return Linear(head["out_proj"], ops::Tanh(Dense(head["dense"], first)), labels, true);
}

int64_t Context(const Json& config) {
  const Json rows = config["max_position_embeddings"];
  if (rows.Size() <= kPaddingId + 1) rows.Fail("which leaves no positions");
  return rows.Size() - kPaddingId - 1;
}

constexpr const char* kDefaults = R"({
  "vocab_size": 30527, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
  "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512,
  "layer_norm_eps": 1e-12, "relative_attention_num_buckets": 32})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "mpnet",
           .classes = {"MPNetModel", "MPNetForMaskedLM", "MPNetForSequenceClassification"},
           .defaults = {kDefaults},
           .embedding = "word_embeddings",
           .unneeded = {"pooler", "lm_head"},
           .context = Context,
           .encoder = {Encode, Head}}};
}

}  // namespace hvm::hf::mpnet
