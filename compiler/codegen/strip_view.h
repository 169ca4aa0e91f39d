// How the convolution templates see their images: the last spatial axis gives the columns, and the
// others count as one, of rows. So do the filter's.
#pragma once

#include "compiler/codegen/problem_writer.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/window.h"

namespace hvm::codegen {

struct StripView {
  ops::Window window;
  ir::Shape pixels;  // The result's spatial axes.
  ir::Shape rows = ops::Part(pixels, 0, -1);
  ir::Shape tap_rows = ir::Shape(window.kernel.begin(), window.kernel.end() - 1);
  int64_t height = ir::ElementCount(tap_rows).offset();
  int64_t width = window.kernel.back();

  // The inputs under a strip of so many pixels.
  int64_t Span(int count) const {
    return (count - 1) * window.strides.back() + window.span(static_cast<int>(rows.size()));
  }
  // Of an image.
  ir::Dim Count(int count) const {
    return ir::ElementCount(rows) * ir::CeilDiv(pixels.back(), count);
  }
  // The inputs under a row of whole strips, padding included.
  ir::Dim PaddedColumns(int count) const {
    return (ir::RoundUp(pixels.back(), count) - 1) * window.strides.back() + Span(1);
  }

  ir::Position Pixel(const ir::Dim& row, const ir::Dim& column) const {
    return ops::Join(ir::Unflatten(row, rows), {column});
  }
  // Where a row of the filter meets a padded column, along the input's spatial axes.
  ir::Position Input(const ir::Dim& row, const ir::Dim& tap_row, const ir::Dim& column) const {
    ir::Position place = ir::Unflatten(row, rows);
    const ir::Position tap = ir::Unflatten(tap_row, tap_rows);
    for (size_t axis = 0; axis < place.size(); ++axis) {
      place[axis] = place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] -
                    window.pads_before[axis];
    }
    place.push_back(column - window.pads_before.back());
    return place;
  }

  void Describe(ProblemWriter& writer) const {
    writer.AddConstant("kHeight", height);
    writer.AddConstant("kWidth", width);
    writer.AddConstant("kStride", window.strides.back());
    writer.AddConstant("kDilation", window.dilations.back());
    writer.AddSize("Rows", ir::ElementCount(rows));
    writer.AddSize("Columns", pixels.back());
  }
};

// Whether `node` is a depthwise convolution by constant filters, whose result has its channels
// last.
inline bool IsDepthwise(const ir::Node& node) {
  if (node.op != "conv") return false;
  const ir::Value& filters = *node.operands[1];
  return ir::ComputeType(filters.dtype()) == DType::kF32 && filters.constant &&
         filters.constant->count() > 0 && filters.dim(1) == 1 &&
         node.result()->storage.order.back() == 1;
}

// Its filters as [taps..., channels]. In f32, which spares a conversion for each tap.
inline Packed TapsByChannels(const ir::Value& filters) {
  const ir::Shape shape = ops::Join(ops::Part(filters.shape(), 2), {filters.dim(0)});
  const ir::Position at = ir::NewPosition(shape);
  const ir::Expr tap =
      ir::Load(0, filters.dtype(), ops::Join({at.back(), 0}, ops::Part(at, 0, -1)));
  return {&filters, "taps by channels",
          ir::Evaluate({DType::kF32, shape}, {at, tap}, {filters.constant})};
}

}  // namespace hvm::codegen
