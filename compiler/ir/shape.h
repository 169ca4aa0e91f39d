// Shapes, positions in them, and the types of tensors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/dim.h"
#include "schema/dtype.h"

namespace hvm::ir {

using Shape = std::vector<Dim>;
using Position = std::vector<Dim>;

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

Dim ElementCount(const Shape& shape);
std::optional<std::vector<int64_t>> StaticShape(const Shape& shape);
// A new variable for each axis, or 0 where the extent is 1.
Position NewPosition(const Shape& shape);
// Row-major, both.
Dim Flatten(const Position& position, const Shape& shape);
Position Unflatten(const Dim& index, const Shape& shape);
// The position in `to` of the element at `position` in `from`. The element counts must be equal.
Position Reposition(const Position& position, const Shape& from, const Shape& to);

std::string ToString(const Shape& shape);      // "[batch, 768]"
std::string ToString(const TensorType& type);  // "f32[batch, 768]"

}  // namespace hvm::ir
