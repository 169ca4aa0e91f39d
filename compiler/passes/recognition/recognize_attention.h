// Turns softmax(q k') v into one "attention", which never stores the scores. Scales of q, of k and
// of the scores are gathered into one, and additive and Where masks into one bias. A bias that is
// provably zero, or provably the causal mask, is dropped.
//
// A row that is masked throughout by -inf gives 0, whether or not the model says so with IsNaN.
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> RecognizeAttention(const ir::Graph& graph);

}  // namespace hvm::passes
