#include "compiler/schedule/cuda/matmul/tile.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int kMaxStages = 8;
constexpr int kMaxDepth = 4;
constexpr int64_t kBarrierBytes = int64_t{16} * kMaxStages;

struct Arrangement {
  int m, n, warps_m, warps_n, warps_k;
};

// clang-format off
constexpr auto kWarpArrangements = std::to_array<Arrangement>({
    {16, 16, 1, 1, 4}, {16, 32, 1, 1, 4}, {16, 64, 1, 2, 4}, {32, 16, 1, 1, 4}, {32, 32, 1, 1, 4},
    {32, 32, 2, 1, 4}, {32, 48, 2, 1, 4}, {32, 64, 1, 2, 4}, {32, 96, 1, 2, 4}, {64, 16, 2, 1, 4},
    {64, 32, 2, 1, 4}, {64, 48, 2, 1, 4}, {64, 64, 2, 2, 1}, {64, 64, 2, 2, 2}, {64, 128, 2, 4, 1},
    {128, 32, 4, 1, 1}, {128, 64, 4, 2, 1}, {128, 128, 2, 4, 1}});
// Without tensor cores, a warp needs a larger tile if shared memory is not to set its pace.
constexpr auto kFmaArrangements = std::to_array<Arrangement>({
    {32, 48, 1, 1, 4}, {64, 32, 1, 1, 4}, {64, 48, 1, 1, 4}, {64, 64, 1, 2, 4}, {64, 96, 2, 2, 2},
    {128, 32, 2, 1, 4}, {128, 48, 4, 1, 2}});
constexpr auto kWarpgroupArrangements = std::to_array<Arrangement>({
    {64, 32, 4, 1, 1}, {64, 32, 4, 1, 2}, {64, 48, 4, 1, 1}, {64, 48, 4, 1, 2}, {64, 64, 4, 1, 1},
    {64, 64, 4, 2, 1}, {64, 96, 4, 1, 1}, {64, 96, 4, 2, 1}, {128, 48, 8, 1, 1},
    {64, 128, 4, 2, 1}, {64, 192, 4, 2, 1}, {64, 256, 4, 2, 1}, {128, 32, 8, 1, 1}, {128, 64, 8, 1, 1},
    {128, 96, 8, 1, 1}, {128, 128, 8, 1, 1}, {128, 192, 8, 1, 1}, {128, 256, 8, 1, 1},
    {256, 64, 16, 1, 1}, {256, 128, 16, 1, 1}});
struct Teamwork {
  int m, n, teams;
};
constexpr auto kPersistentArrangements = std::to_array<Teamwork>({
    {128, 64, 1}, {128, 128, 1}, {128, 192, 1}, {128, 256, 1}, {256, 64, 1}, {256, 128, 1},
    {64, 64, 2}, {64, 128, 2}, {64, 192, 2}, {64, 256, 2}, {128, 64, 2}, {128, 128, 2}, {256, 64, 2}});
// clang-format on
// A persistent block's patches of sums, and the barriers at which its teams take turns.
constexpr int64_t kPersistentBytes = (int64_t{32} << 10) + 16;

int64_t StageBytes(const MatmulTile& tile) {
  return int64_t{tile.m + tile.n} * kStepBytes * tile.depth;
}
int64_t SumBytes(const MatmulTile& tile) {
  return int64_t{4} * tile.warps_k * tile.m * (tile.n + 8);
}

// The deepest rings with which one, two, three or four blocks share a multiprocessor.
void AddRings(MatmulTile tile, const MatmulSizes& sizes, const Gpu& gpu,
              std::vector<MatmulTile>& tiles) {
  const int64_t rounds = CeilDiv(sizes.steps, int64_t{tile.splits} * tile.depth);
  const int64_t least = sizes.fixed_steps && rounds <= 1 ? 1 : 2;
  const int64_t most = std::clamp<int64_t>(rounds, least, kMaxStages);
  std::set<int64_t> rings;
  for (int64_t blocks = 1; blocks <= 4; ++blocks) {
    const int64_t room = ((gpu.shared_limit + 1024) / blocks) - 1024 - kBarrierBytes -
                         (tile.splits > 1 ? SumBytes(tile) : 0);
    rings.insert(std::min(room / StageBytes(tile), most));
  }
  for (const int64_t stages : rings) {
    tile.stages = static_cast<int>(stages);
    if (stages >= least && tile.Resident(gpu) > 0) tiles.push_back(tile);
  }
}

// Small tiles take several steps between barriers, as many as divide K evenly.
void AddDepths(MatmulTile tile, const MatmulSizes& sizes, const Gpu& gpu,
               std::vector<MatmulTile>& tiles) {
  const int64_t steps = CeilDiv(sizes.steps, tile.splits);
  const int64_t step_bytes = StageBytes(tile);
  std::set<int> depths;
  for (const int64_t stage_bytes : {26 << 10, 52 << 10}) {
    auto depth = static_cast<int>(std::clamp<int64_t>(stage_bytes / step_bytes, 1, kMaxDepth));
    if (!sizes.fixed_steps || tile.core == Core::kFma) depth = 1;
    while (steps % depth != 0) --depth;
    depths.insert(depth);
  }
  for (const int depth : depths) {
    tile.depth = depth;
    AddRings(tile, sizes, gpu, tiles);
  }
}

MatmulTile Persistent(const Teamwork& work, const Gpu& gpu) {
  MatmulTile tile{Core::kWarpgroupMma, work.m, work.n, 8, 1, 1};
  tile.fed = true;
  tile.teams = work.teams;
  tile.stages = kMaxStages;
  while (tile.SharedBytes() > gpu.shared_limit) --tile.stages;
  return tile;
}

}  // namespace

int64_t MatmulTile::SharedBytes() const {
  const int64_t ring = stages * StageBytes(*this);
  if (teams > 0) return ring + kPersistentBytes + kBarrierBytes;
  return (splits > 1 ? ring + SumBytes(*this) : std::max(ring, SumBytes(*this))) +
         (fed ? kBarrierBytes : 0);
}

int MatmulTile::Resident(const Gpu& gpu) const {
  if (teams > 0) return 1;
  const int sums = m * n / (32 * warps_m * warps_n);
  // Warps that neither copy nor hold fragments need little but their sums.
  const int others =
      core != Core::kWarpgroupMma ? 80 : (fed && sums >= 48 && splits == 1 ? 32 : 56);
  return gpu.Resident(threads(), std::max(sums + others, 72), SharedBytes());
}

std::string MatmulTile::Name() const {
  if (teams > 0) {
    return absl::StrFormat("wgmma %dx%d, persistent, %d team%s, %d stages", m, n, teams,
                           teams > 1 ? "s" : "", stages);
  }
  return absl::StrFormat("%s %dx%d, %dx%dx%d warps, %dx%d stages, split %d%s", CoreName(core), m, n,
                         warps_m, warps_n, warps_k, stages, depth, splits, fed ? ", fed" : "");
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
      MatmulTile tile{core, a.m, a.n, a.warps_m, a.warps_n, a.warps_k, splits};
      AddDepths(tile, sizes, gpu, tiles);
      tile.fed = true;
      if (gpu.clusters && sizes.weighted && sizes.addressable) AddDepths(tile, sizes, gpu, tiles);
    }
  };
  for (const Arrangement& a : kWarpArrangements) add(tensor_cores ? Core::kMma : Core::kFma, a);
  if (!tensor_cores) {
    for (const Arrangement& a : kFmaArrangements) add(Core::kFma, a);
  } else if (gpu.warpgroup_mma) {
    for (const Arrangement& a : kWarpgroupArrangements) add(Core::kWarpgroupMma, a);
    if (sizes.weighted && sizes.addressable && sizes.n % 8 == 0 && sizes.steps > 0) {
      for (const Teamwork& work : kPersistentArrangements) tiles.push_back(Persistent(work, gpu));
    }
  }
  return tiles;
}

}  // namespace hvm::schedule::cuda
