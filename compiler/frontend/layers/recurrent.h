// The layers that take attention's place in a hybrid decoder, and keep a state of a fixed size.
#pragma once

#include <cstdint>

#include "compiler/frontend/layers/activation.h"
#include "compiler/frontend/layers/module.h"
#include "compiler/frontend/layers/step.h"

namespace hvm::hf {

// Whether the layer is one of these. `recurs` is the family's rule, which layer_types overrides.
bool IsRecurrent(const Module& layer, bool recurs);

// A depthwise Conv1d along the sequence, of x[T, channels] and the `taps` - 1 tokens before.
ir::Value* CausalConv(const Module& self, ir::Value* x, Step& step, int64_t taps, bool bias);

// How a checkpoint stores a delta net's projections.
enum class DeltaProjections : uint8_t {
  kApart,      // in_proj_qkv, in_proj_z, in_proj_b and in_proj_a.
  kByKeyHead,  // in_proj_qkvz and in_proj_ba, in which the outputs of each key head lie together.
};

// Gated DeltaNet, with the sizes linear_num_key_heads and so on.
ir::Value* GatedDeltaNet(const Module& self, ir::Value* x, Step& step, DeltaProjections stored);

struct MambaOptions {
  int64_t heads;
  int64_t head_size;
  int64_t groups;  // Of heads that share B and C, and a norm.
  int64_t state_size;
  int64_t taps;
  bool conv_bias;
  bool bias;  // Of the projections.
  Activation activation;
  Json step_limits;  // The least and the largest time step, or null.
};

ir::Value* Mamba2(const Module& self, ir::Value* x, Step& step, const MambaOptions& options);

}  // namespace hvm::hf
