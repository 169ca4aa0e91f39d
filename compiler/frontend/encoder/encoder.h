// The shell of every encoder: its inputs, and a classification head or else pooling.
#pragma once

#include <cstdint>

#include "compiler/frontend/encoder/sentence_model.h"
#include "compiler/frontend/family.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

// It takes up to `context` tokens, and gives scores unless there are no `labels`.
ir::Module BuildEncoder(const EncoderBody& body, const Module& model, int64_t context,
                        int64_t labels, const SentenceModel& sentences);

}  // namespace hvm::hf
