#include "compiler/schedule/cpu/quantized_weight.h"

#include <cstring>
#include <functional>

#include "absl/strings/str_cat.h"
#include "compiler/weights/panels.h"
#include "compiler/weights/stack.h"

namespace hvm::schedule::cpu {
namespace {

// Rows with an entry for each channel: first the grids' words, and then the codes. Those of 4 bits
// lie eight to a word, from its low bits up.
void ArrangeRows(const weights::Packing& packing, std::span<const weights::Group> groups,
                 std::byte* block) {
  const auto append_row = [&](const auto& entry_of) {
    for (const weights::Group& group : groups) {
      const auto entry = entry_of(group);
      std::memcpy(block, &entry, sizeof(entry));
      block += sizeof(entry);
    }
  };
  for (int grid = 0; grid < packing.format.grids_in_group(); ++grid) {
    for (int word = 0; word < packing.grid_words(); ++word) {
      append_row([&](const auto& group) { return packing.Words(group.grids[grid])[word]; });
    }
  }
  if (packing.format.code.bits == 8) {
    for (int k = 0; k < weights::kGroupSize; ++k) {
      append_row([&](const auto& group) { return group.codes[k]; });
    }
    return;
  }
  for (int k = 0; k < weights::kGroupSize; k += 8) {
    append_row([&](const auto& group) {
      uint32_t word = 0;
      for (int i = 0; i < 8; ++i) word |= uint32_t{group.codes[k + i]} << (4 * i);
      return word;
    });
  }
}

}  // namespace

void AddQuantizedWeight(codegen::ProblemWriter& problem, const fusion::MatmulView& view,
                        int width) {
  const weights::Channels& channels = view.quantized.value();
  // A shift or a mask widens a bf16.
  const weights::Packing packing = {channels.format, DType::kBF16};
  problem.AddType("Format", packing.KernelType());
  const auto pack = [=](const ir::ConstantPtr& matrix) {
    return InPanels(weights::ChannelsOf(*matrix).value(), packing.half, width,
                    std::bind_front(ArrangeRows, packing));
  };
  problem.AddPointer(
      "quantized", DType::kU8,
      codegen::Packed{view.weight, absl::StrCat(Name(channels.format), " panels of ", width),
                      weights::EachPart(view.weight->constant, pack)});
}

}  // namespace hvm::schedule::cpu
