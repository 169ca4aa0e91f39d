// Turns a spelled-out layer, RMS, group or instance norm into one "normalize", which reads its
// input once and keeps its statistics in f32. They differ only in their axes and in whether they
// center:
//
//   c / sqrt(mean(c * c) + epsilon), where c is x - mean(x), or x
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> RecognizeNorms(const ir::Graph& graph);

}  // namespace hvm::passes
