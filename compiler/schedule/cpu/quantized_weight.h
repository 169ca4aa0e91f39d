// A quantised weight in the form that quantized_product.hpp reads.
#pragma once

#include "compiler/schedule/schedule.h"
#include "compiler/weights/encoding.h"

namespace hvm::schedule::cpu {

Packed PackQuantized(const ir::Value& weight, ir::Encoding encoding, int width);

}  // namespace hvm::schedule::cpu
