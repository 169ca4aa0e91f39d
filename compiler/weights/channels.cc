#include "compiler/weights/channels.h"

#include <cstring>
#include <memory>
#include <utility>

#include "compiler/ir/evaluator/bulk.h"

namespace hvm::weights {
namespace {

struct QuantizedMatrix : ir::Constant {
  QuantizedMatrix(const ir::ConstantPtr& floats, std::optional<Channels> columns,
                  std::optional<Channels> rows)
      : Constant(floats->type(), [floats] { return floats->Read(); }),
        columns(std::move(columns)),
        rows(std::move(rows)) {}

  std::optional<Channels> columns;
  std::optional<Channels> rows;
};

float WeightAt(const Format& format, const Channel& channel, int64_t k) {
  const Group& group = channel.groups[k / kGroupSize];
  const float code = format.code.Value(group.codes[k % kGroupSize]);
  if (format.grid_size == 0) return channel.scale * code;
  const auto [step, shift] = group.grids[k % kGroupSize / format.grid_size];
  return channel.scale *
         (format.shift == Shift::kOffset ? step * code + shift : step * (code - shift));
}

// f32[count, depth]
ir::Bytes FloatsOf(const Channels& channels) {
  const ReadChannel read = channels.open();
  const size_t bytes = channels.count * channels.depth * sizeof(float);
  const auto result = ir::AllocateLarge(bytes);
  const auto fill = [&](int64_t begin, int64_t end) {
    for (int64_t n = begin; n < end; ++n) {
      const Channel channel = read(n);
      for (int64_t k = 0; k < channels.depth; ++k) {
        const float weight = WeightAt(channels.format, channel, k);
        std::memcpy(result.get() + (n * channels.depth + k) * sizeof(weight), &weight,
                    sizeof(weight));
      }
    }
  };
  ir::ShareAmongThreads(channels.count, channels.count * channels.depth, fill);
  return {{result.get(), bytes}, result};
}

}  // namespace

std::optional<Channels> ChannelsOf(const ir::Constant& matrix) {
  const std::optional<ir::Permutation>& permutation = matrix.permutation();
  const auto* quantized =
      dynamic_cast<const QuantizedMatrix*>(permutation ? permutation->source.get() : &matrix);
  if (quantized == nullptr) return std::nullopt;
  const bool swapped =
      permutation && permutation->compute.body->position != permutation->compute.axes;
  return swapped ? quantized->rows : quantized->columns;
}

ir::ConstantPtr Dequantized(DType dtype, Channels columns) {
  const auto rows = std::make_shared<const ir::Constant>(
      ir::TensorType{DType::kF32, {columns.count, columns.depth}},
      [columns] { return FloatsOf(columns); });
  return WithChannels(Converted(rows, dtype, /*transposed=*/true), std::move(columns));
}

ir::ConstantPtr WithChannels(const ir::ConstantPtr& floats, std::optional<Channels> columns,
                             std::optional<Channels> rows) {
  return std::make_shared<const QuantizedMatrix>(floats, std::move(columns), std::move(rows));
}

Channels Concat(const std::vector<Channels>& parts) {
  Channels whole = {parts.front().format, parts.front().depth, 0};
  for (const Channels& part : parts) whole.count += part.count;
  whole.open = [parts]() -> ReadChannel {
    std::vector<ReadChannel> readers;
    readers.reserve(parts.size());
    for (const Channels& part : parts) readers.push_back(part.open());
    return [parts, readers](int64_t index) {
      size_t part = 0;
      while (index >= parts[part].count) index -= parts[part++].count;
      return readers[part](index);
    };
  };
  return whole;
}

ir::ConstantPtr Converted(const ir::ConstantPtr& matrix, DType dtype, bool transposed) {
  ir::Shape shape = matrix->type().shape;
  if (transposed) std::swap(shape[0], shape[1]);
  const ir::Position at = ir::NewPosition(shape);
  const ir::Position from = transposed ? ir::Position{at[1], at[0]} : at;
  return ir::Evaluate({dtype, shape}, {at, ir::Load(0, matrix->type().dtype, from)}, {matrix});
}

}  // namespace hvm::weights
