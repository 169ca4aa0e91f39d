#include "compiler/weights/channels.h"

#include <cstring>
#include <memory>
#include <utility>

#include "compiler/ir/evaluator/block.h"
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

// Writes the weights of whole groups. `values` has what each code stands for.
void Unpack(const Format& format, const Channel& channel, const std::array<float, 256>& values,
            float* weights) {
  const int run = format.grid_size == 0 ? kGroupSize : format.grid_size;
  for (const Group& group : channel.groups) {
    for (int start = 0; start < kGroupSize; start += run) {
      const auto [step, shift] = format.grid_size == 0 ? Grid{1} : group.grids[start / run];
      for (const uint8_t bits : std::span(group.codes).subspan(start, run)) {
        const float code = values[bits];
        *weights++ = channel.scale *
                     (format.shift == Shift::kOffset ? step * code + shift : step * (code - shift));
      }
    }
  }
}

// [count, depth]
ir::Bytes FloatsOf(const Channels& channels, DType dtype) {
  std::array<float, 256> values = {};
  for (int code = 0; code < 1 << channels.format.code.bits; ++code) {
    values[code] = channels.format.code.Value(static_cast<uint8_t>(code));
  }
  const ReadChannel read = channels.open();
  const size_t row_bytes = channels.depth * ByteSize(dtype);
  const auto result = ir::AllocateLarge(channels.count * row_bytes);
  const auto fill = [&](int64_t begin, int64_t end) {
    const ir::Block row(DType::kF32, 1, static_cast<int>(channels.groups() * kGroupSize));
    for (int64_t n = begin; n < end; ++n) {
      Unpack(channels.format, read(n), values, row.data<float>());
      std::memcpy(&result[n * row_bytes], Convert(row, dtype).data(), row_bytes);
    }
  };
  ir::ShareAmongThreads(channels.count, channels.count * channels.depth, fill);
  return {{result.get(), channels.count * row_bytes}, result};
}

std::optional<Channels> FindChannels(const ir::Constant& matrix, bool along_rows) {
  const std::optional<ir::Permutation>& permutation = matrix.permutation();
  const auto* quantized =
      dynamic_cast<const QuantizedMatrix*>(permutation ? permutation->source.get() : &matrix);
  if (quantized == nullptr) return std::nullopt;
  if (permutation && permutation->compute.body->position != permutation->compute.axes) {
    ir::Position swapped = permutation->compute.axes;
    std::swap(swapped.end()[-2], swapped.back());
    if (permutation->compute.body->position != swapped) return std::nullopt;
    along_rows = !along_rows;
  }
  return along_rows ? quantized->rows : quantized->columns;
}

}  // namespace

std::optional<Channels> ChannelsOf(const ir::Constant& matrix) {
  return FindChannels(matrix, /*along_rows=*/false);
}

std::optional<Channels> RowsOf(const ir::Constant& matrix) {
  return FindChannels(matrix, /*along_rows=*/true);
}

ir::ConstantPtr Dequantized(DType dtype, Channels columns) {
  const ir::ConstantPtr rows = DequantizedRows(dtype, columns);
  return WithChannels(Converted(rows, dtype, /*transposed=*/true), std::move(columns));
}

ir::ConstantPtr DequantizedRows(DType dtype, Channels rows) {
  const auto floats = std::make_shared<const ir::Constant>(
      ir::TensorType{dtype, {rows.count, rows.depth}}, [=] { return FloatsOf(rows, dtype); });
  return WithChannels(floats, std::nullopt, std::move(rows));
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
