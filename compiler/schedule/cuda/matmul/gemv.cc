#include <algorithm>
#include <bit>
#include <set>

#include "absl/strings/str_format.h"
#include "compiler/codegen/expert_views.h"
#include "compiler/schedule/cuda/matmul/gemv_ring.h"

namespace hvm::schedule::cuda {
namespace {

// A thread holds what follows the norm for each of its columns.
constexpr int64_t kMaxNormTurns = 4;
constexpr int64_t kPanelBytes = 32 << 10;
constexpr int64_t kWidePanelBytes = 64 << 10;  // For a norm, or for the most tokens.
// Blocks of more than half of the shared memory spread over the multiprocessors, where smaller ones
// may pair up as they take their predecessors' places. This much leaves room for attention.
constexpr int64_t kSharedBytes = 150 << 10;
// The most tokens would leave too little of that for the ring.
constexpr int64_t kWideSharedBytes = 200 << 10;
// Attention over a cache leaves the memory idle, and the ring makes use of that time.
bool FollowsPagedAttention(const ir::Node& matmul) {
  const ir::Node* source = matmul.operands[0]->producer;
  while (source != nullptr && source->op == "reshape") source = source->operands[0]->producer;
  return source != nullptr && source->op == "paged_attention";
}

// Each step of a round has its warp.
struct GemvTile : RingTile {
  bool normalizes = false;
  bool routes = false;
  int64_t panel_rounds = 0;

  bool absorbs_offer() const { return normalizes || routes; }
  int threads() const { return 32 * (steps + 1); }
  std::string Name() const {
    return absl::StrFormat("thin %dx%d, %d warps, %d stages%s%s", tokens, n, steps, stages,
                           normalizes ? ", norm" : "", routes ? ", top-k" : "");
  }
};

class Gemv : public WeightRing {
 public:
  using WeightRing::WeightRing;

  std::vector<GemvTile> Tiles(int64_t m) const {
    if (!gpu_.clusters || !IsHalf(problem_->element) || view_.weight == nullptr ||
        view_.batches != 1 || m > kMaxGemvTokens * Slots() || N() == 0 || K() == 0) {
      return {};
    }
    const int tokens = teams_ ? 1 : static_cast<int>(std::bit_ceil<uint64_t>(m));
    const int64_t teams = teams_ ? std::max<int64_t>(m, 1) : 1;
    std::vector<GemvTile> tiles;
    for (const int n : {16, 24, 32, 48, 64}) {
      for (const int warps : {4, 8}) {
        if (n % weights_.columns == 0)
          AddRings({{.tokens = tokens, .n = n, .steps = warps, .teams = teams}}, tiles);
      }
    }
    return tiles;
  }

  double Cycles(const GemvTile& tile, const MatmulSizes& sizes) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double bytes = real(sizes.weight_bytes) / real(std::max<int64_t>(sizes.experts, 1));
    const double floor = gpu_.MemoryCycles(real(tile.teams) * bytes);
    const double part = real(TilesEach(tile) * tile.n) / real(N());
    const bool may_pair = 2 * SharedBytes(tile) <= gpu_.shared_limit;
    // Set by the memory, by a multiprocessor's path to it, or by its unpacking.
    const double stream =
        std::max({floor, part * bytes / 20, part * real(N() * K()) / 24}) * (may_pair ? 1.15 : 1);
    const int64_t panels = CeilDiv(Rounds(tile), tile.panel_rounds);
    const int64_t reloads = panels > 1 ? (TilesEach(tile) * panels) - 1 : 0;
    const double stalls =
        real((10 * TilesEach(tile)) + (300 * reloads) + (tile.steps < 8 ? 300 : 0)) +
        (tile.stages < AllRounds(tile) ? 1500 / real(tile.stages) : 0);
    // Small weights may stay in L2, and then splitting K among more blocks is what counts.
    const double small =
        ColdBytes(sizes) == 0 && !tile.normalizes && !FollowsPagedAttention(fused_.root()) ? 4000
                                                                                           : 0;
    // A router has so few blocks that they fill their rings while the kernel before still runs.
    const double early = fused_.group().shares_offer && tile.normalizes
                             ? stream * real(tile.stages) / real(AllRounds(tile))
                         : teams_ ? 0
                                  : floor - gpu_.MemoryCycles(ColdBytes(sizes));
    return 2000 + (stream - early) + stalls + small;
  }

  Launch Build(const GemvTile& tile, Schedule& schedule) const {
    const int lanes = codegen::Lanes(view_.n, 2);
    const ir::Shape tokens = {view_.m, view_.k};
    codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
    AddShape(writer, tile);
    writer.AddConstant("kWarps", tile.steps);
    writer.AddConstant("kPanelRounds", tile.panel_rounds);
    AddPacing(writer, tile);
    writer.AddConstant("kLanes", lanes);
    writer.AddConstant("kNormalizes", tile.normalizes ? 1 : 0);
    writer.AddSize("M", view_.m);
    problem_->AddB(writer);
    if (tile.routes) codegen::AddRouter(writer, *fused_.group().offer->root);
    if (teams_ && !tile.routes) codegen::AddGathering(writer, fused_.root());
    if (tile.normalizes) {
      const fusion::NormView norm(fused_);
      writer.AddType("Summary", norm.centers ? "Moments<f32>" : "MeanSquare<f32>");
      writer.AddReal("kEpsilon", norm.epsilon);
      writer.AddAddress("ReadA", {tokens, 8}, norm.x);
      writer.AddFinisher("AfterNorm", {{view_.k}, 8}, norm.after);
      if (fused_.group().shares_offer) {
        writer.AddPointer("normed", problem_->element, Stored{fused_.root().operands[0]});
      }
    } else {
      const auto read = [&](const ir::Position& at) { return view_.a({0, at[0], at[1]}); };
      AddTileReader(writer, fused_, "ReadA", tokens, read, problem_->element);
    }
    AddWrite(writer, lanes);
    Launch launch =
        FinishLaunch(writer, weights_.header, "Gemv(problem).Run()",
                     {Grid(tile) + (tile.routes ? 1 : 0), tile.threads(),
                      std::max(SharedBytes(tile), view_.experts * ByteSize(DType::kI32)), 2},
                     gpu_, schedule);
    launch.absorbs_offer = tile.absorbs_offer();
    return launch;
  }

 private:
  int64_t Slots() const { return teams_ ? fused_.root().result()->dim(1).offset() : 1; }
  int64_t TokenBytesInRound(const GemvTile& tile) const {
    return int64_t{2} * tile.tokens * tile.steps * weights_.step;
  }
  int64_t SharedBytes(const GemvTile& tile) const {
    const auto columns = static_cast<int>(tile.panel_rounds * tile.steps * weights_.step);
    return layout::OfGemv(tile.tokens, tile.n, tile.steps, columns).ring +
           (tile.stages * StageBytes(tile));
  }

  bool CanNormalize(const GemvTile& tile) const {
    return fused_.group().offer != nullptr && K() <= kMaxNormTurns * 8 * 32 * tile.steps &&
           Rounds(tile) * TokenBytesInRound(tile) <= kWidePanelBytes &&
           codegen::AddressableAs(fused_, {{view_.m, view_.k}, 8}, fusion::NormView(fused_).x) ==
               problem_->element;
  }

  // The deepest rings in kSharedBytes and in half of that.
  void AddRings(GemvTile tile, std::vector<GemvTile>& tiles) const {
    tile.normalizes = !teams_ && CanNormalize(tile);
    tile.routes = teams_ && fused_.group().offer != nullptr;
    const bool wide = tile.tokens == kMaxGemvTokens;
    const int64_t panels =
        CeilDiv(Rounds(tile) * TokenBytesInRound(tile), wide ? kWidePanelBytes : kPanelBytes);
    tile.panel_rounds = tile.normalizes ? Rounds(tile) : CeilDiv(Rounds(tile), panels);
    const int64_t most = std::min(AllRounds(tile), int64_t{layout::kMaxWeightStages});
    std::set<int64_t> rings;
    for (const int64_t bytes : {wide ? kWideSharedBytes : kSharedBytes, kSharedBytes / 2}) {
      const int64_t room = std::min(bytes, gpu_.shared_limit) - SharedBytes(tile);
      rings.insert(std::min(room / StageBytes(tile), most));
    }
    for (const int64_t stages : rings) {
      tile.stages = stages;
      if (stages >= std::min<int64_t>(most, 2)) tiles.push_back(tile);
    }
  }
};

}  // namespace

MatmulCandidates GemvCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes) {
  return RingCandidates<Gemv>(problem, sizes);
}

}  // namespace hvm::schedule::cuda
