#include "compiler/ops/resize.h"

#include <vector>

#include "compiler/ops/constants.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Value;
using Mapping = Resampling::Mapping;
using Rounding = Resampling::Rounding;

struct Axis {
  Dim from;
  Dim to;
  Expr scale;
  Expr start;  // Of the region.
  Expr end;
};

Expr SourceOf(const Dim& index, const Axis& axis, Mapping mapping) {
  const auto real = [&](const Dim& value) { return Real(value, axis.scale); };
  const Expr half = ir::Float(0.5);
  const Expr x = real(index);
  const Expr centred = (x + half) / axis.scale - half;
  const Expr single = ir::Equal(ir::Index(axis.to), ir::Index(1));
  const Expr last = real(axis.from - 1);
  switch (mapping) {
    case Mapping::kHalfPixel:
      return centred;
    case Mapping::kHalfPixelSymmetric:
      return centred + half * (real(axis.from) - real(axis.to) / axis.scale);
    case Mapping::kPytorchHalfPixel:
      return ir::Select(single, real(0), centred);
    case Mapping::kAlignCorners:
      return ir::Select(single, real(0), x * last / real(axis.to - 1));
    case Mapping::kAsymmetric:
      return x / axis.scale;
    case Mapping::kHalfPixelForNearest:
      return (x + half) / axis.scale;
    case Mapping::kCrop:
      break;
  }
  const Expr length = axis.end - axis.start;
  return axis.start * last +
         ir::Select(single, half * length * last, x * length * last / real(axis.to - 1));
}

Expr Nearest(const Expr& source, const Expr& scale, Rounding rounding) {
  const Expr down = ir::Call(Fn::kFloor, {source});
  const Expr up = ir::Call(Fn::kCeil, {source});
  switch (rounding) {
    case Rounding::kHalfDown:
      return ir::Select(ir::LessEqual(source - down, ir::Float(0.5)), down, up);
    case Rounding::kHalfUp:
      return ir::Select(ir::Less(source - down, ir::Float(0.5)), down, up);
    case Rounding::kDown:
      return down;
    case Rounding::kUp:
      return up;
    case Rounding::kUpIfShrinking:
      break;
  }
  return ir::Select(ir::Less(scale, ir::Float(1)), up, down);
}

// Whether enlarging by a whole factor just repeats each element.
bool Repeats(const Resampling& resampling) {
  if (resampling.interpolation != Interpolation::kNearest) return false;
  const Rounding rounding = resampling.rounding;
  if (resampling.mapping == Mapping::kAsymmetric) {
    return rounding == Rounding::kDown || rounding == Rounding::kUpIfShrinking;
  }
  return resampling.mapping == Mapping::kHalfPixel && rounding <= Rounding::kHalfUp;
}

// A filter of any width, whose weights are scaled to add up to 1.
Expr Filter(const Expr& source, const Axis& axis, const Resampling& resampling,
            const std::function<Expr(const Sample&)>& read) {
  Dim reach = resampling.interpolation == Interpolation::kLinear ? 1 : 2;
  Expr squeeze = ir::Float(1);
  if (resampling.antialias) {
    // The size may have been rounded up from the scale, by at most a half.
    reach = reach * ir::Max(ir::CeilDiv(2 * axis.from, ir::Max(2 * axis.to - 1, 1)), 1);
    squeeze = ir::Call(Fn::kMin, {axis.scale, squeeze});
  }
  const auto sample = [&](const Dim& i) {
    const Expr place = ir::Call(Fn::kFloor, {source}) + Real(i + 1 - reach, source);
    const Sample found = {place, WeightAt(resampling.interpolation, (place - source) * squeeze,
                                          resampling.cubic_coefficient)};
    return resampling.exclude_outside ? ZeroOutside({found}, axis.from).front() : found;
  };
  const Expr sum = ir::Reduce(Fn::kAdd, 2 * reach, [&](const Dim& i) { return read(sample(i)); });
  if (!resampling.antialias && !resampling.exclude_outside) return sum;
  const Expr weight =
      ir::Reduce(Fn::kAdd, 2 * reach, [&](const Dim& i) { return sample(i).weight; });
  return sum / ir::Cast(weight, sum->dtype);
}

}  // namespace

Value* ResizeAxis(Value* x, int axis, const Dim& size, Value* scale, Value* region,
                  const Resampling& resampling) {
  const Dim& from = x->dim(axis);
  const ir::Shape shape = With(x->shape(), axis, size);
  const std::optional<double> known = scale ? AsScalar(scale) : std::nullopt;
  const std::optional<int64_t> factor = (size / from).constant();
  if (factor > 0 && (!scale || known == *factor) && size == *factor * from && !region) {
    if (*factor == 1 && resampling.mapping != Mapping::kHalfPixelForNearest) return x;
    if (Repeats(resampling)) {
      return View("repeat", x, shape,
                  [&](const Position& at) { return With(at, axis, at[axis] / *factor); });
    }
  }
  x->graph->RequireLessEqual(ir::Min(size, 1), from, "an empty axis cannot be enlarged");

  const auto element = [&](const auto& in, const Position& at) {
    // A known scale is a literal, so that it is never stored in a narrower type.
    Axis sizes = {from, size, ir::Float(known.value_or(1))};
    if (!known) sizes.scale = scale ? in[1]({}) : Real(size, sizes.scale) / Real(from, sizes.scale);
    if (region) {
      sizes.start = in.back()({0});
      sizes.end = in.back()({1});
    }
    sizes.scale = ir::Select(resampling.copies, ir::Float(1), sizes.scale);
    const Expr source = ir::Select(resampling.copies, Real(at[axis], sizes.scale),
                                   SourceOf(at[axis], sizes, resampling.mapping));
    const auto blend = [&](const Samples& samples) {
      return Interpolate(in[0], x->shape(), at, axis, {samples});
    };
    Expr value;
    if (resampling.interpolation == Interpolation::kNearest) {
      value = ir::Bind(Nearest(source, sizes.scale, resampling.rounding), from, "",
                       [&](const Dim& index) { return in[0](With(at, axis, index)); });
    } else if (resampling.interpolation == Interpolation::kLinear && !resampling.antialias) {
      value = blend(SamplesAround(Interpolation::kLinear, source));
    } else {
      value = Filter(source, sizes, resampling, [&](const Sample& one) { return blend({one}); });
    }
    if (!region) return value;
    const Expr beyond = ir::Less(source, ir::Float(0)) | ir::Less(Real(from - 1, source), source);
    return ir::Select(beyond, ir::Literal(resampling.outside, value->dtype), value);
  };
  std::vector<Value*> operands = {x};
  if (scale && !known) operands.push_back(scale);
  if (region) operands.push_back(region);
  return x->graph->Define("resize", operands, {x->dtype(), shape}, element,
                          {{"axis", int64_t{axis}}});
}

}  // namespace hvm::ops
