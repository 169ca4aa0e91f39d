// Builds a decoder's two functions, as schema/language_model.h lays them down.
#pragma once

#include "compiler/frontend/models/decoder_families.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

inline constexpr int kPageSize = 16;

// `stored` is the type that the model will be stored in, and so the KV cache's.
ir::Module BuildDecoder(const DecoderSpec& spec, Layers& layers, DType stored);

}  // namespace hvm::hf
