#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/schedule/cuda/matmul/problem.h"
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
  explicit QuantizedMatmul(MatmulProblemPtr problem) : problem_(std::move(problem)) {}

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
  double Cycles(const QuantizedTile& tile, const MatmulSizes& sizes) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double tiles = std::max(sizes.RowTiles(tile.m), 1.0) * real(CeilDiv(N(), tile.n));
    const double blocks = std::ceil(tiles / gpu_.multiprocessors);
    const double waves = std::ceil(blocks / Resident(tile));
    const double together = blocks / waves;
    constexpr std::array kPerSum = {1.2, 0.027, 0.017};
    const double multiply = kPerSum.at(static_cast<size_t>(tile.core)) * gpu_.Slowdown(tile.core) *
                            tile.m * tile.n * tile.warps_k;
    const double unpack = 1.3 * tile.n * tile.warps_k;
    const double load = real(StageBytes(tile)) / 45;
    const double chain = 200 + 700.0 / (tile.stages - tile.held());
    const double round = std::hypot(together * (multiply + unpack), together * load, chain);
    const double store = 0.15 * tile.m * tile.n * tile.warps_k * std::sqrt(together);
    const double stream = StreamingCycles(real(sizes.weight_bytes), gpu_);
    return 1600 + std::hypot(waves * (400 + real(Rounds(tile)) * round + store), stream);
  }

  Launch Build(const QuantizedTile& tile, Schedule& schedule) const {
    const auto share = static_cast<unsigned>(tile.m * tile.n / tile.threads());
    const int lanes =
        codegen::Lanes(view_.n, static_cast<int>(std::clamp(std::bit_floor(share), 2U, 8U)));
    codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
    writer.AddType("Element", codegen::TypeName(element_));
    writer.AddType("Half", codegen::TypeName(problem_->Half()));
    writer.AddConstant("kCore", static_cast<int>(tile.core));
    writer.AddConstant("kTileM", tile.m);
    writer.AddConstant("kTileN", tile.n);
    writer.AddConstant("kWarpsN", tile.warps_n);
    writer.AddConstant("kWarpsK", tile.warps_k);
    writer.AddConstant("kStages", tile.stages);
    writer.AddConstant("kLanes", lanes);
    writer.AddConstant("kN", N());
    writer.AddConstant("kK", view_.k.offset());
    problem_->AddSchedule(writer);
    problem_->AddB(writer);
    AddTileReader(
        writer, fused_, "ReadA", {view_.m, view_.k},
        [&](const ir::Position& at) { return view_.a({0, at[0], at[1]}); }, element_);
    writer.AddWriter("Write", {{view_.m, view_.n}, lanes},
                     [&](const ir::Position& at) { return view_.c({0, at[0], at[1]}); });
    return FinishLaunch(writer, "matmul/quantized_matmul.cuh", "QuantizedMatmul(problem).Run()",
                        {Blocks(tile), tile.threads(), ClaimedBytes(tile), Resident(tile)}, gpu_,
                        schedule);
  }

 private:
  int64_t N() const { return view_.n.offset(); }
  int64_t Steps() const { return ir::CeilDiv(view_.k, weights::kGroupSize).offset(); }
  int64_t Rounds(const QuantizedTile& tile) const { return (Steps() - 1) / tile.warps_k + 1; }
  ir::Dim Blocks(const QuantizedTile& tile) const {
    return view_.RowTiles(tile.m) * ir::CeilDiv(view_.n, tile.n);
  }

  layout::Quantized Layout(const QuantizedTile& tile) const {
    return layout::OfQuantized(tile.m, tile.n, tile.warps_k, tile.stages,
                               weights::kGroupSize * ByteSize(element_), problem_->GroupBytes());
  }
  int64_t StageBytes(const QuantizedTile& tile) const { return Layout(tile).stage_bytes; }
  int64_t SharedBytes(const QuantizedTile& tile) const { return Layout(tile).end; }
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

  MatmulProblemPtr problem_;
  const fusion::Fused& fused_ = problem_->fused;
  const fusion::MatmulView& view_ = problem_->view;
  const Gpu& gpu_ = problem_->gpu;
  DType element_ = problem_->element;
};

}  // namespace

MatmulCandidates QuantizedCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes) {
  if (!problem->view.quantized) return {};
  const auto matmul = std::make_shared<const QuantizedMatmul>(problem);
  MatmulCandidates candidates;
  for (const QuantizedTile& tile : matmul->Tiles()) {
    candidates.push_back({tile.Name(), matmul->Cycles(tile, sizes),
                          [=](Schedule& schedule) { return matmul->Build(tile, schedule); }});
  }
  return candidates;
}

}  // namespace hvm::schedule::cuda
