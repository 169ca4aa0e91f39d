#include "compiler/weights/panels.h"

#include <bit>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "compiler/ir/evaluator/bulk.h"
#include "compiler/ir/graph.h"

namespace hvm::weights {
namespace {

// An unpacker only moves a code's bits, and would make a number of it.
void RefuseNan(const Code& code, const Channel& channel) {
  const auto magnitude = static_cast<uint8_t>((1 << (code.bits - 1)) - 1);
  uint8_t found = 0;
  for (const Group& group : channel.groups) {
    for (const uint8_t bits : group.codes) found |= (bits & magnitude) == magnitude ? 1 : 0;
  }
  if (found != 0) throw ir::GraphError("it holds a NaN, which a quantised weight may not");
}

struct Panels {
  Channels channels;
  int width;
  int64_t block_bytes;
  ArrangeBlock arrange;

  int64_t count = (channels.count + width - 1) / width;
  int64_t groups = channels.groups();
  int64_t scales_start = count * groups * block_bytes;
  int64_t bytes = scales_start + count * width * int64_t{sizeof(float)};

  void Write(const ReadChannel& read, int64_t panel, std::byte* to) const {
    std::vector<Channel> columns;
    for (int64_t index = panel * width; index < (panel + 1) * width; ++index) {
      const Channel& channel = columns.emplace_back(
          index < channels.count ? read(index) : Channel{.groups = std::vector<Group>(groups)});
      if (channels.format.code.has_nan) RefuseNan(channels.format.code, channel);
      std::memcpy(to + scales_start + index * sizeof(float), &channel.scale, sizeof(float));
    }
    std::vector<Group> block(width);
    for (int64_t group = 0; group < groups; ++group) {
      for (int i = 0; i < width; ++i) block[i] = columns[i].groups[group];
      arrange(block, to + (panel * groups + group) * block_bytes);
    }
  }

  ir::Bytes operator()() const {
    const ReadChannel read = channels.open();
    const auto result = ir::AllocateLarge(bytes);
    ir::ShareAmongThreads(count, channels.count * channels.depth, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) Write(read, panel, result.get());
    });
    return {{result.get(), static_cast<size_t>(bytes)}, result};
  }
};

}  // namespace

bool Packing::has_wide_grids() const {
  return format.grid_type != GridType::kEitherHalf &&
         format.grid_type != (half == DType::kF16 ? GridType::kF16 : GridType::kBF16);
}

int Packing::group_bytes() const {
  return kGroupSize * format.code.bits / 8 + 4 * format.grids_in_group() * grid_words();
}

std::array<uint32_t, 2> Packing::Words(const Grid& grid) const {
  if (has_wide_grids()) {
    return {std::bit_cast<uint32_t>(grid.step), std::bit_cast<uint32_t>(grid.shift)};
  }
  const auto narrow = half == DType::kF16 ? FloatToF16 : FloatToBF16;
  return {narrow(grid.step) | uint32_t{narrow(grid.shift)} << 16};
}

std::string Packing::KernelType() const {
  const Code& code = format.code;
  return absl::StrFormat("WeightFormat<%d, %d, %d, %d, %d, Shift(%d)>", code.bits, code.is_signed,
                         code.exponent_bits, format.grids_in_group(), has_wide_grids(),
                         static_cast<int>(format.shift));
}

ir::ConstantPtr InPanels(const Channels& channels, DType half, int width, ArrangeBlock arrange) {
  const int64_t block_bytes = int64_t{width} * Packing{channels.format, half}.group_bytes();
  const Panels panels = {channels, width, block_bytes, std::move(arrange)};
  return std::make_shared<const ir::Constant>(ir::TensorType{DType::kU8, {panels.bytes}}, panels);
}

}  // namespace hvm::weights
