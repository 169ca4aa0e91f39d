#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/codegen/expert_views.h"
#include "compiler/schedule/cuda/matmul/gemv_ring.h"
#include "compiler/schedule/cuda/matmul/quantized_weight.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

class MixingGemv : public WeightRing {
 public:
  MixingGemv(const fusion::Fused& mix, MatmulProblemPtr matmul)
      : WeightRing(std::move(matmul)), mix_(mix) {
    teams_ = tokens_;
    tile_.matrices = static_cast<int>(slots_);
    // What is multiplied after the last stage has arrived is not hidden behind the memory.
    for (int groups = kMostGroupsInStep; view_.quantized && groups > 0; --groups) {
      if (CeilDiv(K(), weights::kGroupSize) % groups != 0) continue;
      weights_ = QuantizedRingWeights(*problem_, groups);
      if (StageBytes(tile_) <= kMostStageBytes) break;
    }
    const int64_t most = std::min(AllRounds(tile_), int64_t{layout::kMaxWeightStages});
    const int64_t room = std::min(kMostSharedBytes, gpu_.shared_limit) - SharedBytes();
    tile_.stages = std::min(room / StageBytes(tile_), most);
    fits_ = tile_.stages >= std::min<int64_t>(most, 3);
  }

  bool Suits() const { return fits_ && slots_ <= kMostSlots; }

  // Each token streams its own experts, which pays while tokens seldom share one.
  int64_t MostTokens() const {
    return std::clamp<int64_t>(view_.experts / slots_ / 4, 1, kMaxGemvTokens);
  }

  Variant Build(Schedule& schedule) const {
    const int lanes = codegen::Lanes(view_.n, 2);
    const auto in_slots = [&](const ir::Position& at) {
      return ir::Position{at[0] / slots_, at[0] % slots_, at[1]};
    };
    codegen::ProblemWriter writer(mix_, codegen::IndexWidth::kNarrow);
    AddShape(writer, tile_);
    writer.AddConstant("kWarps", tile_.steps);
    writer.AddConstant("kLanes", lanes);
    AddPacing(writer, tile_);
    problem_->AddB(writer);
    codegen::AddGathering(writer, fused_.root());
    AddTileReader(
        writer, mix_, "ReadA", {view_.m, view_.k},
        [&](const ir::Position& at) { return mix_.BeforeOffer(in_slots(at)); }, problem_->element);
    writer.AddFinisher("AfterProduct", {{view_.m, view_.n}, lanes},
                       [&](const ir::Position& at) { return mix_.AfterOffer(in_slots(at)); });
    writer.AddReader("Weight", {{tokens_, slots_}},
                     [&](const ir::Position& at) { return mix_.Operand(1, at); });
    writer.AddWriter("Write", {{tokens_, view_.n}, lanes}, [&](const ir::Position& at) {
      fusion::Store store = mix_.Epilogue(at);
      store.awaits_root = true;
      return store;
    });
    const int warps = tile_.matrices * tile_.steps;
    // As in the GEMV, blocks that take over half of the shared memory do not pair up.
    const int64_t claimed = std::max(SharedBytes(), gpu_.shared_limit / 2 + 1024);
    Launch launch = FinishLaunch(writer, "matmul/gemv_mixing.cuh", "MixingGemv(problem).Run()",
                                 {Grid(tile_), 32 * (warps + 1), claimed}, gpu_, schedule);
    launch.description =
        absl::StrFormat("mixing GEMV x%d, %d warps, %d stages", tile_.n, warps, tile_.stages);
    launch.absorbs_offer = true;
    return {tokens_, MostTokens(), {std::move(launch)}};
  }

 private:
  static constexpr int64_t kMostSlots = 16;
  static constexpr int64_t kLeastWarps = 8;
  static constexpr int kMostGroupsInStep = 5;
  static constexpr int64_t kMostStageBytes = 20 << 10;
  static constexpr int64_t kMostSharedBytes = 150 << 10;

  int64_t SharedBytes() const {
    const auto columns = static_cast<int>(Rounds(tile_) * tile_.steps * weights_.step);
    return layout::OfGemv(tile_.matrices, tile_.n, tile_.steps, columns).ring +
           (tile_.stages * StageBytes(tile_));
  }

  const fusion::Fused& mix_;
  ir::Dim tokens_ = fused_.root().result()->dim(0);
  int64_t slots_ = fused_.root().result()->dim(1).offset();
  RingTile tile_ = {1, kPanelWidth, static_cast<int>(CeilDiv(kLeastWarps, slots_))};
  bool fits_ = false;
};

}  // namespace

void PrependMixingGemv(const fusion::Fused& mix, const Gpu& gpu, Schedule& schedule) {
  const fusion::Fused matmul(*mix.group().offer);
  const auto problem = std::make_shared<const MatmulProblem>(matmul, gpu);
  if (!gpu.clusters || !IsHalf(problem->element)) return;
  if (const MixingGemv gemv(mix, problem); gemv.Suits()) {
    schedule.variants.insert(schedule.variants.begin(), gemv.Build(schedule));
  }
}

}  // namespace hvm::schedule::cuda
