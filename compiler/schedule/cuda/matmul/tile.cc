#include "compiler/schedule/cuda/matmul/tile.h"

#include <algorithm>
#include <bit>
#include <set>

#include "absl/strings/str_format.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int kMaxDepth = 4;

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
// For widths such as 320 and 640, of which every other large tile leaves a part empty.
constexpr Arrangement kFiveWideArrangement = {128, 160, 8, 1, 1};
struct Teamwork {
  int m, n, teams;
};
constexpr auto kPersistentArrangements = std::to_array<Teamwork>({
    {128, 64, 1}, {128, 128, 1}, {128, 192, 1}, {128, 256, 1}, {256, 64, 1}, {256, 128, 1},
    {64, 64, 2}, {64, 128, 2}, {64, 192, 2}, {64, 256, 2}, {128, 64, 2}, {128, 128, 2}, {256, 64, 2}});
// clang-format on

int64_t StageBytes(const MatmulTile& tile) {
  return int64_t{tile.depth} * layout::SlotBytes(tile.m, tile.n);
}

// The deepest rings with which one, two, three or four blocks share a multiprocessor.
void AddRings(MatmulTile tile, const MatmulSizes& sizes, const Gpu& gpu,
              std::vector<MatmulTile>& tiles) {
  const int64_t rounds = CeilDiv(sizes.steps, int64_t{tile.splits} * tile.depth);
  const int64_t least = sizes.fixed_steps && rounds <= 1 ? 1 : 2;
  const int64_t most = std::clamp<int64_t>(rounds, least, layout::kMaxTileStages);
  std::set<int64_t> rings;
  for (int64_t blocks = 1; blocks <= 4; ++blocks) {
    const int64_t room =
        ((gpu.shared_limit + 1024) / blocks) - 1024 - layout::kTileBarrierBytes -
        (tile.splits > 1 ? layout::TiledSumBytes(tile.m, tile.n, tile.warps_k) : 0);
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
  MatmulTile tile{Core::kWarpgroupMma, work.m, work.n, layout::kPersistentWarps, 1, 1};
  tile.fed = true;
  tile.teams = work.teams;
  tile.stages = layout::kMaxTileStages;
  while (tile.SharedBytes() > gpu.shared_limit) --tile.stages;
  return tile;
}

std::vector<MatmulTile> MatmulTiles(const MatmulSizes& sizes, const Gpu& gpu) {
  const bool tensor_cores = IsHalf(sizes.element) || gpu.tf32;
  std::vector<MatmulTile> tiles;
  const auto add = [&](Core core, const Arrangement& a) {
    const int64_t blocks = sizes.batches * CeilDiv(sizes.m, a.m) * CeilDiv(sizes.n, a.n);
    for (int splits = 1; splits <= (gpu.clusters && sizes.experts == 0 ? 8 : 1); splits *= 2) {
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
    if (sizes.n % kFiveWideArrangement.n == 0) add(Core::kWarpgroupMma, kFiveWideArrangement);
    if (sizes.weighted && sizes.addressable && sizes.n % 8 == 0 && sizes.steps > 0 &&
        sizes.experts == 0) {
      for (const Teamwork& work : kPersistentArrangements) tiles.push_back(Persistent(work, gpu));
    }
  }
  return tiles;
}

Launch BuildTiled(const MatmulProblem& problem, const MatmulTile& tile, Schedule& schedule) {
  const fusion::MatmulView& view = problem.view;
  const Gpu& gpu = problem.gpu;
  // Narrower vectors, where whole ones would leave threads without a part in the epilogue.
  const auto share = static_cast<unsigned>(tile.m * tile.n / tile.splits / tile.threads());
  const int lanes = codegen::Lanes(
      view.n, tile.teams > 0 ? 8 : static_cast<int>(std::clamp(std::bit_ceil(share), 2U, 8U)));
  codegen::ProblemWriter writer(problem.fused, codegen::IndexWidth::kNarrow);
  writer.AddType("Element", codegen::TypeName(problem.element));
  writer.AddConstant("kCore", static_cast<int>(tile.core));
  writer.AddConstant("kTileM", tile.m);
  writer.AddConstant("kTileN", tile.n);
  writer.AddConstant("kWarpsM", tile.warps_m);
  writer.AddConstant("kWarpsN", tile.warps_n);
  writer.AddConstant("kWarpsK", tile.warps_k);
  writer.AddConstant("kProducerThreads", tile.producer_threads());
  writer.AddConstant("kSplits", tile.splits);
  writer.AddConstant("kStages", tile.stages);
  writer.AddConstant("kDepth", tile.depth);
  const bool fits =
      tile.teams == 0 &&
      ir::ProveLessEqual(view.k, int64_t{problem.Step()} * tile.depth * tile.stages * tile.splits);
  writer.AddConstant("kRefills", fits ? 0 : 1);
  writer.AddConstant("kLanes", lanes);
  writer.AddConstant("kWholeM", view.experts == 0 && ir::ProveMultiple(view.m, tile.m) ? 1 : 0);
  writer.AddConstant("kWholeN", ir::ProveMultiple(view.n, tile.n) ? 1 : 0);
  writer.AddConstant("kWholeK", ir::ProveMultiple(view.k, problem.Step()) ? 1 : 0);
  problem.AddSchedule(writer);
  writer.AddSize("K", view.k);
  AddTileReader(writer, problem.fused, "ReadA", {view.batches, view.m, view.k}, view.a,
                problem.element);
  problem.AddB(writer);
  writer.AddWriter("Write", {{view.batches, view.m, view.n}, lanes}, view.c);
  const ir::Dim tiles = view.batches * view.RowTiles(tile.m) * ir::CeilDiv(view.n, tile.n);
  if (tile.teams > 0) {
    const ir::Dim blocks = ir::Min(tiles, gpu.DeviceMultiprocessors());
    writer.AddConstant("kTeams", tile.teams);
    writer.AddField("blocks", blocks);
    return FinishLaunch(writer, "matmul/persistent_matmul.cuh", "PersistentMatmul(problem).Run()",
                        {blocks, tile.threads(), tile.SharedBytes()}, gpu, schedule);
  }
  return FinishLaunch(writer, "matmul/matmul.cuh", "Matmul(problem).Run()",
                      {tiles * tile.splits, tile.threads(), tile.SharedBytes(), tile.Resident(gpu),
                       tile.splits, /*spread=*/true},
                      gpu, schedule);
}

}  // namespace

int64_t MatmulTile::SharedBytes() const {
  if (teams > 0) return layout::OfPersistent(m, n, stages * depth).end;
  return layout::OfTiled(m, n, stages * depth, warps_k, splits, fed).end;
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

MatmulCandidates TiledCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes) {
  if (problem->view.quantized) return {};
  MatmulCandidates candidates;
  for (const MatmulTile& tile : MatmulTiles(sizes, problem->gpu)) {
    candidates.push_back(
        {tile.Name(), EstimateCycles(tile, sizes, problem->gpu),
         [=](Schedule& schedule) { return BuildTiled(*problem, tile, schedule); }});
  }
  return candidates;
}

}  // namespace hvm::schedule::cuda
