// Operators that read an image at coordinates that come from data.
#include <vector>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/rows/windows.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/interpolate.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;
using ops::Interpolation;
using ops::Real;
using ops::Samples;

constexpr int64_t kMaxBinSamples = 1 << 15;

Expr Half(const Expr& x) { return x * ir::Float(0.5, x->dtype); }

void RequirePixels(const Value* x) {
  for (const Dim& size : ops::Part(x->shape(), 2)) {
    x->graph->RequireLessEqual(1, size, "an empty image cannot be sampled");
  }
}

// An axis as a grid sees it: -1 and 1 are the centres of its end elements, or their outer edges.
struct GridAxis {
  Dim size;
  bool align_corners;

  Expr Length(const Expr& like) const { return Real(align_corners ? size - 1 : size, like); }
  Expr Start(const Expr& like) const { return ir::Float(align_corners ? 0 : -0.5, like->dtype); }

  Expr ToCoordinate(const Expr& x) const { return Half((x + Real(1, x)) * Length(x)) + Start(x); }

  Expr ToGrid(const Expr& x) const {
    const Expr fraction = (x - Start(x)) / Length(x);
    return ir::Select(ir::Equal(Length(x), Real(0, x)), Real(-1, x),
                      fraction + fraction - Real(1, x));
  }

  Expr Reflect(const Expr& x) const {
    const Expr period = Length(x) + Length(x);
    const Expr phase = ir::Call(Fn::kRem, {ir::Call(Fn::kAbs, {x - Start(x)}), period});
    const Expr folded = ir::Call(Fn::kMin, {phase, period - phase}) + Start(x);
    return ir::Select(ir::Equal(period, Real(0, x)), Real(0, x), folded);
  }
};

enum class Padding : uint8_t { kZeros, kBorder, kReflection };

Samples GridSamples(const Expr& normalized, const GridAxis& axis, Interpolation interpolation,
                    Padding padding) {
  Expr coordinate = axis.ToCoordinate(normalized);
  if (padding == Padding::kReflection) coordinate = axis.Reflect(coordinate);
  Samples samples = ops::SamplesAround(interpolation, coordinate);
  if (padding == Padding::kZeros) return ops::ZeroOutside(samples, axis.size);
  if (padding == Padding::kReflection && interpolation == Interpolation::kCubic) {
    for (ops::Sample& sample : samples) sample.coordinate = axis.Reflect(sample.coordinate);
  }
  return samples;
}

Results GridSample(Call& call) {
  Value* x = call.Input(0);
  Value* grid = call.Input(1);
  RequireRank(grid, std::max(x->rank(), 3), "grid");
  RequirePixels(x);
  const int axes = x->rank() - 2;
  call.graph().RequireEqual(grid->dim(0), x->dim(0), "each image needs a grid");
  call.graph().RequireEqual(grid->dim(-1), axes, "each point needs a coordinate for each axis");
  if (!IsFloat(x->dtype())) throw ir::GraphError("sampling integers is not supported");
  const int mode = call.Choice("mode", {"linear", "bilinear", "cubic", "bicubic", "nearest"});
  const auto interpolation = static_cast<Interpolation>((mode / 2 + 1) % 3);
  const auto padding =
      static_cast<Padding>(call.Choice("padding_mode", {"zeros", "border", "reflection"}));
  const bool align_corners = call.Flag("align_corners");

  const auto element = [&](const auto& in, const Position& at) {
    std::vector<Samples> samples;
    for (int axis = 0; axis < axes; ++axis) {
      const Position point = ops::Join(ops::Join({at[0]}, ops::Part(at, 2)), {axes - 1 - axis});
      samples.push_back(
          GridSamples(in[1](point), {x->dim(axis + 2), align_corners}, interpolation, padding));
    }
    return ops::Interpolate(in[0], x->shape(), at, 2, samples);
  };
  const Shape shape = ops::Join(ops::Part(x->shape(), 0, 2), ops::Part(grid->shape(), 1, -1));
  return call.graph().Define("grid_sample", {x, grid}, {x->dtype(), shape}, element);
}

Results AffineGrid(Call& call) {
  Value* theta = call.Input(0);
  RequireRank(theta, 3, "theta");
  const Shape sizes = ops::Part(call.Sizes(1, "size"), 2);
  const int axes = static_cast<int>(sizes.size());
  call.graph().RequireEqual(theta->dim(1), axes, "'theta' needs a row for each axis");
  call.graph().RequireEqual(theta->dim(2), axes + 1, "'theta' needs one more column than rows");
  const bool align_corners = call.Flag("align_corners");
  const auto element = [&](const auto& in, const Position& at) {
    Expr sum = in[0]({at[0], at.back(), axes});
    for (int axis = 0; axis < axes; ++axis) {
      const Expr place = GridAxis{sizes[axis], align_corners}.ToGrid(Real(at[axis + 1], sum));
      sum = sum + in[0]({at[0], at.back(), axes - 1 - axis}) * place;
    }
    return sum;
  };
  const Shape shape = ops::Join(ops::Join({theta->dim(0)}, sizes), {axes});
  return call.graph().Define("affine_grid", {theta}, {theta->dtype(), shape}, element);
}

// One bin of a region of interest, along one axis.
struct Bin {
  Expr start;
  Expr length;
  Expr count;  // Of its samples.

  Samples SamplesAt(const Dim& index, const Dim& size) const {
    const Expr x = start + Half(Real(2 * index + 1, start)) * length / count;
    const Expr near = ir::LessEqual(Real(-1, x), x) & ir::LessEqual(x, Real(size, x));
    const Expr clamped =
        ir::Call(Fn::kMin, {ir::Call(Fn::kMax, {x, Real(0, x)}), Real(size - 1, x)});
    Samples samples = ops::SamplesAround(Interpolation::kLinear, clamped);
    for (ops::Sample& sample : samples) sample.weight = ir::Select(near, sample.weight, Real(0, x));
    return samples;
  }

  Expr Over(Fn combine, const std::function<Expr(const Dim&)>& term) const {
    return ir::Bind(ir::Cast(count, DType::kI64), kMaxBinSamples,
                    "a region of interest is too large",
                    [&](const Dim& extent) { return ir::Reduce(combine, extent, term); });
  }
};

Results RoiAlign(Call& call) {
  Value* x = call.Input(0);
  Value* rois = call.Input(1);
  RequireRank(x, 4, "X");
  RequirePixels(x);
  RequireRank(rois, 2, "rois");
  call.graph().RequireEqual(rois->dim(1), 4, "a region needs four coordinates");
  const Shape shape = {rois->dim(0), x->dim(1), call.Int("output_height", 1),
                       call.Int("output_width", 1)};
  const Fn combine = call.Choice("mode", {"avg", "max"}) == 0 ? Fn::kAdd : Fn::kMax;
  const bool centred =
      call.Choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0 &&
      call.opset() >= 16;
  const int64_t ratio = call.Int("sampling_ratio", 0);
  const double scale = call.Float("spatial_scale", 1);

  const auto element = [&](const auto& in, const Position& at) {
    const auto bin_along = [&](int axis) {
      const Expr corner = in[1]({at[0], 3 - axis});
      const Expr factor = ir::Float(scale, corner->dtype);
      const Expr start = corner * factor - ir::Float(centred ? 0.5 : 0, corner->dtype);
      Expr whole = in[1]({at[0], 5 - axis}) * factor - corner * factor;
      if (!centred) whole = ir::Call(Fn::kMax, {whole, Real(1, whole)});
      const Expr length = whole / Real(shape[axis], whole);
      const Expr count = ratio > 0 ? Real(ratio, length) : ir::Call(Fn::kCeil, {length});
      return Bin{start + Real(at[axis], start) * length, length,
                 ir::Call(Fn::kMax, {count, Real(0, count)})};
    };
    const Bin rows = bin_along(2);
    const Bin columns = bin_along(3);
    const Expr total = ops::AtIndex(call.graph(), in[2]({at[0]}), x->dim(0), [&](const Dim& image) {
      return rows.Over(combine, [&](const Dim& i) {
        return columns.Over(combine, [&](const Dim& j) {
          return ops::Interpolate(in[0], x->shape(), ops::With(at, 0, image), 2,
                                  {rows.SamplesAt(i, x->dim(2)), columns.SamplesAt(j, x->dim(3))},
                                  combine);
        });
      });
    });
    const Expr count = rows.count * columns.count;
    return ir::Select(ir::Equal(count, Real(0, count)), count,
                      combine == Fn::kAdd ? total / count : total);
  };
  return call.graph().Define("roi_align", {x, rois, ops::Reshape(call.Input(2), {rois->dim(0)})},
                             {x->dtype(), shape}, element);
}

// Gathers the window's displaced samples into channels, which a convolution of size 1 then mixes.
Results DeformConv(Call& call) {
  Value* x = call.Input(0);
  Value* w = call.Input(1);
  RequirePixels(x);
  const ops::Window window = ReadWindow(call, x, w);
  const int axes = x->rank() - 2;
  const Shape kernel = ops::Part(w->shape(), 2);
  const Dim taps = ir::ElementCount(kernel);
  const int64_t offset_groups = call.Int("offset_group", 1);
  call.graph().RequireEqual(x->dim(1) / offset_groups * offset_groups, x->dim(1),
                            "'offset_group' must divide the channels");
  const Shape places = ops::Part(ops::SlidShape(x, 1, window), 2);
  Values operands = {
      x, ops::Reshape(call.Input(2), ops::Join({x->dim(0), offset_groups, taps, axes}, places))};
  if (Value* mask = call.OptionalInput(4)) {
    operands.push_back(ops::Reshape(mask, ops::Join({x->dim(0), offset_groups, taps}, places)));
  }

  const auto element = [&](const auto& in, const Position& at) {
    const Dim channel = at[1] / taps;
    const Position tap = {at[0], channel / (x->dim(1) / offset_groups), at[1] % taps};
    const Position offset = ir::Unflatten(tap[2], kernel);
    std::vector<Samples> samples;
    for (int axis = 0; axis < axes; ++axis) {
      const Expr shift = in[1](ops::Join(ops::Join(tap, {axis}), ops::Part(at, 2)));
      const Dim regular = at[axis + 2] * window.strides[axis] +
                          offset[axis] * window.dilations[axis] - window.pads_before[axis];
      samples.push_back(
          ops::ZeroOutside(ops::SamplesAround(Interpolation::kLinear, Real(regular, shift) + shift),
                           x->dim(axis + 2)));
    }
    const Expr value = ops::Interpolate(in[0], x->shape(), ops::With(at, 1, channel), 2, samples);
    return in.size() > 2 ? value * in[2](ops::Join(tap, ops::Part(at, 2))) : value;
  };
  Value* patches =
      call.graph().Define("deformed_patches", operands,
                          {x->dtype(), ops::Join({x->dim(0), x->dim(1) * taps}, places)}, element);
  const Integers ones(axes, 1);
  Value* y =
      ops::Conv(patches, ops::Reshape(w, ops::Join({w->dim(0), w->dim(1) * taps}, Shape(axes, 1))),
                {ones, ones, ones, Shape(axes, 0), Shape(axes, 0)}, call.Int("group", 1));
  return AddBias(y, call.OptionalInput(3));
}

}  // namespace

Rows SamplingRows() {
  return {
      {"AffineGrid", AffineGrid},
      {"DeformConv", DeformConv},
      {"GridSample", GridSample, "Floats only."},
      {"RoiAlign", RoiAlign},
  };
}

}  // namespace hvm::onnx
