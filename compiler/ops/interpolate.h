// For definitions: reading a tensor between its elements. Coordinates are floats, and the centre of
// element i is at i.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// One element's share in a result, along one axis.
struct Sample {
  ir::Expr coordinate;  // A whole number. One outside the axis reads the nearest element.
  ir::Expr weight;
};
using Samples = std::vector<Sample>;

inline constexpr double kCubicCoefficient = -0.75;

// The weight of an element at `distance`, for kLinear or kCubic.
ir::Expr WeightAt(Interpolation interpolation, const ir::Expr& distance,
                  double cubic_coefficient = kCubicCoefficient);
// The one, two or four elements around `coordinate`. Of two nearest, the even one is taken.
Samples SamplesAround(Interpolation interpolation, const ir::Expr& coordinate);
// The same, as if there were zeros outside an axis of `size`.
Samples ZeroOutside(Samples samples, const ir::Dim& size);

// The weighted elements of x, combined. samples[i] replaces axis `first_axis` + i of `at`.
ir::Expr Interpolate(const ir::Operand& x, const ir::Shape& shape, const ir::Position& at,
                     int first_axis, const std::vector<Samples>& samples,
                     ir::Fn combine = ir::Fn::kAdd);

// `value` in the type of `like`.
ir::Expr Real(const ir::Dim& value, const ir::Expr& like);

}  // namespace hvm::ops
