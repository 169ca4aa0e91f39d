#include "compiler/schedule/cuda/matmul/gemv_ring.h"

#include <algorithm>
#include <utility>

namespace hvm::schedule::cuda {
namespace {

// What a block has yet to ask for when the next kernel may start.
constexpr int64_t kLeadBytes = 32 << 10;
// What a block has on its way. More would only queue at the memory, ahead of other kernels' reads.
constexpr int64_t kWindowBytes = 64 << 10;

}  // namespace

ThinRing::ThinRing(const fusion::Fused& fused, ThinWeights weights, const Gpu& gpu)
    : fused_(fused), view_(fused), weights_(std::move(weights)), gpu_(gpu) {}

int64_t ThinRing::Rounds(const RingTile& tile) const {
  return CeilDiv(K(), int64_t{tile.steps} * weights_.step);
}

int64_t ThinRing::TilesEach(const RingTile& tile) const {
  return CeilDiv(CeilDiv(N(), tile.n), gpu_.multiprocessors);
}

int64_t ThinRing::Blocks(const RingTile& tile) const {
  return CeilDiv(CeilDiv(N(), tile.n), TilesEach(tile));
}

ir::Dim ThinRing::Grid(const RingTile& tile) const {
  return ir::CeilDiv(view_.m, tile.tokens) * Blocks(tile);
}

int64_t ThinRing::StageBytes(const RingTile& tile) const {
  return int64_t{tile.steps} * tile.n * weights_.step_bytes;
}

void ThinRing::AddShape(codegen::ProblemWriter& writer, const RingTile& tile) const {
  writer.AddType("Element", codegen::TypeName(weights_.element));
  writer.AddType("Weights", weights_.decoder);
  writer.AddConstant("kN", N());
  writer.AddConstant("kK", K());
  writer.AddConstant("kTokens", tile.tokens);
  writer.AddConstant("kTileN", tile.n);
}

void ThinRing::AddPacing(codegen::ProblemWriter& writer, const RingTile& tile) const {
  writer.AddConstant("kStages", tile.stages);
  writer.AddConstant("kLead", CeilDiv(kLeadBytes, StageBytes(tile)));
  writer.AddConstant("kWindow", std::max<int64_t>(kWindowBytes / StageBytes(tile), 2));
}

void ThinRing::AddWrite(codegen::ProblemWriter& writer, int lanes) const {
  writer.AddWriter("Write", {{view_.m, view_.n}, lanes},
                   [&](const ir::Position& at) { return view_.c({0, at[0], at[1]}); });
}

}  // namespace hvm::schedule::cuda
