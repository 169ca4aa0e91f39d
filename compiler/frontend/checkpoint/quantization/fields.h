// Codes that lie packed in bytes or words.
#pragma once

#include <cstdint>

#include "compiler/ir/constant.h"

namespace hvm::hf {

// The fields of one row, from the lowest bits of its first byte up. A field may span two words.
struct Fields {
  int bits;
  int64_t count;
  bool is_interleaved = false;  // AWQ's: a word has the even ones of eight, and then the odd ones.
  int less = 0;                 // Is taken from each,
  int kept_bits = 8;            // and then so many bits are kept.
};

// The pending u8[rows, count], from a matrix of any type with room for that in each row.
ir::ConstantPtr Unpacked(const ir::ConstantPtr& packed, const Fields& fields);

}  // namespace hvm::hf
