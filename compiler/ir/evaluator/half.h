// Conversions between f32 and the two-byte floats in bulk, which every weight may go through.
#pragma once

#include <cstdint>

#include "schema/dtype.h"

namespace hvm::ir {

// `half` is kF16 or kBF16.
void WidenHalves(DType half, const uint16_t* from, float* to, int count);
void NarrowToHalves(DType half, const float* from, uint16_t* to, int count);

}  // namespace hvm::ir
