#include "compiler/frontend/encoder/encoder.h"

#include <algorithm>
#include <limits>

#include "compiler/frontend/encoder/pooling.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

bool HasScores(const Json& config) {
  return std::ranges::any_of(config["architectures"].Items(), [](const Json& name) {
    return name.Text().ends_with("ForSequenceClassification");
  });
}

int64_t LabelCount(const Json& config) {
  if (const int64_t named = std::ssize(config["id2label"].Keys()); named > 0) return named;
  return config["num_labels"] ? config["num_labels"].Size() : 2;
}

int64_t PositionCount(const EncoderBody& body, const Json& config) {
  const int64_t rows = config["max_position_embeddings"].Size();
  if (!body.skips_positions) return rows;
  const Json padding = config["pad_token_id"];
  if (padding.Integer() < 0 || padding.Integer() >= rows - 1)
    padding.Fail("which leaves no positions");
  return rows - padding.Integer() - 1;
}

}  // namespace

Encoder BuildEncoder(const std::string& folder, const EncoderBody& body, const Module& model) {
  const Json& config = model.config();
  for (const char* flag : {"is_decoder", "add_cross_attention"}) {
    if (config[flag].Flag()) config[flag].Refuse();
  }
  if (const Json kind = config["position_embedding_type"]; kind && kind.Text() != "absolute")
    kind.Refuse();
  int64_t context = PositionCount(body, config);
  if (const Json limit =
          Json::ReadIfPresent(folder + "/sentence_bert_config.json")["max_seq_length"]) {
    context = std::min(context, limit.Size());
  }

  Encoder encoder{.model = {.kind = schema::LanguageModel::Kind::kEncoder,
                            .context_length = static_cast<int32_t>(context),
                            .vocabulary = static_cast<int32_t>(config["vocab_size"].Size())}};
  ir::Graph& graph = *encoder.module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  const ir::TensorType tokens{DType::kI32,
                              {ir::Dim::Symbol("batch", {1, ir::kUnbounded}),
                               ir::Dim::Symbol("sequence", {1, context}, 128)}};
  Value* x = body.embed(model, graph.AddInput(schema::encoder::kInputIds, tokens));
  Value* mask = ops::Cast(graph.AddInput(schema::encoder::kAttentionMask, tokens), DType::kBool);
  Value* bias = ops::Where(ops::Unsqueeze(mask, {1, 2}), ops::Scalar(graph, 0, DType::kF32),
                           ops::Scalar(graph, std::numeric_limits<float>::lowest(), DType::kF32));
  x = body.encode(model, x, bias);
  if (HasScores(config)) {
    x = body.classify(model, ops::Squeeze(ops::Slice(x, 1, 0, 1), {1}), LabelCount(config));
    graph.AddOutput(schema::encoder::kScores, ops::Cast(x, DType::kF32));
  } else {
    graph.AddOutput(schema::encoder::kEmbedding, Pool(folder, ops::Cast(x, DType::kF32), mask));
  }
  return encoder;
}

}  // namespace hvm::hf
