// The constants are cycles, fitted by least squares to the tuner's timings of BERT, ViT and the
// ResNets on an H100, and those for cold weights estimated. `hidet-vm compile --verbose` prints
// each time beside its estimate.
#include <algorithm>
#include <cmath>

#include "compiler/schedule/cuda/matmul/tile.h"

namespace hvm::schedule::cuda {
namespace {

double Portions(int64_t whole, int64_t portion) {
  return std::ceil(static_cast<double>(whole) / static_cast<double>(portion));
}

double TileCount(const MatmulTile& tile, const MatmulSizes& sizes) {
  const double each = sizes.RowTiles(tile.m) * Portions(sizes.n, tile.n);
  return std::max(static_cast<double>(sizes.batches) * each, 1.0);
}

// What a row of B costs in a step beyond the fitted figure, whose weights were mostly in L2.
double ColdRowCycles(const MatmulSizes& sizes) { return ColdBytes(sizes) > 0 ? 1.5 : 0; }

// One step's products, or the reads of shared memory that feed them.
double ProductCycles(const MatmulTile& tile, const Gpu& gpu) {
  const double area = tile.m * tile.n * gpu.Slowdown(tile.core);
  const double left = tile.m * tile.warps_n;
  const double right = tile.n * tile.warps_m;
  if (tile.core == Core::kWarpgroupMma) return std::max(0.0232 * area, 1.19 * (left + area / 64));
  if (tile.core == Core::kMma) return std::max(0.0656 * area, 1.19 * (left + right));
  return std::hypot(0.428 * area, 1.87 * (left + right)) + 12.8 * tile.warps();
}

// The instructions that one warp must issue in turn for a step.
double IssueCycles(const MatmulTile& tile, const MatmulSizes& sizes) {
  const double gather = sizes.padded ? 1 : 0;
  const double copies = tile.fed
                            ? (1 + 28.8 * gather) * tile.m * 4 / tile.producer_threads()
                            : (2.22 * (tile.m + tile.n) + 5.38 * gather * tile.m) / tile.warps();
  return copies + (tile.core == Core::kFma ? 0.307 * tile.m * tile.n / tile.warps() : 0);
}

double PersistentCycles(const MatmulTile& tile, const MatmulSizes& sizes, const Gpu& gpu) {
  const double turns = std::ceil(TileCount(tile, sizes) / gpu.multiprocessors);
  const double area = tile.m * tile.n;
  const double load =
      195 + (sizes.padded ? 2.88 : 2.41) * tile.m + (0.442 + ColdRowCycles(sizes)) * tile.n;
  const double loop = static_cast<double>(sizes.steps) * std::hypot(0.0264 * area, load);
  const double both = loop + 449 + 0.166 * area * tile.teams;
  const double later = tile.teams == 1 ? both : std::max(loop, both / 2);
  return 2000 + std::hypot(both + (turns - 1) * later, StreamingCycles(ColdBytes(sizes), gpu));
}

}  // namespace

double ColdBytes(const MatmulSizes& sizes) {
  constexpr double kEarlyBytes = 6e6;
  const double early = sizes.experts > 0 ? 0 : kEarlyBytes;
  return std::max(static_cast<double>(sizes.weight_bytes) - early, 0.0);
}

double StreamingCycles(double bytes, const Gpu& gpu) {
  constexpr double kShareOfBandwidth = 1700.0 / 1800;
  return gpu.MemoryCycles(bytes) / kShareOfBandwidth;
}

// For a few rows it is the latency of a launch, and for more it grows with their length.
double NormCycles(const MatmulSizes& sizes) {
  if (sizes.experts > 0) return 3000;  // It is the routing that such a matmul may absorb.
  return sizes.m <= kMaxGemvTokens ? 2000 : 0.9 * static_cast<double>(sizes.k);
}

// Blocks run in waves. In each, a multiprocessor's blocks share its tensor cores and its path to
// L2, and each has a chain of barriers and refills of its own; the three overlap, but not
// perfectly.
double EstimateCycles(const MatmulTile& tile, const MatmulSizes& sizes, const Gpu& gpu) {
  if (tile.teams > 0) return PersistentCycles(tile, sizes, gpu);
  // Large clusters do not fill each group of multiprocessors.
  const int usable = tile.splits > 2 ? gpu.multiprocessors * 10 / 11 : gpu.multiprocessors;
  const double blocks = std::ceil(TileCount(tile, sizes) * tile.splits / usable);
  const double waves = std::ceil(blocks / tile.Resident(gpu));
  const double together = blocks / waves;
  const double steps = Portions(sizes.steps, tile.splits);
  const double early = std::min<double>(steps, tile.stages * tile.depth);
  const double rounds = std::ceil(steps / tile.depth);
  const double area = tile.m * tile.n;

  const double load = 2.17 * steps * tile.m +
                      (1.78 + ColdRowCycles(sizes)) * (waves > 1 ? steps : steps - early) * tile.n;
  const int lag = tile.core == Core::kWarpgroupMma && tile.stages > 3 ? 2 : 1;
  const double refills = std::max(rounds - tile.stages, 0.0) / std::max(tile.stages - lag, 1);
  // Warps that read their own operands wait for those reads before they free a stage.
  const double barriers = tile.fed ? (tile.core == Core::kWarpgroupMma ? 133 : 180) : 100;
  const double chain = barriers * rounds + 819 * refills + steps * IssueCycles(tile, sizes);
  const double loop =
      std::hypot(together * steps * ProductCycles(tile, gpu), together * load, chain);

  const double exchange = tile.splits > 1 ? 252 + 0.405 * area * tile.warps_k * together : 0;
  const double store = area * (0.145 * tile.warps_k + 0.137 / tile.splits) * std::sqrt(together);
  // With no room beside its predecessor, a block cannot fetch its first weights early.
  const bool crowded = waves == 1 && tile.Resident(gpu) < 2 * blocks;
  const double start = 1330 + (crowded ? 38 + 0.634 * early * tile.n * together : 0);
  const double wave = (tile.fed ? 605 : 524) + loop + exchange + store;
  return start + std::hypot(waves * wave, StreamingCycles(ColdBytes(sizes), gpu));
}

}  // namespace hvm::schedule::cuda
