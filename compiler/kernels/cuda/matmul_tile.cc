#include "compiler/kernels/cuda/matmul_tile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/str_format.h"

namespace hvm::kernels::cuda {
namespace {

constexpr int kMaxStages = 8;
constexpr int64_t kSmallStage = 26 << 10;

struct Arrangement {
  int m, n, warps_m, warps_n, warps_k;
};

// clang-format off
constexpr auto kWarpArrangements = std::to_array<Arrangement>({
    {16, 16, 1, 1, 4}, {16, 32, 1, 1, 4}, {16, 64, 1, 2, 4}, {32, 16, 1, 1, 4}, {32, 32, 1, 1, 4},
    {32, 32, 2, 1, 4}, {32, 48, 2, 1, 4}, {32, 64, 1, 2, 4}, {32, 96, 1, 2, 4}, {64, 16, 2, 1, 4},
    {64, 32, 2, 1, 4}, {64, 48, 2, 1, 4}, {64, 64, 2, 2, 1}, {64, 64, 2, 2, 2}, {64, 128, 2, 4, 1},
    {128, 32, 4, 1, 1}, {128, 64, 4, 2, 1}, {128, 128, 2, 4, 1}});
constexpr auto kWarpgroupArrangements = std::to_array<Arrangement>({
    {64, 32, 4, 1, 1}, {64, 32, 4, 1, 2}, {64, 64, 4, 1, 1}, {64, 64, 4, 2, 1}, {64, 96, 4, 1, 1},
    {64, 128, 4, 2, 1}, {64, 192, 4, 2, 1}, {64, 256, 4, 2, 1}, {128, 32, 8, 1, 1}, {128, 64, 8, 1, 1},
    {128, 96, 8, 1, 1}, {128, 128, 8, 1, 1}, {128, 192, 8, 1, 1}, {128, 256, 8, 1, 1},
    {256, 64, 16, 1, 1}, {256, 128, 16, 1, 1}});
// clang-format on

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t StageBytes(const MatmulTile& tile) {
  return int64_t{tile.m + tile.n} * kStepBytes * tile.depth;
}
int64_t SumBytes(const MatmulTile& tile) {
  return int64_t{4} * tile.warps_k * tile.m * (tile.n + 8);
}

// The deepest rings with which one, two, three or four blocks share a multiprocessor.
void AddRings(MatmulTile tile, const MatmulSizes& sizes, const Gpu& gpu,
              std::vector<MatmulTile>& tiles) {
  // Small tiles take several steps between barriers, as many as divide K evenly.
  const int64_t steps = CeilDiv(sizes.steps, tile.splits);
  for (int depth = 2; depth <= 4 && tile.core != Core::kFma; ++depth) {
    const bool small = int64_t{tile.m + tile.n} * kStepBytes * depth <= kSmallStage;
    if (small && sizes.fixed_steps && steps % depth == 0) tile.depth = depth;
  }
  const int64_t rounds = CeilDiv(steps, tile.depth);
  const int64_t least = sizes.fixed_steps && rounds <= 1 ? 1 : 2;
  const int64_t most = std::clamp<int64_t>(rounds, least, kMaxStages);
  std::set<int64_t> rings;
  for (int64_t blocks = 1; blocks <= 4; ++blocks) {
    const int64_t room =
        ((gpu.shared_limit + 1024) / blocks) - 1024 - (tile.splits > 1 ? SumBytes(tile) : 0);
    rings.insert(std::min(room / StageBytes(tile), most));
  }
  for (const int64_t stages : rings) {
    tile.stages = static_cast<int>(stages);
    if (stages >= least && tile.Resident(gpu) > 0) tiles.push_back(tile);
  }
}

}  // namespace

int64_t MatmulTile::SharedBytes() const {
  const int64_t ring = stages * StageBytes(*this);
  return splits > 1 ? ring + SumBytes(*this) : std::max(ring, SumBytes(*this));
}

int MatmulTile::Resident(const Gpu& gpu) const {
  const int sums = m * n / (32 * warps_m * warps_n);
  return gpu.Resident(threads(), sums + (core == Core::kWarpgroupMma ? 56 : 80), SharedBytes());
}

std::string MatmulTile::Name() const {
  constexpr std::array kCores = {"fma", "mma", "wgmma"};
  return absl::StrFormat("%s %dx%d, %dx%dx%d warps, %dx%d stages, split %d",
                         kCores.at(static_cast<size_t>(core)), m, n, warps_m, warps_n, warps_k,
                         stages, depth, splits);
}

std::vector<MatmulTile> MatmulTiles(const MatmulSizes& sizes, const Gpu& gpu) {
  const bool tensor_cores = IsHalf(sizes.element) || gpu.tf32;
  std::vector<MatmulTile> tiles;
  const auto add = [&](Core core, const Arrangement& a) {
    const int64_t blocks = sizes.batches * CeilDiv(sizes.m, a.m) * CeilDiv(sizes.n, a.n);
    for (int splits = 1; splits <= (gpu.clusters ? 8 : 1); splits *= 2) {
      if (splits > 1 &&
          (splits > sizes.steps || blocks * splits > int64_t{3} * gpu.multiprocessors)) {
        break;
      }
      AddRings({core, a.m, a.n, a.warps_m, a.warps_n, a.warps_k, splits}, sizes, gpu, tiles);
    }
  };
  for (const Arrangement& a : kWarpArrangements) add(tensor_cores ? Core::kMma : Core::kFma, a);
  if (tensor_cores && gpu.warpgroup_mma) {
    for (const Arrangement& a : kWarpgroupArrangements) add(Core::kWarpgroupMma, a);
  }
  return tiles;
}

// A multiprocessor's blocks share its tensor cores, its shared memory and its path to L2; their
// latencies overlap only while they are resident together.
double EstimateCycles(const MatmulTile& tile, const MatmulSizes& sizes, const Gpu& gpu) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int64_t tiles = sizes.batches * CeilDiv(sizes.m, tile.m) * CeilDiv(sizes.n, tile.n);
  const double blocks = real(CeilDiv(tiles * tile.splits, gpu.multiprocessors));
  const double steps = real(CeilDiv(sizes.steps, tile.splits));
  const double area = tile.m * tile.n;

  constexpr std::array kCyclesPerSum = {32.0 / 96, 64.0 / 1200, 64.0 / 1900};
  const double multiply = area * kCyclesPerSum.at(static_cast<size_t>(tile.core));
  const double fragments = tile.core == Core::kWarpgroupMma
                               ? (tile.m * tile.warps_n) + (area / 64)
                               : (tile.m * tile.warps_n) + (tile.n * tile.warps_m);
  const double load = (tile.m + tile.n) * 2.5;
  const double step = std::max({multiply, fragments + tile.m + tile.n, load});
  const double store = area * (0.12 / tile.splits + 0.06 * tile.warps_k);
  const double rounds = steps / tile.depth;
  const double refills = std::max(0.0, rounds - tile.stages) * 800 / std::max(tile.stages - 1, 1);
  const double exchange = tile.splits > 1 ? 400 + (area * tile.warps_k / 8) : 0;
  const double latency = 2000 + exchange + (80 * rounds);

  const double resident = tile.Resident(gpu);
  const double alone = latency + std::max(steps * step, refills) + store;
  return std::max(std::ceil(blocks / resident) * alone,
                  latency + (blocks * (steps * step + store + 150)));
}

}  // namespace hvm::kernels::cuda
