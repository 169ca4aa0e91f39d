// The gated MLP: SwiGLU, GeGLU and their kin.
#pragma once

#include "compiler/frontend/layers/activation.h"
#include "compiler/frontend/layers/linear.h"
#include "compiler/frontend/layers/module.h"

namespace hvm::hf {

struct MlpOptions {
  bool bias = false;
  bool joined = false;              // Whether gate_proj and up_proj are stored as one gate_up_proj.
  Activation activation = nullptr;  // By default, hidden_act.
};

// down_proj(activation(gate_proj(x)) * up_proj(x)), which is intermediate_size wide.
ir::Value* GatedMlp(const Module& self, ir::Value* x, const MlpOptions& options = {});
// The same under other names. The first half of the outputs of `gate_and_up` is the gate.
ir::Value* GatedMlpOf(const std::vector<Projection>& gate_and_up, const Module& down, ir::Value* x,
                      Activation activation, bool bias);

}  // namespace hvm::hf
