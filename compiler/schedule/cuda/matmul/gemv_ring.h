// The host's side of gemv_ring.cuh, which streams weights through the GEMV and the normed matmul.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "compiler/schedule/cuda/matmul/problem.h"

namespace hvm::schedule::cuda {

// The host's side of a reader of weights: see gemv_weights.cuh.
struct RingWeights {
  std::string reader = "PlainWeights<Problem>";
  std::string header = "matmul/gemv.cuh";  // It defines `reader` and Gemv.
  int step = 64;
  int step_bytes = kStepBytes;  // Of one column.
  int columns = 8;              // A tile has a multiple of this many.
};

// A warp takes this many groups of each channel at a time.
RingWeights QuantizedRingWeights(const MatmulProblem& problem, int groups);

struct RingTile {
  int tokens;
  int n;
  int steps;  // Of K, in a round.
  int64_t stages = 0;
  int matrices = 1;   // That a stage holds a round of.
  int64_t teams = 1;  // What WeightRing::teams_ is at the point that the tile is for.
};

// What both templates share. Estimates are for the hardware table's GPU, and grids for the device.
class WeightRing {
 public:
  explicit WeightRing(MatmulProblemPtr problem);

 protected:
  int64_t N() const { return view_.n.offset(); }
  int64_t K() const { return view_.k.offset(); }
  int64_t Rounds(const RingTile& tile) const;
  int64_t TilesEach(const RingTile& tile) const;
  int64_t AllRounds(const RingTile& tile) const { return TilesEach(tile) * Rounds(tile); }
  int64_t Blocks(const RingTile& tile) const;
  ir::Dim Grid(const RingTile& tile) const;
  int64_t StageBytes(const RingTile& tile) const;

  void AddShape(codegen::ProblemWriter& writer, const RingTile& tile) const;
  void AddPacing(codegen::ProblemWriter& writer, const RingTile& tile) const;
  void AddWrite(codegen::ProblemWriter& writer, int lanes) const;

  MatmulProblemPtr problem_;
  const fusion::Fused& fused_ = problem_->fused;
  const fusion::MatmulView& view_ = problem_->view;
  const Gpu& gpu_ = problem_->gpu;
  RingWeights weights_;
  // Of a gathered matmul: the teams of blocks, each with experts of its own, that share the GPU.
  std::optional<ir::Dim> teams_;

 private:
  ir::Dim BlocksOnDevice(const RingTile& tile) const;
};

template <typename Template>
MatmulCandidates RingCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes) {
  const auto ring = std::make_shared<const Template>(problem);
  MatmulCandidates candidates;
  for (const auto& tile : ring->Tiles(sizes.m)) {
    candidates.push_back({tile.Name(), ring->Cycles(tile, sizes),
                          [=](Schedule& schedule) { return ring->Build(tile, schedule); },
                          tile.absorbs_offer()});
  }
  return candidates;
}

}  // namespace hvm::schedule::cuda
