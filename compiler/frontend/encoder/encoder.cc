#include "compiler/frontend/encoder/encoder.h"

#include <limits>

#include "compiler/frontend/encoder/pooling.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "schema/language_model.h"

namespace hvm::hf {

using ir::Value;

ir::Module BuildEncoder(const EncoderBody& body, const Module& model, int64_t context,
                        int64_t labels, const SentenceModel& sentences) {
  const Json& config = model.config();
  for (const char* flag : {"is_decoder", "add_cross_attention", "is_causal"}) {
    if (config[flag].Flag()) config[flag].Refuse();
  }
  if (const Json kind = config["position_embedding_type"]; kind && kind.Text() != "absolute")
    kind.Refuse();

  ir::Module module;
  ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  const ir::TensorType tokens{DType::kI32,
                              {ir::Dim::Symbol("batch", {1, ir::kUnbounded}),
                               ir::Dim::Symbol("sequence", {1, context}, 128)}};
  Value* x = body.embed(model, graph.AddInput(schema::encoder::kInputIds, tokens));
  Value* mask = ops::Cast(graph.AddInput(schema::encoder::kAttentionMask, tokens), DType::kBool);
  Value* bias = ops::Where(ops::Unsqueeze(mask, {1, 2}), ops::Scalar(graph, 0, DType::kF32),
                           ops::Scalar(graph, std::numeric_limits<float>::lowest(), DType::kF32));
  x = body.encode(model, x, bias);
  if (labels > 0) {
    x = body.classify(model, ops::Squeeze(ops::Slice(x, 1, 0, 1), {1}), labels);
    graph.AddOutput(schema::encoder::kScores, ops::Cast(x, DType::kF32));
  } else {
    graph.AddOutput(schema::encoder::kEmbedding, Pool(sentences, ops::Cast(x, DType::kF32), mask));
  }
  return module;
}

}  // namespace hvm::hf
