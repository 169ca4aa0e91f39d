#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "compiler/ops/window.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

// What a thread can spare for its filters and its sums.
constexpr int kMaxHeldValues = 128;
// Of a row of the filter, so that the unrolled code stays small.
constexpr int kMaxSpan = 16;

struct Strip {
  int lanes, pixels, threads;
};

struct DepthwiseConv {
  const fusion::Fused& fused;
  Gpu gpu;
  ops::Window window = ops::WindowOf(fused.root());
  const ir::Value& x = *fused.root().operands[0];
  const ir::Value& filters = *fused.root().operands[1];
  const ir::Value& y = *fused.root().result();

  int64_t Taps() const { return window.kernel[0] * window.kernel[1]; }
  int64_t Channels() const { return filters.dim(0).offset(); }
  ir::Dim Tasks(const Strip& strip) const {
    return y.dim(0) * y.dim(2) * ir::CeilDiv(y.dim(3), strip.pixels) * (Channels() / strip.lanes);
  }

  // Few tasks are bound by one thread's instructions, and many by all of theirs.
  double Cycles(const Strip& strip, const Point& point) const {
    const int64_t span = (strip.pixels - 1) * window.strides[1] + window.span(1);
    const auto instructions = static_cast<double>(
        60 + window.kernel[0] * span * (6 + strip.lanes) + Taps() * (2 + strip.lanes) +
        int64_t{strip.pixels} * (10 + strip.lanes * (Taps() + 4)));
    const double blocks =
        std::ceil(static_cast<double>(At(ir::CeilDiv(Tasks(strip), strip.threads), point)) /
                  gpu.multiprocessors);
    return 1800 + 30 * blocks + instructions * std::hypot(3, blocks * strip.threads / 150);
  }

  Packed PackTaps() const {
    const ir::Shape shape = {window.kernel[0], window.kernel[1], Channels()};
    const ir::Position at = ir::NewPosition(shape);
    return {&filters, "taps by channels",
            ir::Evaluate({filters.storage.dtype, shape},
                         {at, ir::Load(0, filters.dtype(), {at[2], 0, at[0], at[1]})},
                         {filters.constant})};
  }

  Launch Build(const Strip& strip, Schedule& schedule) const {
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    writer.AddConstant("kThreads", strip.threads);
    writer.AddConstant("kLanes", strip.lanes);
    writer.AddConstant("kPixels", strip.pixels);
    writer.AddConstant("kChannels", Channels());
    writer.AddConstant("kHeight", window.kernel[0]);
    writer.AddConstant("kWidth", window.kernel[1]);
    writer.AddConstant("kStride", window.strides[1]);
    writer.AddConstant("kDilation", window.dilations[1]);
    writer.AddSize("Tasks", Tasks(strip));
    writer.AddSize("Rows", y.dim(2));
    writer.AddSize("Columns", y.dim(3));
    writer.AddPointer("weight", filters.storage.dtype, PackTaps());
    const ir::Dim padded = (y.dim(3) - 1) * window.strides[1] + window.span(1);
    writer.AddReader("ReadX",
                     {{y.dim(0), y.dim(2), window.kernel[0], padded, Channels()}, strip.lanes},
                     [&](const ir::Position& at) {
                       const ir::Dim row = at[1] * window.strides[0] + at[2] * window.dilations[0] -
                                           window.pads_before[0];
                       const ir::Dim column = at[3] - window.pads_before[1];
                       return ir::If(ir::InRange(row, x.dim(2)) & ir::InRange(column, x.dim(3)),
                                     fused.Operand(0, {at[0], at[4], row, column}), ir::Float(0));
                     });
    writer.AddWriter("Write", {{y.dim(0), y.dim(2), y.dim(3), Channels()}, strip.lanes},
                     [&](const ir::Position& at) {
                       fusion::Store store = fused.Epilogue({at[0], at[3], at[1], at[2]});
                       store.awaits_root = true;
                       return store;
                     });
    return FinishLaunch(writer, "convolution/depthwise.cuh", "Depthwise(problem)",
                        {ir::CeilDiv(Tasks(strip), strip.threads), strip.threads}, gpu, schedule);
  }
};

bool IsDepthwise(const fusion::Group& group) {
  const ir::Node& conv = *group.root;
  if (conv.op != "conv" || conv.result()->rank() != 4) return false;
  const ir::Value& filters = *conv.operands[1];
  return ir::ComputeType(filters.dtype()) == DType::kF32 && filters.constant &&
         filters.dim(0) == conv.attribute<int64_t>("groups") && filters.dim(1) == 1 &&
         conv.result()->storage.order.back() == 1 && ops::WindowOf(conv).span(1) <= kMaxSpan;
}

}  // namespace

std::optional<Space> DepthwiseSpace(const fusion::Fused& fused, const Gpu& gpu) {
  if (!IsDepthwise(fused.group())) return std::nullopt;
  const auto problem = std::make_shared<const DepthwiseConv>(DepthwiseConv{fused, gpu});
  std::vector<Strip> strips;
  for (int lanes = codegen::Lanes(problem->Channels(), 8); lanes > 0; lanes /= 2) {
    for (const int pixels : {1, 2, 4}) {
      if (lanes * (problem->Taps() + pixels) > kMaxHeldValues) continue;
      if (pixels > 1 && problem->window.strides[1] > 2) continue;
      for (const int threads : {128, 256}) strips.push_back({lanes, pixels, threads});
    }
  }
  if (strips.empty()) return std::nullopt;
  const auto candidates = [problem, strips](const Point& point) {
    std::vector<Candidate> list;
    for (const Strip& strip : strips) {
      list.push_back({absl::StrFormat("depthwise x%d, %d-pixel strips, %d threads", strip.lanes,
                                      strip.pixels, strip.threads),
                      problem->Cycles(strip, point),
                      [=](Schedule& schedule) { return problem->Build(strip, schedule); }});
    }
    return list;
  };
  return Space{ir::ElementCount(problem->y.shape()), int64_t{32768} * gpu.multiprocessors,
               candidates};
}

}  // namespace hvm::schedule::cuda
