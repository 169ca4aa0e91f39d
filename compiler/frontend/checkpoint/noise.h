// Seeded noise in place of a model's weights, for timing. Each tensor's depends on its name.
#pragma once

#include <string>

#include "compiler/frontend/checkpoint/quantization/config.h"
#include "compiler/ir/constant.h"

namespace hvm::hf {

// Matrices give `gain` times the size of what they multiply, scales lie near 1 and biases near 0.
ir::ConstantPtr Noise(const std::string& name, const ir::TensorType& type, float gain);

// A matrix of [outputs, inputs], in the format that a checkpoint of that `scheme` would give if its
// floats were of the `stored` type.
ir::ConstantPtr QuantizedNoise(const std::string& name, const ir::TensorType& type,
                               const Scheme& scheme, DType stored, float gain);

}  // namespace hvm::hf
