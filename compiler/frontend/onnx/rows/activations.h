#pragma once

#include <deque>
#include <functional>
#include <string>

#include "compiler/ir/graph.h"

namespace hvm::onnx {

using Activation = std::function<ir::Value*(ir::Value*)>;

// One of those that a recurrent layer may name, in any case. It takes the parameters that it has
// from the front of the lists, or else their defaults.
Activation NamedActivation(const std::string& name, std::deque<double>& alphas,
                           std::deque<double>& betas);

}  // namespace hvm::onnx
