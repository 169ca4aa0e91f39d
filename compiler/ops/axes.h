// Axes, and the lists that have an entry for each: shapes and positions. Everywhere in ops/, a
// negative axis counts from the end.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/dim.h"

namespace hvm::ops {

// `axis` in [0, rank). Throws GraphError if it is out of range.
int ResolveAxis(int64_t axis, int rank);
// The same, in ascending order. Throws GraphError if one is repeated, too.
std::vector<int64_t> ResolveAxes(std::vector<int64_t> axes, int rank);
// first, first + 1, ... rank - 1.
std::vector<int64_t> AxesFrom(int first, int rank);

// A shape or a position with `value` along `axis`.
std::vector<ir::Dim> With(std::vector<ir::Dim> dims, int axis, const ir::Dim& value);
// Its entries from `begin` up to `end`, or up to the last.
std::vector<ir::Dim> Part(const std::vector<ir::Dim>& dims, int begin, int end);
std::vector<ir::Dim> Part(const std::vector<ir::Dim>& dims, int begin);
std::vector<ir::Dim> Join(std::vector<ir::Dim> front, const std::vector<ir::Dim>& back);

}  // namespace hvm::ops
