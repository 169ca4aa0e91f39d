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
  const int groups = pairs ? 2 : 1;
  const int64_t panels = (view.n.offset() - 1) / kPanelWidth / problem.gpu.multiprocessors + 1;
  return {.reader = absl::StrFormat("QuantizedWeights<Problem, %d>", groups),
          .header = "matmul/gemv_quantized.cuh",
          .step = groups * weights::kGroupSize,
          .step_bytes = groups * problem.GroupBytes(),
          .columns = kPanelWidth * static_cast<int>(panels <= 4 ? panels : 2)};
}

}  // namespace

WeightRing::WeightRing(MatmulProblemPtr problem)
    : problem_(std::move(problem)), weights_(RingWeightsOf(*problem_)) {}

int64_t WeightRing::Rounds(const RingTile& tile) const {
  return CeilDiv(K(), int64_t{tile.steps} * weights_.step);
}

int64_t WeightRing::TilesEach(const RingTile& tile) const {
  return CeilDiv(CeilDiv(N(), tile.n), gpu_.multiprocessors);
}

int64_t WeightRing::Blocks(const RingTile& tile) const {
  return CeilDiv(CeilDiv(N(), tile.n), TilesEach(tile));
}

// Blocks get equal shares of the tiles. Those that have one each are not persistent, and their
// number stays a constant of the kernel.
ir::Dim WeightRing::BlocksOnDevice(const RingTile& tile) const {
  const ir::Dim tiles = CeilDiv(N(), tile.n);
  if (TilesEach(tile) == 1) return tiles;
  return ir::CeilDiv(tiles, ir::Max(ir::CeilDiv(tiles, gpu_.DeviceMultiprocessors()), 1));
}

ir::Dim WeightRing::Grid(const RingTile& tile) const {
  return ir::CeilDiv(view_.m, tile.tokens) * BlocksOnDevice(tile);
}

int64_t WeightRing::StageBytes(const RingTile& tile) const {
  return int64_t{tile.steps} * tile.n * weights_.step_bytes;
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
