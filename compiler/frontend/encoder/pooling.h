// The modules that sentence-transformers runs after a transformer.
#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace hvm::hf {

// f32[batch, sequence, hidden] and a bool[batch, sequence] mask to f32[batch, N], as the folder's
// modules.json says. Without one, it is the mean of the tokens.
ir::Value* Pool(const std::string& folder, ir::Value* x, ir::Value* mask);

}  // namespace hvm::hf
