// A quantised weight in the form that quantized_block.cuh reads.
#pragma once

#include "compiler/schedule/schedule.h"
#include "compiler/weights/encoding.h"

namespace hvm::schedule::cuda {

inline constexpr int kPanelWidth = 16;

// `half` is the type that the kernel unpacks it to.
Packed PackQuantized(const ir::Value& weight, ir::Encoding encoding, DType half);

}  // namespace hvm::schedule::cuda
