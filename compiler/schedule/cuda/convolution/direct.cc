#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/codegen/strip_view.h"
#include "compiler/kernels/cuda/convolution/layouts.hpp"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

namespace layout = kernel::layout;

// What a thread can spare for its sums.
constexpr int kMaxDirectSums = 64;
constexpr int kMaxDirectStages = 3;

struct DirectTile {
  int warps_m, warps_n;  // Along the pixels, and along the groups.
  int warp_strips, pixels;
  int stages;

  int warps() const { return warps_m * warps_n; }
  int strips() const { return warps() * warp_strips; }
  int warp_pixels() const { return strips() * pixels / warps_m; }
  std::string Name() const {
    return absl::StrFormat("direct %dx%d pixels, %dx%d warps, %d stages", strips(), pixels, warps_m,
                           warps_n, stages);
  }
};

// Tensor cores take a group's inputs in chunks of eight, or in a half or a quarter of one.
int PaddedInputs(int64_t inputs) {
  return static_cast<int>(inputs < 8 ? std::bit_ceil(std::max<uint64_t>(inputs, 2))
                                     : 8 * CeilDiv(inputs, 8));
}

struct DirectConv {
  const fusion::Fused& fused;
  Gpu gpu;
  const ir::Value& x = *fused.root().operands[0];
  const ir::Value& filters = *fused.root().operands[1];
  const ir::Value& y = *fused.root().result();
  codegen::StripView image = {ops::WindowOf(fused.root()), ops::Part(y.shape(), 1, -1)};
  int64_t groups = fused.root().attribute<int64_t>("groups");
  int inputs = PaddedInputs(filters.dim(1).offset());
  layout::Bundle bundle = layout::OfBundle(
      inputs, static_cast<int>(filters.dim(0).offset() / groups), static_cast<int>(image.width));

  int64_t Slabs(const DirectTile& tile) const {
    return CeilDiv(groups, int64_t{tile.warps_n} * bundle.groups);
  }
  ir::Dim Blocks(const DirectTile& tile) const {
    return ir::CeilDiv(y.dim(0) * image.Count(tile.pixels), tile.strips()) * Slabs(tile);
  }
  layout::Direct Layout(const DirectTile& tile) const {
    return layout::OfDirect(bundle, tile.warps_n, tile.strips(), tile.pixels,
                            static_cast<int>(image.Span(tile.pixels)), tile.stages);
  }
  int Sums(const DirectTile& tile) const {
    return tile.warp_pixels() * bundle.groups * bundle.blocks / 4;
  }
  int Resident(const DirectTile& tile) const {
    return gpu.Resident(32 * tile.warps(), Sums(tile) + 56, Layout(tile).end);
  }

  std::vector<DirectTile> Tiles() const {
    constexpr auto kWarps =
        std::to_array<std::pair<int, int>>({{4, 1}, {2, 2}, {1, 4}, {4, 2}, {2, 4}, {1, 8}});
    std::vector<DirectTile> tiles;
    for (const auto& [m, n] : kWarps) {
      for (const int pixels : {8, 16, 32, 64}) {
        for (const int strips : {1, 2, 4}) {
          DirectTile tile = {m, n, strips, pixels,
                             static_cast<int>(std::min<int64_t>(image.height, kMaxDirectStages))};
          while (tile.stages > 1 && Resident(tile) < 2) --tile.stages;
          if (tile.warp_pixels() >= 16 && Sums(tile) <= kMaxDirectSums && Resident(tile) > 0 &&
              int64_t{n} * bundle.groups < 2 * std::max<int64_t>(groups, bundle.groups)) {
            tiles.push_back(tile);
          }
        }
      }
    }
    return tiles;
  }

  // A multiprocessor's blocks share its path to L2, its schedulers and its tensor cores, and each
  // has a chain of waits of its own.
  double Cycles(const DirectTile& tile, const Point& point) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double blocks = std::ceil(real(At(Blocks(tile), point)) / gpu.multiprocessors);
    const double height = real(image.height);
    const int64_t chunks = int64_t{tile.warps_n} * bundle.chunks;
    const int64_t span = image.Span(tile.pixels);
    const double filter = real(int64_t{tile.warps_n} * bundle.filter_bytes);
    const double results =
        real(int64_t{tile.strips()} * tile.pixels * tile.warps_n * bundle.groups * bundle.outputs);
    // A request for less than half a cache line costs as much as that.
    const double bytes =
        height * (real(tile.strips() * span * std::max<int64_t>(16 * chunks, 64)) + filter) +
        2 * results;
    const double matrices =
        height * real(int64_t{tile.warps()} * tile.warp_pixels() / 16) * real(bundle.slices);
    const double products = matrices * bundle.groups * bundle.blocks;
    const double instructions =
        height * (10 * real(tile.strips() * CeilDiv(span * chunks, 32)) + filter / 128) +
        matrices * (bundle.groups > 1 ? 1 + 4 * bundle.groups : 1) + products + 0.25 * results +
        real(int64_t{60} * tile.strips());
    const double busy = std::hypot(bytes / 48, instructions / 4,
                                   std::max(2 * products * gpu.Slowdown(Core::kMma), 4 * matrices));
    const double alone =
        1500 + 1000 * std::ceil(height / tile.stages) + 3 * instructions / tile.warps();
    return 1000 + std::hypot(blocks * busy, std::ceil(blocks / Resident(tile)) * alone);
  }

  // Each lane's part of a fragment is two pairs of K, eight apart, in one column.
  Packed PackFragments(const DirectTile& tile) const {
    const ir::Shape shape = {Slabs(tile),   image.height,  tile.warps_n, bundle.slices,
                             bundle.groups, bundle.blocks, 32,           4};
    const ir::Position at = ir::NewPosition(shape);
    const ir::Dim& lane = at[6];
    const ir::Dim chunk = 2 * at[3] + at[7] / 2;
    const ir::Dim tap = chunk / bundle.chunks;
    const ir::Dim input = chunk % bundle.chunks * 8 + lane % 4 * 2 + at[7] % 2 - at[4] * inputs;
    const ir::Dim output = at[5] * 8 + lane / 4;
    const ir::Dim group = (at[0] * tile.warps_n + at[2]) * bundle.groups + at[4];
    const ir::Position place = ops::Join(ir::Unflatten(at[1], image.tap_rows), {tap});
    const ir::Expr element = ir::If(
        ops::Inside({group, output, input, tap},
                    {groups, bundle.outputs, filters.dim(1), image.width}),
        ir::Load(0, filters.dtype(), ops::Join({group * bundle.outputs + output, input}, place)),
        ir::Float(0));
    return {&filters, absl::StrCat("fragments for ", groups, " groups by ", tile.warps_n),
            ir::Evaluate({filters.storage.dtype, shape}, {at, element}, {filters.constant})};
  }

  // At {image, row, tap row, padded column, padded channel}.
  ir::Expr Input(const ir::Position& at) const {
    const ir::Position place = image.Input(at[1], at[2], at[3]);
    const ir::Dim channel = at[4] / inputs * filters.dim(1) + at[4] % inputs;
    return ir::If(
        ops::Inside(place, ops::Part(x.shape(), 1, -1)) & InRange(at[4] % inputs, filters.dim(1)),
        fused.Operand(0, ops::Join(ops::Join({at[0]}, place), {channel})), ir::Float(0));
  }

  Launch Build(const DirectTile& tile, Schedule& schedule) const {
    const DType element = filters.storage.dtype;
    const ir::Dim rows = ir::ElementCount(image.rows);
    const int lanes =
        codegen::Lanes(std::gcd(tile.warps_n * bundle.groups, groups) * bundle.outputs, 8);
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    writer.AddType("Element", codegen::TypeName(element));
    writer.AddConstant("kWarpsM", tile.warps_m);
    writer.AddConstant("kWarpsN", tile.warps_n);
    writer.AddConstant("kWarpStrips", tile.warp_strips);
    writer.AddConstant("kPixels", tile.pixels);
    writer.AddConstant("kStages", tile.stages);
    writer.AddConstant("kLanes", lanes);
    writer.AddConstant("kGroups", groups);
    writer.AddConstant("kInputs", inputs);
    writer.AddConstant("kOutputs", bundle.outputs);
    image.Describe(writer);
    writer.AddSize("Strips", y.dim(0) * image.Count(tile.pixels));
    writer.AddPointer("weight", element, PackFragments(tile));
    AddTileReader(
        writer, fused, "ReadX",
        {y.dim(0), rows, image.height, image.PaddedColumns(tile.pixels), groups * inputs},
        [&](const ir::Position& at) { return Input(at); }, element);
    writer.AddWriter(
        "Write", {{y.dim(0), rows, image.pixels.back(), y.dim(-1)}, lanes},
        [&](const ir::Position& at) {
          return fused.Epilogue(ops::Join(ops::Join({at[0]}, image.Pixel(at[1], at[2])), {at[3]}));
        });
    return FinishLaunch(writer, "convolution/direct.cuh", "DirectConvolution(problem).Run()",
                        {Blocks(tile), 32 * tile.warps(), Layout(tile).end, Resident(tile)}, gpu,
                        schedule);
  }
};

}  // namespace

Space DirectConvolutionSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const auto problem = std::make_shared<const DirectConv>(DirectConv{fused, gpu});
  const auto candidates = [problem](const Point& point) {
    std::vector<Candidate> list;
    for (const DirectTile& tile : problem->Tiles()) {
      list.push_back({tile.Name(), problem->gpu.Microseconds(problem->Cycles(tile, point)),
                      [=](Schedule& schedule) { return problem->Build(tile, schedule); }});
    }
    return list;
  };
  return {ir::ElementCount(problem->y.shape()), int64_t{32768} * gpu.multiprocessors, candidates};
}

}  // namespace hvm::schedule::cuda
