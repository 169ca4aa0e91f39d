// What convolutions and pools share.
#pragma once

#include "compiler/frontend/onnx/call.h"
#include "compiler/ops/window.h"

namespace hvm::onnx {

// With `auto_pad` resolved for x. The kernel's shape is that of the weights, if there are any.
ops::Window ReadWindow(Call& call, const ir::Value* x, const ir::Value* weights);
// With `bias`, if there is one, along its channels.
ir::Value* AddBias(ir::Value* y, ir::Value* bias);

}  // namespace hvm::onnx
