#include "compiler/schedule/cpu/quantized_weight.h"

#include <cstring>
#include <string>

#include "compiler/weights/quantized_panels.h"

namespace hvm::schedule::cpu {
namespace {

void ArrangeBytes(std::span<const ir::QuantizedGroup> groups, std::byte* block) {
  for (int k = 0; k < ir::kGroupSize; ++k) {
    for (const ir::QuantizedGroup& group : groups) *block++ = std::byte{group.codes[k]};
  }
}

// Rows of one word for each channel. A word holds successive codes from its low bits up.
void ArrangeWords(std::span<const ir::QuantizedGroup> groups, std::byte* block) {
  const auto append = [&](uint32_t word) {
    std::memcpy(block, &word, sizeof(word));
    block += sizeof(word);
  };
  for (const ir::QuantizedGroup& group : groups) {
    append(FloatToBF16(group.step) | uint32_t{FloatToBF16(group.offset)} << 16);
  }
  for (int k = 0; k < ir::kGroupSize; k += 8) {
    for (const ir::QuantizedGroup& group : groups) {
      uint32_t word = 0;
      for (int i = 0; i < 8; ++i) word |= uint32_t{group.codes[k + i]} << (4 * i);
      append(word);
    }
  }
}

}  // namespace

Packed PackQuantized(const ir::Value& weight, ir::Encoding encoding, int width) {
  return {&weight, std::string(ir::Name(encoding)) + " panels of " + std::to_string(width),
          ir::QuantizedPanels(weight.constant, encoding, width,
                              encoding == ir::Encoding::kInt4 ? ArrangeWords : ArrangeBytes)};
}

}  // namespace hvm::schedule::cpu
