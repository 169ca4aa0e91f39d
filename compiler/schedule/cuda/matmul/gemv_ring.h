// The host's side of thin_ring.cuh, which streams weights through the thin and the normed matmul.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/gpu.h"
#include "compiler/schedule/cuda/space.h"

namespace hvm::schedule::cuda {

// With more, reading them in every block costs too much beside the weights.
inline constexpr int64_t kMaxThinTokens = 8;
inline constexpr int64_t kMaxRingStages = 15;

// The host's side of a decoder in thin_weights.cuh.
struct ThinWeights {
  DType element;  // What the tensor cores multiply.
  std::string decoder = "PlainWeights<Problem>";
  std::string header = "matmul/gemv.cuh";  // It defines `decoder` and ThinMatmul.
  int step = 64;
  int step_bytes = 128;  // Of one column.
  int columns = 8;       // A tile has a multiple of this many.
  // Adds what the decoder reads of the problem.
  std::function<void(codegen::ProblemWriter&)> describe;
};

struct RingTile {
  int tokens;
  int n;
  int steps;  // Of K, in a round.
  int64_t stages = 0;
};

// What the problems of both templates share.
class ThinRing {
 public:
  ThinRing(const fusion::Fused& fused, ThinWeights weights, const Gpu& gpu);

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

  const fusion::Fused& fused_;
  fusion::MatmulView view_;
  ThinWeights weights_;
  Gpu gpu_;
};

template <typename Problem>
std::vector<Candidate> RingCandidates(const fusion::Fused& fused, const ThinWeights& weights,
                                      const Point& point, const Gpu& gpu) {
  const auto problem = std::make_shared<const Problem>(fused, weights, gpu);
  std::vector<Candidate> candidates;
  for (const auto& tile : problem->Tiles(point)) {
    candidates.push_back({tile.Name(), problem->Cycles(tile),
                          [=](Schedule& schedule) { return problem->Build(tile, schedule); }});
  }
  return candidates;
}

}  // namespace hvm::schedule::cuda
