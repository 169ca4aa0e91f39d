#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "compiler/schedule/cuda/matmul/gemv_ring.h"

namespace hvm::schedule::cuda {
namespace {

struct NormedTile : RingTile {
  int warp_tokens;
  int warp_columns;

  static bool absorbs_offer() { return true; }
  int warps() const { return tokens / warp_tokens * (n / warp_columns) * steps; }
  std::string Name() const {
    return absl::StrFormat("normed %dx%d, %dx%dx%d warps, %d stages, norm", tokens, n,
                           tokens / warp_tokens, n / warp_columns, steps, stages);
  }
};

// Whether it is kAnchorResult times something else, so that a factor can be taken out of it.
bool IsProportional(const ir::Expr& expr) {
  const auto is_anchor = [](const ir::Expr& part) {
    return part->kind == ir::ExprNode::Kind::kLoad && part->operand == fusion::kAnchorResult;
  };
  const auto mentions_anchor = [&](const ir::Expr& whole) {
    bool found = false;
    ir::ForEachPart(whole, [&](const ir::Expr& part) { found = found || is_anchor(part); });
    return found;
  };
  return is_anchor(expr) || (expr->kind == ir::ExprNode::Kind::kCall && expr->fn == ir::Fn::kMul &&
                             std::ranges::count_if(expr->args, mentions_anchor) == 1 &&
                             std::ranges::any_of(expr->args, IsProportional));
}

class NormedMatmul : public WeightRing {
 public:
  using WeightRing::WeightRing;

  std::vector<NormedTile> Tiles(int64_t m) const {
    if (m <= kMaxGemvTokens || m > kMaxTokens || !Suits()) return {};
    const auto tokens = static_cast<int>(std::bit_ceil<uint64_t>(m));
    std::vector<NormedTile> tiles;
    for (int warp_tokens = 16; warp_tokens <= std::min(tokens, 32); warp_tokens *= 2) {
      for (const int warp_columns : {16, 32, 48, 64}) {
        for (int n = warp_columns; n <= 256; n += warp_columns) {
          for (const int steps : {1, 2, 4}) {
            AddRing({{tokens, n, steps}, warp_tokens, warp_columns}, tiles);
          }
        }
      }
    }
    return tiles;
  }

  double Cycles(const NormedTile& tile, const MatmulSizes& sizes) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double rounds = real(AllRounds(tile));
    const double stage = real(StageBytes(tile));
    const double slot = layout::NormedSlotBytes(tile.tokens, tile.steps);
    const double products =
        real(tile.n) * tile.tokens * tile.steps / 32 * gpu_.Slowdown(Core::kMma);
    // A round's reads and writes of shared memory, and its instructions.
    const double traffic = stage * (1 + real(tile.tokens) / tile.warp_tokens) +
                           slot * (3 + real(tile.n) / tile.warp_columns);
    const double issued = (slot / 14) + (2 * products) + (40 * tile.warps());
    const int64_t sharing = CeilDiv(tile.warps(), 4);  // The busiest of the four schedulers.
    const double issuing = issued / tile.warps() * (sharing == 1 ? 3.9 : 2 * real(sharing));
    const double work = std::max(traffic / 90, issuing);
    // Set by the memory, by L2, or by a multiprocessor: its path to L2, its work, or the latency of
    // the tokens. The less the last three take, the sooner a block makes up for a stall.
    const double memory = gpu_.MemoryCycles(real(sizes.weight_bytes));
    const double cache = rounds * real(Blocks(tile)) * (stage + slot) / 2900;
    const double own = rounds * std::max({(stage + slot) / 32, 150 + work, 600.0});
    const double stream = std::max({memory, cache, own}) + (0.1 * own);
    const double idle = memory * (1 - real(Blocks(tile)) / gpu_.multiprocessors) / 4;
    return stream + idle + (1000 * real(TilesEach(tile))) + (3000 / real(tile.stages));
  }

  Launch Build(const NormedTile& tile, Schedule& schedule) const {
    const fusion::NormView norm(fused_);
    const int lanes = codegen::Lanes(view_.n, 4);
    codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
    AddShape(writer, tile);
    writer.AddConstant("kWarpTokens", tile.warp_tokens);
    writer.AddConstant("kWarpColumns", tile.warp_columns);
    writer.AddConstant("kWarps", tile.steps);
    writer.AddConstant("kLanes", lanes);
    writer.AddReal("kEpsilon", norm.epsilon);
    AddPacing(writer, tile);
    writer.AddSize("M", view_.m);
    problem_->AddB(writer);
    writer.AddAddress("ReadA", {{view_.m, view_.k}, 8}, norm.x);
    writer.AddFinisher("AfterNorm", {{view_.k}, 8}, norm.after);
    AddWrite(writer, lanes);
    Launch launch =
        FinishLaunch(writer, "matmul/normed_matmul.cuh", "NormedMatmul(problem).Run()",
                     {Grid(tile), 32 * (tile.warps() + 1), SharedBytes(tile)}, gpu_, schedule);
    launch.absorbs_offer = true;
    return launch;
  }

 private:
  static constexpr int64_t kMaxTokens = 64;
  static constexpr int64_t kMaxGainTurns = 8;  // A thread holds them all at once.
  static constexpr int64_t kRingBytes = 128 << 10;

  // Before its scale, a row may be beyond the range of f16. That of bf16 is f32's.
  bool Suits() const {
    if (!gpu_.clusters || view_.experts > 0 || fused_.group().offer == nullptr ||
        fused_.group().shares_offer || problem_->element != DType::kBF16 ||
        view_.weight == nullptr || view_.quantized || view_.batches != 1 || N() == 0 || K() == 0) {
      return false;
    }
    const fusion::NormView norm(fused_);
    return !norm.centers && IsProportional(norm.after(ir::NewPosition({view_.k}))) &&
           codegen::AddressableAs(fused_, {{view_.m, view_.k}, 8}, norm.x) == problem_->element;
  }

  int64_t SharedBytes(const NormedTile& tile) const {
    return layout::OfNormed(tile.tokens, tile.n, static_cast<int>(K()), tile.steps).ring +
           (tile.stages * StageBytes(tile));
  }

  void AddRing(NormedTile tile, std::vector<NormedTile>& tiles) const {
    const int64_t stage = StageBytes(tile);
    if (K() > kMaxGainTurns * 8 * 32 * tile.warps()) return;
    if (tile.warps() < 4 || tile.warps() > 15 || stage < 8 << 10 || stage > 32 << 10) return;
    const int64_t room = std::min(kRingBytes, gpu_.shared_limit - SharedBytes(tile));
    const int64_t most = std::min(AllRounds(tile), int64_t{layout::kMaxWeightStages});
    tile.stages = std::min(room / stage, most);
    if (tile.stages >= std::min<int64_t>(most, 3)) tiles.push_back(tile);
  }
};

}  // namespace

MatmulCandidates NormedCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes) {
  return RingCandidates<NormedMatmul>(problem, sizes);
}

}  // namespace hvm::schedule::cuda
