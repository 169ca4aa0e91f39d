#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <set>

#include "absl/strings/str_format.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/matmul/gemv.h"
#include "compiler/schedule/cuda/matmul/quantized_weight.h"
#include "compiler/schedule/cuda/templates.h"
#include "compiler/weights/panels.h"

namespace hvm::schedule::cuda {
namespace {

struct QuantizedTile {
  Core core;
  int m, n, warps_n, warps_k;
  int stages = 0;

  int threads() const { return 32 * warps_n * warps_k; }
  // The stages that are being multiplied, and so are not on their way.
  int held() const { return core == Core::kWarpgroupMma ? 2 : 1; }
  std::string Name() const {
    return absl::StrFormat("%s %dx%d, %dx%d warps, %d stages, unpacking", CoreName(core), m, n,
                           warps_n, warps_k, stages);
  }
};

// clang-format off
constexpr auto kQuantizedTiles = std::to_array<QuantizedTile>({
    {Core::kFma, 8, 16, 1, 8}, {Core::kFma, 8, 64, 4, 2}, {Core::kFma, 32, 64, 4, 2},
    {Core::kFma, 32, 128, 8, 1},
    {Core::kMma, 16, 32, 2, 8}, {Core::kMma, 16, 64, 4, 2}, {Core::kMma, 16, 128, 8, 2},
    {Core::kMma, 32, 32, 2, 4}, {Core::kMma, 32, 32, 1, 8}, {Core::kMma, 32, 48, 1, 8},
    {Core::kMma, 32, 64, 2, 4}, {Core::kMma, 32, 128, 4, 2}, {Core::kMma, 64, 32, 1, 4},
    {Core::kMma, 64, 64, 2, 4}, {Core::kMma, 64, 128, 4, 2}, {Core::kMma, 128, 128, 4, 1},
    {Core::kMma, 128, 256, 8, 1},
    {Core::kWarpgroupMma, 32, 64, 4, 4}, {Core::kWarpgroupMma, 32, 128, 8, 2},
    {Core::kWarpgroupMma, 32, 256, 8, 2}, {Core::kWarpgroupMma, 32, 256, 16, 1},
    {Core::kWarpgroupMma, 64, 64, 4, 4}, {Core::kWarpgroupMma, 64, 128, 8, 2},
    {Core::kWarpgroupMma, 64, 256, 16, 1}, {Core::kWarpgroupMma, 128, 64, 4, 2},
    {Core::kWarpgroupMma, 128, 128, 8, 1}, {Core::kWarpgroupMma, 128, 128, 8, 2},
    {Core::kWarpgroupMma, 128, 256, 8, 1}, {Core::kWarpgroupMma, 128, 256, 16, 1},
    {Core::kWarpgroupMma, 256, 128, 8, 1}});
// clang-format on

class QuantizedMatmul {
 public:
  QuantizedMatmul(const fusion::Fused& fused, const Gpu& gpu)
      : fused_(fused),
        view_(fused),
        format_(view_.quantized.value().format),
        element_(gpu.mma ? CommonElement(fused, {0}) : DType::kF32),
        gpu_(gpu) {}

  const fusion::MatmulView& view() const { return view_; }

  // Each tile has the deepest rings with which one or two blocks share a multiprocessor.
  std::vector<QuantizedTile> Tiles() const {
    constexpr int64_t kMostStages = 8;
    std::vector<QuantizedTile> tiles;
    for (QuantizedTile tile : kQuantizedTiles) {
      if ((tile.core == Core::kFma) == IsHalf(element_)) continue;
      if (tile.core == Core::kWarpgroupMma && !gpu_.warpgroup_mma) continue;
      const int64_t most = std::min(Rounds(tile) + tile.held(), kMostStages);
      for (const int64_t stages :
           std::set{std::min(gpu_.shared_limit / StageBytes(tile), most),
                    std::min((gpu_.shared_limit - 1024) / 2 / StageBytes(tile), most)}) {
        tile.stages = static_cast<int>(stages);
        if (stages > tile.held() && Resident(tile) > 0) tiles.push_back(tile);
      }
    }
    return tiles;
  }

  // A round waits for the tensor cores, for unpacking, for L2 or for memory's latency.
  double Cycles(const QuantizedTile& tile, int64_t m) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double blocks =
        std::ceil(real(At(Blocks(std::max<int64_t>(m, 1), tile), {})) / gpu_.multiprocessors);
    const double waves = std::ceil(blocks / Resident(tile));
    const double together = blocks / waves;
    constexpr std::array kPerSum = {1.2, 0.027, 0.017};
    const double multiply =
        kPerSum.at(static_cast<size_t>(tile.core)) * tile.m * tile.n * tile.warps_k;
    const double unpack = 1.3 * tile.n * tile.warps_k;
    const double load = real(StageBytes(tile)) / 45;
    const double chain = 200 + 700.0 / (tile.stages - tile.held());
    const double round = std::hypot(together * (multiply + unpack), together * load, chain);
    const double store = 0.15 * tile.m * tile.n * tile.warps_k * std::sqrt(together);
    const double stream = real(N() * Steps() * GroupBytes()) / 1700;
    return 1600 + std::hypot(waves * (400 + real(Rounds(tile)) * round + store), stream);
  }

  Launch Build(const QuantizedTile& tile, Schedule& schedule) const {
    const auto share = static_cast<unsigned>(tile.m * tile.n / tile.threads());
    const int lanes =
        codegen::Lanes(view_.n, static_cast<int>(std::clamp(std::bit_floor(share), 2U, 8U)));
    codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
    writer.AddType("Element", codegen::TypeName(element_));
    writer.AddType("Half", codegen::TypeName(Half()));
    writer.AddConstant("kCore", static_cast<int>(tile.core));
    writer.AddConstant("kTileM", tile.m);
    writer.AddConstant("kTileN", tile.n);
    writer.AddConstant("kWarpsN", tile.warps_n);
    writer.AddConstant("kWarpsK", tile.warps_k);
    writer.AddConstant("kStages", tile.stages);
    writer.AddConstant("kLanes", lanes);
    writer.AddConstant("kN", N());
    writer.AddConstant("kK", view_.k.offset());
    writer.AddSize("M", view_.m);
    AddQuantizedWeight(writer, view_, Half());
    AddTileReader(
        writer, fused_, "ReadA", {view_.m, view_.k},
        [&](const ir::Position& at) { return view_.a({0, at[0], at[1]}); }, element_);
    writer.AddWriter("Write", {{view_.m, view_.n}, lanes},
                     [&](const ir::Position& at) { return view_.c({0, at[0], at[1]}); });
    return FinishLaunch(writer, "matmul/quantized_matmul.cuh", "QuantizedMatmul(problem).Run()",
                        {Blocks(view_.m, tile), tile.threads(), ClaimedBytes(tile), Resident(tile)},
                        gpu_, schedule);
  }

  // A warp takes some 64 bytes of each channel at a time. Unpacking leaves it little time to spare,
  // so a tile is a block's whole share or two panels, whose products overlap.
  ThinWeights ForThinMatmul() const {
    const int groups = format_.code.bits == 4 && Steps() % 2 == 0 ? 2 : 1;
    const int64_t panels = (N() - 1) / kPanelWidth / gpu_.multiprocessors + 1;
    return {.element = element_,
            .decoder = absl::StrFormat("QuantizedWeights<Problem, %d>", groups),
            .header = "matmul/gemv_quantized.cuh",
            .step = groups * weights::kGroupSize,
            .step_bytes = groups * GroupBytes(),
            .columns = kPanelWidth * static_cast<int>(panels <= 4 ? panels : 2),
            .describe = [*this](codegen::ProblemWriter& writer) {
              AddQuantizedWeight(writer, view_, Half());
            }};
  }

 private:
  DType Half() const { return IsHalf(element_) ? element_ : DType::kF16; }
  int GroupBytes() const { return weights::Packing{format_, Half()}.group_bytes(); }
  int64_t N() const { return view_.n.offset(); }
  int64_t Steps() const { return ir::CeilDiv(view_.k, weights::kGroupSize).offset(); }
  int64_t Rounds(const QuantizedTile& tile) const { return (Steps() - 1) / tile.warps_k + 1; }
  ir::Dim Blocks(const ir::Dim& m, const QuantizedTile& tile) const {
    return ir::CeilDiv(m, tile.m) * ir::CeilDiv(view_.n, tile.n);
  }

  // As the template lays them out.
  int64_t StageBytes(const QuantizedTile& tile) const {
    const int64_t row = IsHalf(element_) ? 2 * weights::kGroupSize : 4 * weights::kGroupSize + 16;
    return tile.warps_k * (tile.m * row + int64_t{tile.n} * GroupBytes());
  }
  int64_t SharedBytes(const QuantizedTile& tile) const {
    return std::max(tile.stages * StageBytes(tile),
                    int64_t{4} * tile.warps_k * tile.m * (tile.n + 4));
  }
  int Resident(const QuantizedTile& tile) const {
    const int sums = tile.m * tile.n / (32 * tile.warps_n);
    return gpu_.Resident(tile.threads(), sums + (tile.core == Core::kWarpgroupMma ? 64 : 80),
                         SharedBytes(tile));
  }
  // Blocks that start beside their predecessor's pair up wherever there is room, and leave other
  // multiprocessors idle. So one that is meant to be alone takes over half of the shared memory.
  int64_t ClaimedBytes(const QuantizedTile& tile) const {
    const bool alone = gpu_.dependent_launch && Resident(tile) == 1;
    return std::max(SharedBytes(tile), alone ? gpu_.shared_limit / 2 + 1024 : 0);
  }

  const fusion::Fused& fused_;
  fusion::MatmulView view_;
  weights::Format format_;
  DType element_;
  Gpu gpu_;
};

}  // namespace

Space QuantizedMatmulSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const auto problem = std::make_shared<const QuantizedMatmul>(fused, gpu);
  const fusion::MatmulView& view = problem->view();
  const auto candidates = [problem, &fused, gpu](const Point& point) {
    std::vector<Candidate> list = ThinCandidates(fused, problem->ForThinMatmul(), point, gpu);
    for (const QuantizedTile& tile : problem->Tiles()) {
      list.push_back({tile.Name(), problem->Cycles(tile, At(problem->view().m, point)),
                      [=](Schedule& schedule) { return problem->Build(tile, schedule); }});
    }
    return list;
  };
  const int64_t ample =
      std::max(int64_t{128} * 256 * 2 * gpu.multiprocessors, 2048 * view.n.offset());
  return {view.m * view.n, ample, candidates};
}

}  // namespace hvm::schedule::cuda
