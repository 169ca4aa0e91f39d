// Resampling along one axis. Every filter here is separable, so an image is resized axis by axis.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"
#include "compiler/ops/interpolate.h"

namespace hvm::ops {

struct Resampling {
  // Where an element of the result lies in the input. ONNX's Resize defines each.
  enum class Mapping : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kCrop,
    kHalfPixelForNearest,
  };
  // Which element is the nearest.
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp, kUpIfShrinking };

  Interpolation interpolation = Interpolation::kNearest;
  Mapping mapping = Mapping::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  double cubic_coefficient = kCubicCoefficient;
  bool antialias = false;        // Widens the filter when shrinking.
  bool exclude_outside = false;  // Otherwise the edge is repeated.
  double outside = 0;            // What kCrop finds beyond the input.
  // A bool. If it holds, the size stays as it is and the result is a copy, whatever the scale.
  ir::Expr copies = ir::Bool(false);
};

// "resize": x with `size` elements along `axis`. `scale` is an f32 scalar, or null for the ratio of
// the sizes. `region`, which only kCrop has, is f32[2]: a start and an end, as fractions of the
// axis. Only kNearest takes integers.
ir::Value* ResizeAxis(ir::Value* x, int axis, const ir::Dim& size, ir::Value* scale,
                      ir::Value* region, const Resampling& resampling);

}  // namespace hvm::ops
