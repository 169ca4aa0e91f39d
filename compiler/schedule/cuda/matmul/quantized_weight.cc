#include "compiler/schedule/cuda/matmul/quantized_weight.h"

#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "absl/strings/str_cat.h"
#include "compiler/weights/panels.h"
#include "compiler/weights/stack.h"

namespace hvm::schedule::cuda {
namespace {

using SixteenCodes = uint8_t __attribute__((vector_size(16)));
using FourWords = uint32_t __attribute__((vector_size(16)));

SixteenCodes Slice(const weights::Group& group, size_t slice) {
  SixteenCodes codes;
  std::memcpy(&codes, &group.codes[16 * slice], sizeof(codes));
  return codes;
}

SixteenCodes SecondHalf(SixteenCodes codes) {
  const auto words = std::bit_cast<FourWords>(codes);
  return std::bit_cast<SixteenCodes>(__builtin_shufflevector(words, words, 2, 3, 2, 3));
}

// Of their first halves.
FourWords Interleave(SixteenCodes a, SixteenCodes b) {
  return std::bit_cast<FourWords>(
      __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
}

// In the left operand of a tensor core, a lane has four pairs of neighbours along K: in its channel
// and in the one 8 further on, and then again 8 further along K. Four lanes share those channels.
void ArrangeOperands(const weights::Packing& packing, std::span<const weights::Group> groups,
                     std::byte* block) {
  const int bits = packing.format.code.bits;
  std::array<uint32_t, 256> words;
  for (size_t channel = 0; channel < 8; ++channel) {
    const auto deal = [&](size_t word, FourWords lanes) {
#pragma GCC unroll 4
      for (size_t l = 0; l < 4; ++l) {
        words[word / 4 * 128 + 4 * (4 * channel + l) + word % 4] = lanes[l];
      }
    };
#pragma GCC unroll 4
    for (size_t slice = 0; slice < 4; ++slice) {
      const SixteenCodes upper = Slice(groups[channel], slice);
      const SixteenCodes lower = Slice(groups[channel + 8], slice);
      if (bits == 4) {
        const SixteenCodes both = upper | lower << 4;
        deal(slice, Interleave(both, SecondHalf(both)));
      } else {
        deal(2 * slice, Interleave(upper, lower));
        deal(2 * slice + 1, Interleave(SecondHalf(upper), SecondHalf(lower)));
      }
    }
  }
  const size_t code_bytes = size_t{kPanelWidth} * weights::kGroupSize * bits / 8;
  std::memcpy(block, words.data(), code_bytes);
  block += code_bytes;

  const size_t grid_bytes = packing.grid_words() * sizeof(uint32_t);
  for (int grid = 0; grid < packing.format.grids_in_group(); ++grid) {
    for (size_t i = 0; i < kPanelWidth; ++i, block += grid_bytes) {
      std::memcpy(block, packing.Words(groups[i / 2 + i % 2 * 8].grids[grid]).data(), grid_bytes);
    }
  }
}

}  // namespace

void AddQuantizedWeight(codegen::ProblemWriter& problem, const fusion::MatmulView& view,
                        DType half) {
  const weights::Channels& channels = view.quantized.value();
  const weights::Packing packing = {channels.format, half};
  problem.AddType("Format", packing.KernelType());
  const auto pack = [=](const ir::ConstantPtr& matrix) {
    return InPanels(weights::ChannelsOf(*matrix).value(), half, kPanelWidth,
                    std::bind_front(ArrangeOperands, packing));
  };
  problem.AddPointer(
      "weight", DType::kU8,
      codegen::Packed{view.weight, absl::StrCat(Name(channels.format), " blocks for ", Name(half)),
                      weights::EachPart(view.weight->constant, pack)});
}

}  // namespace hvm::schedule::cuda
