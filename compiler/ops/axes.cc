#include "compiler/ops/axes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/ir/graph.h"

namespace hvm::ops {

using ir::Dim;

int ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw ir::GraphError(absl::StrCat("axis ", axis, " is out of range for rank ", rank));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int64_t> ResolveAxes(std::vector<int64_t> axes, int rank) {
  for (int64_t& axis : axes) axis = ResolveAxis(axis, rank);
  std::ranges::sort(axes);
  if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end()) {
    throw ir::GraphError(absl::StrCat("axis ", *twice, " is named twice"));
  }
  return axes;
}

std::vector<int64_t> AxesFrom(int first, int rank) {
  std::vector<int64_t> axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

std::vector<Dim> With(std::vector<Dim> dims, int axis, const Dim& value) {
  dims[ResolveAxis(axis, static_cast<int>(dims.size()))] = value;
  return dims;
}

std::vector<Dim> Part(const std::vector<Dim>& dims, int begin, int end) {
  const int rank = static_cast<int>(dims.size());
  const int first = begin < 0 ? begin + rank : begin;
  const int last = end < 0 ? end + rank : end;
  if (first < 0 || first > last || last > rank) {
    throw ir::GraphError(absl::StrCat("the shape ", ir::ToString(dims), " has too few axes"));
  }
  return {dims.begin() + first, dims.begin() + last};
}

std::vector<Dim> Part(const std::vector<Dim>& dims, int begin) {
  return Part(dims, begin, static_cast<int>(dims.size()));
}

std::vector<Dim> Join(std::vector<Dim> front, const std::vector<Dim>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace hvm::ops
