// A quantised weight is a constant of floats that also knows its codes. A matmul takes the codes,
// a channel at a time. Anything else reads the floats, and so is right without knowing of formats.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/weights/format.h"

namespace hvm::weights {

struct Grid {
  float step = 0;
  float shift = 0;
};

struct Group {
  // In the low bits. Those beyond the channel's end stand for any number.
  std::array<uint8_t, kGroupSize> codes = {};
  std::array<Grid, kGroupSize / kSmallestGrid> grids = {};  // Format::grids_in_group() are used.
};

struct Channel {
  float scale = 0;
  std::vector<Group> groups;
};

// Several threads call it at once. Throws GraphError.
using ReadChannel = std::function<Channel(int64_t index)>;

// The columns of a [depth, count] matrix. They are pending, as any constant is.
struct Channels {
  Format format;
  int64_t depth;
  int64_t count;
  // The reader keeps its source in memory for as long as it lives.
  std::function<ReadChannel()> open;

  int64_t groups() const { return (depth + kGroupSize - 1) / kGroupSize; }
};

// Those of a quantised matrix, or of its pending transposition. Whatever else is folded from one is
// plain floats. A stack of matrices has those of each in turn.
std::optional<Channels> ChannelsOf(const ir::Constant& matrix);
// Likewise, the channels of its transpose.
std::optional<Channels> RowsOf(const ir::Constant& matrix);

// The matrix of floats that `columns` stand for, which knows them.
ir::ConstantPtr Dequantized(DType dtype, Channels columns);
// Its transpose.
ir::ConstantPtr DequantizedRows(DType dtype, Channels rows);

// The matrix `floats`, knowing that it is these `columns`, and its transpose these `rows`.
ir::ConstantPtr WithChannels(const ir::ConstantPtr& floats, std::optional<Channels> columns,
                             std::optional<Channels> rows = std::nullopt);

// One after another. They must have the same format and depth.
Channels Concat(const std::vector<Channels>& parts);

// The pending `matrix` in `dtype`, with its axes swapped if it is `transposed`.
ir::ConstantPtr Converted(const ir::ConstantPtr& matrix, DType dtype, bool transposed);

}  // namespace hvm::weights
