// Turns a spelled-out softmax or log-softmax into one operator. That reads its input once, and
// keeps the digits of a log-probability near 0, which log(1 + tiny) loses. With s = x - max(x):
//
//   exp(s) / sum(exp(s))        s - log(sum(exp(s)))
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> RecognizeSoftmax(const ir::Graph& graph);

}  // namespace hvm::passes
