#include "compiler/ir/shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hvm::ir {
namespace {

std::vector<Dim> Part(const std::vector<Dim>& dims, size_t begin, size_t end) {
  return {dims.begin() + static_cast<ptrdiff_t>(begin), dims.begin() + static_cast<ptrdiff_t>(end)};
}

}  // namespace

Dim ElementCount(const Shape& shape) {
  Dim count = 1;
  for (const Dim& extent : shape) count = count * extent;
  return count;
}

std::optional<std::vector<int64_t>> StaticShape(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Dim& extent : shape) {
    if (!extent.constant()) return std::nullopt;
    sizes.push_back(extent.offset());
  }
  return sizes;
}

Position NewPosition(const Shape& shape) {
  Position position;
  for (const Dim& extent : shape) {
    position.push_back(extent == 1 ? 0 : Dim::Variable(absl::StrCat("i", position.size()), extent));
  }
  return position;
}

Dim Flatten(const Position& position, const Shape& shape) {
  Dim index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index = index * shape[axis] + position.at(axis);
  return Recombine(index);
}

Position Unflatten(const Dim& index, const Shape& shape) {
  Position position(shape.size());
  const size_t outermost =
      std::ranges::find_if(shape, [](const Dim& extent) { return extent != 1; }) - shape.begin();
  Dim rest = index;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    position[axis] = axis == outermost ? rest : rest % shape[axis];
    rest = rest / shape[axis];
  }
  return position;
}

// Runs of axes with equal products map onto each other alone, which keeps the indices simple.
Position Reposition(const Position& position, const Shape& from, const Shape& to) {
  for (size_t i = 1; i < from.size(); ++i) {
    for (size_t j = 1; j < to.size(); ++j) {
      if (ElementCount(Part(from, i, from.size())) != ElementCount(Part(to, j, to.size())))
        continue;
      Position outer = Reposition(Part(position, 0, i), Part(from, 0, i), Part(to, 0, j));
      const Position inner = Reposition(Part(position, i, from.size()), Part(from, i, from.size()),
                                        Part(to, j, to.size()));
      outer.insert(outer.end(), inner.begin(), inner.end());
      return outer;
    }
  }
  return Unflatten(Flatten(position, from), to);
}

std::string ToString(const Shape& shape) {
  const auto format = [](std::string* text, const Dim& dim) { *text += ToString(dim); };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", format), "]");
}

std::string ToString(const TensorType& type) { return Name(type.dtype) + ToString(type.shape); }

}  // namespace hvm::ir
