#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "compiler/codegen/strip_view.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

// What a thread can spare for its filter and its sums.
constexpr int kMaxHeldValues = 128;
// In the unrolled code for a row of the filter, so that it stays in the instruction cache.
constexpr int64_t kMaxRowProducts = 1024;
// The inputs along a strip times the taps across, each pair of which the compiler looks at.
constexpr int64_t kMaxUnrolled = 8192;

// A filter this small is bound by memory, and so wants all its loads in flight at once.
constexpr int64_t kFewTaps = 9;

struct Strip {
  int lanes, pixels, threads;
  bool held;  // Whether the whole filter is in registers.

  std::string Name() const {
    return absl::StrFormat("depthwise x%d, %d-pixel strips, %d threads%s", lanes, pixels, threads,
                           held ? "" : ", by rows");
  }
};

struct DepthwiseConv {
  const fusion::Fused& fused;
  Gpu gpu;
  const ir::Value& x = *fused.root().operands[0];
  const ir::Value& filters = *fused.root().operands[1];
  const ir::Value& y = *fused.root().result();
  codegen::StripView image = {ops::WindowOf(fused.root()), ops::Part(y.shape(), 2)};
  int64_t channels = filters.dim(0).offset();
  int64_t height = image.height;
  int64_t width = image.width;

  int64_t Loads(const Strip& strip) const {
    return std::min(image.Span(strip.pixels), width * strip.pixels);
  }
  int64_t HeldValues(const Strip& strip) const {
    return strip.lanes * ((strip.held ? height : 1) * width + strip.pixels);
  }
  int Resident(const Strip& strip) const {
    const int64_t loading = (strip.held ? height : 1) * Loads(strip) * CeilDiv(strip.lanes, 2);
    const int64_t registers = HeldValues(strip) + std::min<int64_t>(loading, 48) + 32;
    return gpu.Resident(strip.threads, static_cast<int>(registers), 0);
  }
  ir::Dim Tasks(const Strip& strip) const {
    return y.dim(0) * image.Count(strip.pixels) * (channels / strip.lanes);
  }

  std::vector<Strip> Strips() const {
    std::vector<Strip> strips;
    for (int lanes = codegen::Lanes(channels, 8); lanes > 0; lanes /= 2) {
      for (const int pixels : {1, 2, 4, 7, 8, 14, 16}) {
        for (const Strip strip : {Strip{lanes, pixels, 128, true}, Strip{lanes, pixels, 256, true},
                                  Strip{lanes, pixels, 128, false}}) {
          const bool useful = strip.held || (height > 1 && height * width > kFewTaps);
          if (useful && HeldValues(strip) <= kMaxHeldValues &&
              image.Span(pixels) * width <= kMaxUnrolled &&
              (strip.held ? height : 1) * width * pixels * lanes <= kMaxRowProducts) {
            strips.push_back(strip);
          }
        }
      }
    }
    return strips;
  }

  // Few tasks are bound by one thread's waits for its loads, and many by all their instructions.
  double Cycles(const Strip& strip, const Point& point) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double loads = real(height * (Loads(strip) + width));
    const double instructions = 80 + loads * (4 + strip.lanes) +
                                real(strip.pixels * (10 + strip.lanes * (height * width + 8)));
    const double blocks =
        std::ceil(real(At(ir::CeilDiv(Tasks(strip), strip.threads), point)) / gpu.multiprocessors);
    const double alone = 2400 + 2 * instructions + (strip.held ? 0 : 1800 * real(height));
    return 1000 + std::hypot(std::ceil(blocks / Resident(strip)) * alone,
                             blocks * instructions * strip.threads / 128);
  }

  // The channels that neighbouring threads take: one or two cache lines' halves, or else all.
  int64_t Slab() const {
    const int line = 128 / ByteSize(x.storage.dtype);
    const int whole = codegen::Lanes(channels, line);
    return 2 * whole >= line ? whole : channels;
  }

  // At {image, row, tap row, padded column, channel}.
  ir::Expr Input(const ir::Position& at) const {
    const ir::Position place = image.Input(at[1], at[2], at[3]);
    const ir::Dim channel = at[4] / (channels / fused.root().attribute<int64_t>("groups"));
    return ir::If(ops::Inside(place, ops::Part(x.shape(), 2)),
                  fused.Operand(0, ops::Join({at[0], channel}, place)), ir::Float(0));
  }

  Launch Build(const Strip& strip, Schedule& schedule) const {
    const ir::Dim row_count = ir::ElementCount(image.rows);
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    writer.AddConstant("kThreads", strip.threads);
    writer.AddConstant("kLanes", strip.lanes);
    writer.AddConstant("kPixels", strip.pixels);
    writer.AddConstant("kHeld", strip.held ? 1 : 0);
    writer.AddConstant("kWhole", ir::ProveMultiple(y.dim(-1), strip.pixels) ? 1 : 0);
    writer.AddConstant("kChannels", channels);
    writer.AddConstant("kSlab", Slab());
    writer.AddSize("Tasks", Tasks(strip));
    image.Describe(writer);
    writer.AddPointer("weight", DType::kF32, codegen::TapsByChannels(filters));
    const ir::Dim padded = image.PaddedColumns(strip.pixels);
    writer.AddReader("ReadX", {{y.dim(0), row_count, height, padded, channels}, strip.lanes},
                     [&](const ir::Position& at) { return Input(at); });
    writer.AddWriter("Write", {{y.dim(0), row_count, y.dim(-1), channels}, strip.lanes},
                     [&](const ir::Position& at) {
                       const ir::Position place = image.Pixel(at[1], at[2]);
                       fusion::Store store = fused.Epilogue(ops::Join({at[0], at[3]}, place));
                       store.awaits_root = true;
                       return store;
                     });
    return FinishLaunch(
        writer, "convolution/depthwise.cuh", "Depthwise(problem).Run()",
        {ir::CeilDiv(Tasks(strip), strip.threads), strip.threads, 0, Resident(strip)}, gpu,
        schedule);
  }
};

}  // namespace

std::optional<Space> DepthwiseSpace(const fusion::Fused& fused, const Gpu& gpu) {
  if (!codegen::IsDepthwise(fused.root())) return std::nullopt;
  const auto problem = std::make_shared<const DepthwiseConv>(DepthwiseConv{fused, gpu});
  const std::vector<Strip> strips = problem->Strips();
  if (strips.empty()) return std::nullopt;
  const auto candidates = [problem, strips](const Point& point) {
    std::vector<Candidate> list;
    for (const Strip& strip : strips) {
      list.push_back({strip.Name(), problem->gpu.Microseconds(problem->Cycles(strip, point)),
                      [=](Schedule& schedule) { return problem->Build(strip, schedule); }});
    }
    return list;
  };
  return Space{ir::ElementCount(problem->y.shape()), int64_t{32768} * gpu.multiprocessors,
               candidates};
}

}  // namespace hvm::schedule::cuda
