#include "compiler/frontend/encoder/encoder.h"

#include "compiler/frontend/encoder/pooling.h"
#include "compiler/ops/axes.h"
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

  ir::Module module;
  ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  const ir::TensorType tokens{DType::kI32,
                              {ir::Dim::Symbol("batch", {1, ir::kUnbounded}),
                               ir::Dim::Symbol("sequence", {1, context}, 128)}};
  Value* ids = graph.AddInput(schema::encoder::kInputIds, tokens);
  Value* mask = graph.AddInput(schema::encoder::kAttentionMask, tokens);
  Texts texts(ids, ops::Cast(mask, DType::kBool));
  Value* x = body.encode(model, texts);
  x = ops::Reshape(x, ops::Join(tokens.shape, {x->dim(-1)}));
  if (labels > 0) {
    const bool mean = body.classifies_mean != nullptr && body.classifies_mean(config);
    Value* pooled = Pool(mean ? Pooling::kMean : Pooling::kFirst, x, texts.mask());
    x = body.classify(model, ops::Cast(pooled, x->dtype()), labels);
    graph.AddOutput(schema::encoder::kScores, ops::Cast(x, DType::kF32));
  } else {
    graph.AddOutput(schema::encoder::kEmbedding, Embedding(sentences, x, texts.mask()));
  }
  graph.Prune();
  return module;
}

}  // namespace hvm::hf
