// A group norm, or a long reduction of elements that lie apart, as the columns of
// [outer, positions, channels]. The channels are adjacent in memory.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/fusion/fused.h"

namespace hvm::fusion {

struct ColumnView {
  // Nothing, unless the group is such a one.
  static std::optional<ColumnView> Of(const Fused& fused);

  DType dtype;  // The compute type.
  ir::Dim outer, positions, channels;
  int64_t width = 1;              // The neighbouring channels that a norm takes together.
  double epsilon = 0;             // Of a norm.
  std::optional<ir::Fn> combine;  // Of a reduction.
  Reader x;                       // At {outer, position, channel}.
  Writer y;                       // Likewise, or at {outer, channel} for a reduction.
};

}  // namespace hvm::fusion
