#include "compiler/schedule/cuda/matmul/gemv_ring.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/schedule/cuda/matmul/quantized_weight.h"
#include "compiler/weights/panels.h"

namespace hvm::schedule::cuda {
namespace {

// What a block has yet to ask for when the next kernel may start.
constexpr int64_t kLeadBytes = 32 << 10;
// What a block has on its way. More would only queue at the memory, ahead of other kernels' reads.
constexpr int64_t kWindowBytes = 64 << 10;

// A warp takes some 64 bytes of each channel at a time. Unpacking leaves it little time to spare,
// so a tile is a block's whole share or two panels, whose products overlap.
RingWeights RingWeightsOf(const MatmulProblem& problem) {
  const fusion::MatmulView& view = problem.view;
  if (!view.quantized) return {};
  const bool pairs = view.quantized->format.code.bits == 4 &&
                     CeilDiv(view.k.offset(), weights::kGroupSize) % 2 == 0;
  const int64_t slots = view.experts > 0 ? problem.fused.root().result()->dim(1).offset() : 1;
  const int64_t panels =
      (slots * view.n.offset() - 1) / kPanelWidth / problem.gpu.multiprocessors + 1;
  RingWeights reader = QuantizedRingWeights(problem, pairs ? 2 : 1);
  reader.columns *= static_cast<int>(panels <= 4 ? panels : 2);
  return reader;
}

}  // namespace

RingWeights QuantizedRingWeights(const MatmulProblem& problem, int groups) {
  return {.reader = absl::StrFormat("QuantizedWeights<Problem, %d>", groups),
          .header = "matmul/gemv_quantized.cuh",
          .step = groups * weights::kGroupSize,
          .step_bytes = groups * problem.GroupBytes(),
          .columns = kPanelWidth};
}

WeightRing::WeightRing(MatmulProblemPtr problem)
    : problem_(std::move(problem)), weights_(RingWeightsOf(*problem_)) {
  if (view_.experts > 0) teams_ = view_.m;
}

int64_t WeightRing::Rounds(const RingTile& tile) const {
  return CeilDiv(K(), int64_t{tile.steps} * weights_.step);
}

int64_t WeightRing::TilesEach(const RingTile& tile) const {
  const int64_t share = teams_ ? (gpu_.multiprocessors - 1) / tile.teams : gpu_.multiprocessors;
  return CeilDiv(CeilDiv(N(), tile.n), std::max<int64_t>(share, 1));
}

int64_t WeightRing::Blocks(const RingTile& tile) const {
  return CeilDiv(CeilDiv(N(), tile.n), TilesEach(tile));
}

// Blocks get equal shares of the tiles. Those that have one each are not persistent, and their
// number stays a constant of the kernel. Teams leave a multiprocessor for the block that routes.
ir::Dim WeightRing::BlocksOnDevice(const RingTile& tile) const {
  const ir::Dim tiles = CeilDiv(N(), tile.n);
  if (!teams_ && TilesEach(tile) == 1) return tiles;
  const ir::Dim all = gpu_.DeviceMultiprocessors();
  const ir::Dim share = teams_ ? ir::Max((all - 1) / ir::Max(*teams_, 1), 1) : all;
  return ir::CeilDiv(tiles, ir::Max(ir::CeilDiv(tiles, share), 1));
}

ir::Dim WeightRing::Grid(const RingTile& tile) const {
  return teams_.value_or(ir::CeilDiv(view_.m, tile.tokens)) * BlocksOnDevice(tile);
}

int64_t WeightRing::StageBytes(const RingTile& tile) const {
  return int64_t{tile.matrices} * tile.steps * tile.n * weights_.step_bytes;
}

void WeightRing::AddShape(codegen::ProblemWriter& writer, const RingTile& tile) const {
  writer.AddType("Element", codegen::TypeName(problem_->element));
  writer.AddType("Weights", weights_.reader);
  writer.AddConstant("kN", N());
  writer.AddConstant("kK", K());
  writer.AddConstant("kTokens", tile.tokens);
  writer.AddConstant("kTileN", tile.n);
  const ir::Dim blocks = BlocksOnDevice(tile);
  if (blocks.constant()) {
    writer.AddConstant("blocks", blocks.offset());
  } else {
    writer.AddField("blocks", blocks);
  }
}

void WeightRing::AddPacing(codegen::ProblemWriter& writer, const RingTile& tile) const {
  writer.AddConstant("kStages", tile.stages);
  writer.AddConstant("kLead", CeilDiv(kLeadBytes, StageBytes(tile)));
  writer.AddConstant("kWindow", std::max<int64_t>(kWindowBytes / StageBytes(tile), 2));
}

void WeightRing::AddWrite(codegen::ProblemWriter& writer, int lanes) const {
  writer.AddWriter("Write", {{view_.m, view_.n}, lanes},
                   [&](const ir::Position& at) { return view_.c({0, at[0], at[1]}); });
}

}  // namespace hvm::schedule::cuda
