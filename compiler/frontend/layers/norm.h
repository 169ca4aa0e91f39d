// Norms over the last axis, with their weights.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/frontend/layers/linear.h"
#include "compiler/frontend/layers/module.h"

namespace hvm::hf {

// What an RMS norm's weight holds.
enum class Gain : uint8_t {
  kWhole,
  kLessOne,  // Gemma's.
};

ir::Value* LayerNorm(const Module& self, ir::Value* x, double epsilon, bool bias = true);

// These take their epsilon from rms_norm_eps.
ir::Value* RmsNorm(const Module& self, ir::Value* x, Gain gain = Gain::kWhole);
// One norm of x[tokens, heads, size], with a module's weight for each run of heads.
ir::Value* RmsNormOfHeads(const std::vector<Projection>& runs, ir::Value* x, Gain gain);

}  // namespace hvm::hf
