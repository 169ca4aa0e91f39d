// The attribute that the attention operators share.
#pragma once

#include "compiler/frontend/onnx/call.h"

namespace hvm::onnx {

// `scale`, which by default is 1 / sqrt of the size of q's last axis.
double ReadScale(Call& call, const ir::Value* q);

}  // namespace hvm::onnx
