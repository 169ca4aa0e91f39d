#include "compiler/ops/sample.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "schema/step.h"

namespace hvm::ops {

Sampled Sample(ir::Value* logits, const SamplingInputs& inputs) {
  if (logits->rank() != 2 || logits->dtype() != DType::kF32 ||
      logits->dim(1).constant().value_or(0) < 1) {
    throw ir::GraphError(absl::StrCat("the logits are ", ir::ToString(logits->type),
                                      ", but must be rows of f32 with a constant length"));
  }
  const ir::Dim& sequences = logits->dim(0);
  RequireType(inputs.reals, {DType::kF32, {sequences, schema::decoder::kRealColumns}},
              "sampling's real parameters");
  RequireType(inputs.integers, {DType::kI32, {sequences, schema::decoder::kIntegerColumns}},
              "sampling's integer parameters");
  RequireType(inputs.lengths, {DType::kI32, {sequences}}, "the lengths");
  RequireType(inputs.counts, {DType::kI32, {inputs.counts->dim(0), logits->dim(1)}},
              "the token counts");
  RequireType(inputs.bias_tokens, {DType::kI32, {inputs.bias_values->dim(0)}}, "the biased tokens");
  RequireType(inputs.bias_values, {DType::kF32, inputs.bias_tokens->shape()}, "the biases");
  ir::Node node = {.op = "sample",
                   .operands = {logits, inputs.reals, inputs.integers, inputs.lengths,
                                inputs.counts, inputs.bias_tokens, inputs.bias_values}};
  if (inputs.masks != nullptr) {
    const int64_t words = schema::decoder::MaskWords(logits->dim(1).offset());
    RequireType(inputs.mask_rows, {DType::kI32, {sequences}}, "the masks' rows");
    RequireType(inputs.masks, {DType::kI32, {inputs.masks->dim(0), words}}, "the masks");
    node.operands.insert(node.operands.end(), {inputs.mask_rows, inputs.masks});
  }
  const ir::Node* added = logits->graph->AddNode(
      std::move(node), {{DType::kI32, {sequences}}, {DType::kF32, {sequences}}});
  return {added->results[0], added->results[1]};
}

}  // namespace hvm::ops
