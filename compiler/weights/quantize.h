// Our own quantisers, one for each format that `--quantize` offers.
//
//   kInt8   codes from -127 to 127, and a channel's largest weight sets its scale
//   kFp8    likewise, with codes up to 448
//   kInt4   each group has the grid that SearchGrids finds
#pragma once

#include <span>

#include "compiler/weights/channels.h"

namespace hvm::weights {

// Throws GraphError for a weight that is not finite.
Channel Quantize(std::span<const float> weights, const Format& format);

// The pending quantisation of a [k, n] matrix of floats, of the same type.
ir::ConstantPtr Quantize(const ir::ConstantPtr& matrix, const Format& format);

}  // namespace hvm::weights
