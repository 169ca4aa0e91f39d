#include "compiler/weights/blocked.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/weights/channels.h"

namespace hvm::weights {
namespace {

float FloatAt(const ir::Bytes& floats, int64_t index) {
  float value;
  std::memcpy(&value, &floats.span[index * sizeof(value)], sizeof(value));
  return value;
}

bool IsAllZero(const ir::ConstantPtr& matrix) {
  const ir::Bytes floats = Converted(matrix, DType::kF32, /*transposed=*/false)->Read();
  return std::ranges::all_of(floats.span, [](std::byte byte) { return byte == std::byte{0}; });
}

GridType GridTypeOf(DType scales) {
  if (scales == DType::kF32) return GridType::kF32;
  if (scales == DType::kF16) return GridType::kF16;
  return scales == DType::kBF16 ? GridType::kBF16 : GridType::kEitherHalf;
}

// A blocked matrix as channels that run along one of its axes.
class BlockedChannels {
 public:
  BlockedChannels(const BlockedMatrix& matrix, int axis, const Format& format)
      : format_(format),
        depth_(matrix.codes.bytes->type().shape[axis].offset()),
        block_depth_(matrix.block[axis]),
        block_width_(matrix.block[1 - axis]),
        blocks_(matrix.scales->type().shape[axis].offset()),
        factor_(matrix.factor) {
    const auto bytes = std::make_shared<const ir::Constant>(
        ir::TensorType{DType::kU8, matrix.codes.bytes->type().shape}, matrix.codes.bytes->Read());
    const bool transposed = axis == 0;
    codes_ = Converted(bytes, DType::kU8, transposed)->Read();
    scales_ = Converted(matrix.scales, DType::kF32, transposed)->Read();
    if (matrix.zero_points) zeros_ = Converted(matrix.zero_points, DType::kF32, transposed)->Read();
  }

  Channel operator()(int64_t index) const {
    const int64_t first_block = index / block_width_ * blocks_;
    Channel channel = {.scale = factor_ * (blocks_ == 1 ? FloatAt(scales_, first_block) : 1)};
    channel.groups.reserve((depth_ + kGroupSize - 1) / kGroupSize);
    for (int64_t start = 0; start < depth_; start += kGroupSize) {
      Group& group = channel.groups.emplace_back();
      const int64_t size = std::min<int64_t>(kGroupSize, depth_ - start);
      std::memcpy(group.codes.data(), &codes_.span[index * depth_ + start], size);
      for (int64_t k = 0; k < size && format_.grid_size > 0; k += format_.grid_size) {
        const int64_t block = first_block + (start + k) / block_depth_;
        group.grids[k / format_.grid_size] = {blocks_ == 1 ? 1 : FloatAt(scales_, block),
                                              zeros_.span.empty() ? 0 : FloatAt(zeros_, block)};
      }
    }
    return channel;
  }

 private:
  Format format_;
  int64_t depth_;
  int64_t block_depth_;
  int64_t block_width_;
  int64_t blocks_;  // Along one channel. The scale of an only block is the channel's.
  float factor_;
  // With a row for each channel, or for each block of them.
  ir::Bytes codes_;
  ir::Bytes scales_;
  ir::Bytes zeros_;
};

std::optional<Channels> ChannelsAlong(const BlockedMatrix& matrix, int axis) {
  // The difference of two floats need not be exact in two bytes.
  if (matrix.zero_points && matrix.codes.code.exponent_bits > 0) return std::nullopt;
  const ir::Shape& shape = matrix.codes.bytes->type().shape;
  const int64_t depth = shape[axis].offset();
  Format format = {.code = matrix.codes.code,
                   .shift = matrix.zero_points ? Shift::kZeroPoint : Shift::kNone};
  if (matrix.block[axis] < depth) {
    format.grid_size = static_cast<int>(std::gcd(matrix.block[axis], kGroupSize));
    format.grid_type = GridTypeOf(matrix.scales->type().dtype);
    if (format.grid_size < kSmallestGrid) return std::nullopt;
  } else if (matrix.zero_points) {
    format.grid_size = kGroupSize;
  }
  return Channels{format, depth, shape[1 - axis].offset(),
                  [=]() -> ReadChannel { return BlockedChannels(matrix, axis, format); }};
}

}  // namespace

ir::ConstantPtr ValuesOf(const Codes& codes) {
  const auto look_up = [codes] {
    std::vector<uint16_t> table(size_t{1} << codes.code.bits);
    for (size_t code = 0; code < table.size(); ++code) {
      table[code] = FloatToF16(codes.code.Value(static_cast<uint8_t>(code)));
    }
    const ir::Bytes bytes = codes.bytes->Read();
    std::vector<std::byte> values(bytes.span.size() * sizeof(uint16_t));
    for (size_t i = 0; i < bytes.span.size(); ++i) {
      std::memcpy(&values[i * sizeof(uint16_t)], &table.at(static_cast<size_t>(bytes.span[i])),
                  sizeof(uint16_t));
    }
    return ir::Bytes::Own(std::move(values));
  };
  return std::make_shared<const ir::Constant>(
      ir::TensorType{DType::kF16, codes.bytes->type().shape}, look_up);
}

ir::ConstantPtr Dequantized(DType dtype, BlockedMatrix matrix) {
  if (matrix.zero_points && IsAllZero(matrix.zero_points)) matrix.zero_points = nullptr;
  const ir::Shape& shape = matrix.codes.bytes->type().shape;
  const ir::Position at = ir::NewPosition(shape);
  const ir::Position block = {at[0] / matrix.block[0], at[1] / matrix.block[1]};
  std::vector<ir::ConstantPtr> operands;
  const auto load = [&](const ir::ConstantPtr& operand, const ir::Position& position) {
    operands.push_back(operand);
    const int index = static_cast<int>(operands.size()) - 1;
    return ir::Cast(ir::Load(index, operand->type().dtype, position), DType::kF32);
  };
  ir::Expr weight = load(ValuesOf(matrix.codes), at);
  if (matrix.zero_points) weight = weight - load(matrix.zero_points, block);
  weight = weight * load(matrix.scales, block);
  if (matrix.factor != 1) weight = weight * ir::Float(matrix.factor);
  return WithChannels(ir::Evaluate({dtype, shape}, {at, weight}, std::move(operands)),
                      ChannelsAlong(matrix, 0), ChannelsAlong(matrix, 1));
}

}  // namespace hvm::weights
