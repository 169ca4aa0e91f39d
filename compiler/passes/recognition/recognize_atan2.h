#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

// Exporters spell atan2(y, x) as atan(y / x) with a correction where x < 0. That is NaN at the
// origin, where the model's own atan2 is 0. A vocoder takes the phase of silence there, and stays
// finite only under an FFT whose rounding errors never cancel. This gives the origin its 0.
std::unique_ptr<ir::Graph> RecognizeAtan2(const ir::Graph& graph);

}  // namespace hvm::passes
