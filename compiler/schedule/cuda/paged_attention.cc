// Attention over a paged cache. Its time depends on lengths that are data, so only a decoding
// step's is tuned, and at one length.
#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/codegen/decoder_views.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int kMaxSplits = 32;
// With room for more keys than this, a step's attention is bound by memory and not by latency.
constexpr int64_t kLongContext = 2048;
// A page holds every layer, so the tuner's sequences share them beyond this many.
constexpr int64_t kMaxExamplePages = 256;

struct PagedTile {
  int query_warps = 1;
  int key_warps = 1;
  int warp_keys = 16;
  int splits = 1;
  int stages = 2;

  // Too many splits for a cluster leave their parts in memory, for a second launch.
  bool apart() const { return splits > kMaxCluster; }
  int cluster() const { return apart() ? 1 : splits; }
  int threads() const { return 32 * query_warps * key_warps; }
  int64_t queries() const { return int64_t{16} * query_warps; }
  int64_t keys() const { return int64_t{warp_keys} * key_warps; }
  std::string Name() const {
    return absl::StrFormat("paged flash %dx%d, %dx%d warps, %d stages, %d splits", queries(),
                           keys(), query_warps, key_warps, stages, splits);
  }
};

class PagedAttention {
 public:
  PagedAttention(const fusion::Fused& fused, const Gpu& gpu)
      : view_(fused), gpu_(gpu), element_(gpu.mma ? view_.cache.storage.dtype : DType::kF32) {}

  bool ragged() const { return view_.ragged; }
  // The blocks that a step has before the keys are split. A decoding step's take 16 queries each.
  ir::Dim Teams(int64_t queries = 16) const { return view_.kv_heads * view_.Tiles(queries); }

  // Taller tiles read the keys less often, once there are enough of them to fill the GPU.
  Schedule Ragged() const {
    Schedule schedule;
    const Launch append = BuildAppend(schedule);
    const auto add = [&](int64_t most_rows, const PagedTile& tile) {
      const Launch attend = Build(Fitted(tile), schedule);
      schedule.variants.push_back(
          {view_.tokens * view_.kv_heads * view_.group, most_rows, {append, attend}});
    };
    const bool roomy = IsHalf(element_) && view_.head_size <= 128;
    const int keys = roomy ? 64 : 32;
    // A few tokens after a cached prefix would leave most multiprocessors idle.
    const PagedTile split = Fitted({.query_warps = 4, .warp_keys = 32, .splits = kMaxCluster});
    const ir::Dim excess = ExcessOverFewAndLong(Teams(split.queries()), gpu_.multiprocessors / 2);
    if (gpu_.clusters && !ir::ProveLess(0, excess)) {
      schedule.variants.push_back({excess, 0, {append, Build(split, schedule)}});
    }
    add(int64_t{256} * gpu_.multiprocessors, {.query_warps = 4, .warp_keys = keys});
    if (roomy) add(ir::kUnbounded, {.query_warps = 8, .warp_keys = keys});
    return schedule;
  }

  // One stage might win at the length that is timed, but not at others, so it is a last resort.
  std::vector<PagedTile> DecodingTiles() const {
    std::vector<PagedTile> tiles;
    for (int splits = gpu_.clusters ? kMaxCluster : 1; splits > 0; splits /= 2) {
      for (const int key_warps : {8, 4, 2, 1}) {
        for (const int stages : {2, 3}) {
          const PagedTile tile = {.key_warps = key_warps, .splits = splits, .stages = stages};
          if (SharedBytes(tile) <= gpu_.shared_limit) tiles.push_back(tile);
        }
      }
    }
    if (tiles.empty()) tiles.push_back(Fitted({}));
    return tiles;
  }

  // Not a model of the time, but the distance from a rule: the keys are split until each
  // multiprocessor has about one block.
  double Cycles(const PagedTile& tile, int64_t teams) const {
    const auto room = static_cast<uint64_t>(gpu_.multiprocessors / std::max<int64_t>(teams, 1));
    const PagedTile rule = Fitted(
        {.key_warps = !gpu_.clusters && room > 0 ? 8 : 4,
         .splits = gpu_.clusters ? std::clamp<int>(std::bit_floor(room), 1, kMaxCluster) : 1});
    const auto distance = [&](int PagedTile::* extent) {
      return std::abs(std::log2(static_cast<double>(tile.*extent) / (rule.*extent)));
    };
    return 6000 + 600 * (distance(&PagedTile::splits) + distance(&PagedTile::key_warps) +
                         distance(&PagedTile::stages));
  }

  // Long contexts need eight warps on each multiprocessor to keep the memory busy. One large block
  // does best, but clusters of those would not all fit at once.
  void PrependLongVariants(Schedule& schedule) const {
    std::vector<Variant> variants;
    for (int splits = kMaxSplits; splits > (gpu_.clusters ? 1 : kMaxCluster); splits /= 2) {
      const int64_t most_teams = (splits == kMaxSplits ? 1 : 2) * gpu_.multiprocessors / splits;
      const ir::Dim excess = ExcessOverFewAndLong(Teams(), most_teams);
      if (ir::ProveLess(0, excess)) continue;
      const PagedTile tile = Fitted({.key_warps = splits > kMaxCluster ? 8 : 4, .splits = splits});
      variants.push_back({excess, 0, {Build(tile, schedule)}});
      if (!tile.apart()) continue;
      schedule.scratch_bytes = {2 * gpu_.multiprocessors * Rows(tile) *
                                FlashPartBytes(view_.head_size)};
      variants.back().launches.push_back(BuildMerge(tile, schedule));
    }
    schedule.variants.insert(schedule.variants.begin(), variants.begin(), variants.end());
  }

  // Each sequence fills a page table of the typical width. Its new token is not stored, so that no
  // run changes what the next one reads.
  void AddExamples(Space& space) const {
    const std::vector<ir::Value*>& operands = view_.fused.root().operands;
    ir::ForEachLeaf(view_.cache.dim(0), [&](const ir::Dim& symbol) {
      space.fixed[symbol.atom()->name] = std::min(kMaxExamplePages, symbol.atom()->bounds.max);
    });
    const int64_t pages = At(view_.cache.dim(0), space.fixed);
    const int64_t length = ir::Typical(TableRoom());
    space.examples = {{operands[ops::kPagedSlots], [](int64_t) { return -1; }},
                      {operands[ops::kPagedTable], [=](int64_t entry) { return entry % pages; }},
                      {operands[ops::kPagedLengths], [=](int64_t) { return length; }}};
  }

  Launch Build(const PagedTile& tile, Schedule& schedule) const {
    if (SharedBytes(tile) > gpu_.shared_limit) {
      throw ir::GraphError(
          absl::StrFormat("heads of %d in %s need more shared memory than sm_%d has",
                          view_.head_size, Name(element_), gpu_.sm));
    }
    const ir::Dim tiles = view_.Tiles(tile.queries());
    codegen::ProblemWriter writer(view_.fused, codegen::IndexWidth::kNarrow);
    Describe(writer, !view_.ragged);
    AddTile(writer, tile);
    if (!norm_)
      AddTileReader(writer, view_.fused, "ReadQ", view_.query_extents(), view_.q, element_);
    const auto registers = static_cast<int>(32 + ((view_.head_size + tile.warp_keys) / 2));
    const int resident =
        std::clamp(gpu_.Resident(tile.threads(), registers, SharedBytes(tile)), 1, 2);
    Launch launch = FinishLaunch(writer, "attention/paged_attention.cuh",
                                 "PagedAttention<Problem>::Run(problem)",
                                 {tiles * view_.kv_heads * tile.splits, tile.threads(),
                                  SharedBytes(tile), resident, tile.cluster()},
                                 gpu_, schedule);
    launch.description = tile.Name();
    launch.absorbs_offer = norm_.has_value();
    return launch;
  }

 private:
  // At most 0 if the teams are few and the keys are many.
  ir::Dim ExcessOverFewAndLong(const ir::Dim& teams, int64_t most_teams) const {
    return ir::Max(teams - most_teams, kLongContext + 1 - MostKeys());
  }

  // That a query can see: what the page table holds, or the window.
  ir::Dim MostKeys() const {
    const ir::Dim room = TableRoom();
    const auto window = view_.fused.root().attribute<int64_t>("window");
    return window == 0 ? room : ir::Min(room, window);
  }
  ir::Dim TableRoom() const {
    return view_.fused.root().operands[ops::kPagedTable]->dim(1) * view_.cache.dim(4);
  }

  int64_t Rows(const PagedTile& tile) const {
    return view_.ragged ? tile.queries() : std::min(tile.queries(), view_.group);
  }

  int64_t SharedBytes(const PagedTile& tile) const {
    const int64_t tiles = (tile.queries() + (tile.keys() * 2 * tile.stages)) *
                          FlashRowBytes(view_.head_size, element_);
    const int64_t part_row = FlashPartBytes(view_.head_size);
    const int64_t sent_rows =
        tile.cluster() > 1 ? ir::Typical(ir::RoundUp(Rows(tile), tile.splits)) : 0;
    return std::max(tiles + (sent_rows * part_row), tile.key_warps * Rows(tile) * part_row);
  }

  // The smallest tile fits any supported GPU with heads of up to 256.
  PagedTile Fitted(PagedTile tile) const {
    for (const auto& [extent, least] :
         {std::pair(&tile.warp_keys, 16), std::pair(&tile.key_warps, 1),
          std::pair(&tile.query_warps, 1), std::pair(&tile.stages, 1)}) {
      while (*extent > least && SharedBytes(tile) > gpu_.shared_limit) *extent /= 2;
    }
    return tile;
  }

  int Chunk() const { return 16 / ByteSize(element_); }

  // A part of a warp sums a head's squares. A ragged step is long enough to afford a launch.
  std::optional<codegen::HeadNormView> NormToAbsorb() const {
    const auto chunks = static_cast<uint64_t>(view_.head_size / Chunk());
    const bool suits = view_.head_size >= 16 && std::has_single_bit(chunks) && chunks <= 32;
    return suits && !view_.ragged ? codegen::HeadNormView::Of(view_) : std::nullopt;
  }

  void AddNormalized(codegen::ProblemWriter& writer, const std::string& name,
                     const ir::Shape& extents,
                     const codegen::HeadNormView::Operand& operand) const {
    writer.AddReader("Read" + name, {extents, Chunk()}, operand.x);
    writer.AddFinisher("Finish" + name, {extents, Chunk()}, operand.after);
  }

  void Describe(codegen::ProblemWriter& writer, bool appends) const {
    view_.AddPages(writer);
    writer.AddType("Element", codegen::TypeName(element_));
    if (!appends) return;
    if (norm_) {
      writer.AddReal("kEpsilon", norm_->epsilon);
      AddNormalized(writer, "Q", view_.query_extents(), norm_->q);
      AddNormalized(writer, "K", view_.key_extents(), norm_->k);
    } else {
      writer.AddReader("ReadK", {view_.key_extents(), Chunk()}, view_.k);
    }
    writer.AddReader("ReadV", {view_.key_extents(), Chunk()}, view_.v);
  }

  void AddTile(codegen::ProblemWriter& writer, const PagedTile& tile) const {
    const int lanes = view_.ragged ? 8 : 2;
    writer.AddConstant("kQueryWarps", tile.query_warps);
    writer.AddConstant("kKeyWarps", tile.key_warps);
    writer.AddConstant("kWarpKeys", tile.warp_keys);
    writer.AddConstant("kSplits", tile.splits);
    writer.AddConstant("kStages", tile.stages);
    writer.AddConstant("kLanes", lanes);
    writer.AddConstant("kNormalizes", norm_ ? 1 : 0);
    writer.AddConstant("kApart", tile.apart() ? 1 : 0);
    writer.AddSize("Tiles", view_.Tiles(tile.queries()));
    writer.AddWriter("Write", {view_.query_extents(), lanes}, view_.out);
    if (tile.apart()) writer.AddPointer("parts", DType::kF32, Scratch{0});
  }

  Launch BuildMerge(const PagedTile& tile, Schedule& schedule) const {
    codegen::ProblemWriter writer(view_.fused, codegen::IndexWidth::kNarrow);
    Describe(writer, false);
    AddTile(writer, tile);
    Launch launch = FinishLaunch(writer, "attention/paged_attention.cuh",
                                 "PagedAttention<Problem>::MergeParts(problem)",
                                 {Teams() * Rows(tile), tile.threads()}, gpu_, schedule);
    launch.kernel.name = "merge_attention";
    launch.description = absl::StrFormat("merge %d splits", tile.splits);
    return launch;
  }

  Launch BuildAppend(Schedule& schedule) const {
    constexpr int kThreads = 256;
    codegen::ProblemWriter writer(view_.fused, codegen::IndexWidth::kNarrow);
    Describe(writer, true);
    writer.AddConstant("kThreads", kThreads);
    const ir::Dim chunks = ir::ElementCount(view_.key_extents()) / Chunk();
    Launch launch = FinishLaunch(writer, "attention/paged_attention.cuh", "Append(problem)",
                                 {ir::CeilDiv(chunks, kThreads), kThreads}, gpu_, schedule);
    launch.kernel.name = "append_to_cache";
    launch.description = "append";
    return launch;
  }

  codegen::PagedAttentionView view_;
  Gpu gpu_;
  DType element_;
  std::optional<codegen::HeadNormView> norm_ = NormToAbsorb();
};

}  // namespace

std::optional<Space> PagedAttentionSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const auto problem = std::make_shared<const PagedAttention>(fused, gpu);
  if (problem->ragged()) return std::nullopt;
  const auto candidates = [problem, gpu](const Point& point) {
    std::vector<Candidate> list;
    for (const PagedTile& tile : problem->DecodingTiles()) {
      list.push_back({tile.Name(),
                      gpu.Microseconds(problem->Cycles(tile, At(problem->Teams(), point))),
                      [=](Schedule& schedule) { return problem->Build(tile, schedule); }});
    }
    return list;
  };
  Space space = {problem->Teams(), int64_t{2} * gpu.multiprocessors, candidates};
  problem->AddExamples(space);
  return space;
}

Schedule SchedulePagedAttention(const fusion::Fused& fused, const Target& target) {
  const std::optional<Space> space = PagedAttentionSpace(fused, Gpu(target));
  const PagedAttention attention(fused, Gpu(target));
  if (!space) return attention.Ragged();
  Schedule schedule = Choose(*space, fused, target);
  attention.PrependLongVariants(schedule);
  return schedule;
}

}  // namespace hvm::schedule::cuda
