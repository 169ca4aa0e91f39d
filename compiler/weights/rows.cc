#include "compiler/weights/rows.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/ir/evaluator/bulk.h"
#include "compiler/weights/channels.h"

namespace hvm::weights {
namespace {

// The least format that holds the weights of both.
std::optional<Format> CommonFormat(const Format& a, const Format& b) {
  const bool are_whole = a.code.exponent_bits == 0 && b.code.exponent_bits == 0;
  if (a.code != b.code && !are_whole) return std::nullopt;
  if (a.shift != b.shift && std::min(a.shift, b.shift) != Shift::kNone) return std::nullopt;
  const auto [finer, coarser] = std::minmax(a.grid_size, b.grid_size);
  const auto [narrower, wider] = std::minmax(a.grid_type, b.grid_type);
  return Format{
      .code = a.code == b.code ? a.code : kI8,
      .grid_size = finer == 0 ? coarser : finer,
      .grid_type = narrower == wider || narrower == GridType::kEitherHalf ? wider : GridType::kF32,
      .shift = std::max(a.shift, b.shift)};
}

void WidenGroup(Group& group, const Format& from, const Format& to) {
  if (from.code == kI4 && to.code == kI8) {
    for (uint8_t& code : group.codes) code = static_cast<uint8_t>((code ^ 8) - 8);
  }
  const auto grids = group.grids;
  for (int i = 0; i < to.grids_in_group(); ++i) {
    group.grids[i] = from.grid_size == 0 ? Grid{1} : grids[i * to.grid_size / from.grid_size];
  }
}

Channels Widened(Channels channels, const Format& to) {
  if (channels.format == to) return channels;
  const Format from = std::exchange(channels.format, to);
  channels.open = [=, open = channels.open]() -> ReadChannel {
    return [=, read = open()](int64_t index) {
      Channel channel = read(index);
      for (Group& group : channel.groups) WidenGroup(group, from, to);
      return channel;
    };
  };
  return channels;
}

std::optional<Channels> PickCodes(const std::vector<ir::ConstantPtr>& parts, int64_t count,
                                  int64_t depth, const RowOrder& order) {
  std::vector<Channels> rows;
  std::optional<Format> format;
  for (const ir::ConstantPtr& part : parts) {
    const std::optional<Channels> own = RowsOf(*part);
    if (!own || own->depth != depth) return std::nullopt;
    format = CommonFormat(format.value_or(own->format), own->format);
    if (!format) return std::nullopt;
    rows.push_back(*own);
  }
  for (Channels& part : rows) part = Widened(part, *format);
  Channels picked = Concat(rows);
  picked.count = count;
  picked.open = [order, open = picked.open]() -> ReadChannel {
    return [order, read = open()](int64_t index) { return read(order(index)); };
  };
  return picked;
}

// It reads one part at a time, since each may have to be computed.
ir::Bytes PickBytes(const std::vector<ir::ConstantPtr>& parts, int64_t count, int64_t depth,
                    const RowOrder& order) {
  const size_t row_bytes = depth * ByteSize(parts.front()->type().dtype);
  std::vector<std::pair<int64_t, int64_t>> moves;  // From and to.
  for (int64_t row = 0; row < count; ++row) moves.emplace_back(order(row), row);
  std::ranges::sort(moves);
  const auto result = ir::AllocateLarge(count * row_bytes);
  auto next = moves.begin();
  int64_t first = 0;
  for (const ir::ConstantPtr& part : parts) {
    const int64_t end = first + part->count() / depth;
    const auto last = std::lower_bound(next, moves.end(), std::pair(end, int64_t{0}));
    const ir::Bytes bytes = next == last ? ir::Bytes() : part->Read();
    ir::ShareAmongThreads(last - next, (last - next) * depth, [&](int64_t begin, int64_t stop) {
      for (const auto& [from, to] : std::span(next + begin, next + stop)) {
        std::memcpy(&result[to * row_bytes], &bytes.span[(from - first) * row_bytes], row_bytes);
      }
    });
    next = last;
    first = end;
  }
  return {{result.get(), count * row_bytes}, result};
}

std::function<ir::Bytes()> Unsorted(const ir::ConstantPtr& sorted,
                                    const std::vector<int32_t>& order) {
  std::vector<int32_t> places(order.size());
  for (int32_t j = 0; j < std::ssize(order); ++j) places[order[j]] = j;
  return [matrix = PickColumns(sorted, places)] { return matrix->Read(); };
}

}  // namespace

ir::ConstantPtr PickRows(const std::vector<ir::ConstantPtr>& parts, const ir::Shape& shape,
                         RowOrder order) {
  if (!order && parts.size() == 1 && parts.front()->type().shape == shape) return parts.front();
  if (!order) order = std::identity();
  const int64_t depth = shape.back().offset();
  const int64_t count = ir::ElementCount(shape).offset() / depth;
  const auto floats =
      std::make_shared<const ir::Constant>(ir::TensorType{parts.front()->type().dtype, shape},
                                           [=] { return PickBytes(parts, count, depth, order); });
  std::optional<Channels> codes = PickCodes(parts, count, depth, order);
  return codes ? WithChannels(floats, std::nullopt, std::move(codes)) : floats;
}

ir::ConstantPtr PickColumns(const ir::ConstantPtr& matrix, const std::vector<int32_t>& order) {
  const DType dtype = matrix->type().dtype;
  const ir::ConstantPtr picked = PickRows({Converted(matrix, dtype, /*transposed=*/true)},
                                          {std::ssize(order), matrix->type().shape[0]},
                                          [order](int64_t column) { return order[column]; });
  return Converted(picked, dtype, /*transposed=*/true);
}

Shuffled::Shuffled(const ir::ConstantPtr& sorted, std::vector<int32_t> order)
    : Constant(sorted->type(), Unsorted(sorted, order)), sorted(sorted), order(std::move(order)) {}

}  // namespace hvm::weights
