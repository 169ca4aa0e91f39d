// The ring that a GEMV's weights stream through, and the one thread that fills it.
//
// That thread reads only weights, so it never waits for the kernel before. It lets the next kernel
// start when it has nearly all of its own requests made: the next one's ring then fills while this
// one ends, when memory would be idle, rather than earlier, when it is busy. At most kWindow
// rounds are on their way at once.
//
// Experts are the exception: which of them to stream is known only after the wait. A stage may hold
// a round of each of kMatrices.
#pragma once

#include "compiler/kernels/cuda/matmul/layouts.hpp"
#include "compiler/kernels/cuda/matmul/tile_scheduler.cuh"

namespace hvm::kernel {

template <typename P, int kMatrices = 1>
class WeightRing {
 public:
  using Weights = typename P::Weights;
  static constexpr int kRounds = CeilDiv(P::kK, P::kWarps* Weights::kStep);  // Of a tile.
  static_assert(P::kStages <= layout::kMaxWeightStages);

  HVM_INLINE WeightRing(const P& problem, int start)
      : problem_(problem), stages_(SharedMemory() + start) {}

  // For each kTokens rows, `blocks` blocks take turns at the tiles.
  HVM_INLINE typename P::Index FirstToken() const { return typename P::Index(group_) * P::kTokens; }
  HVM_INLINE bool IsFirst() const { return rank_ == 0; }
  HVM_INLINE int Tiles() const { return tiles_; }
  HVM_INLINE int Column(int tile) const {
    return (tile * int(problem_.blocks) + rank_) * P::kTileN;
  }

  // The team is the warps that read the ring.
  HVM_INLINE void InitBarriers(int team_warps) const {
    InitBarrier(TeamBarrier(), team_warps);
    HVM_LANES(P::kStages) InitBarrier(full_ + l, 1), InitBarrier(empty_ + l, team_warps);
    PublishBarriers();
  }

  HVM_INLINE void Produce(const Array<i32, kMatrices>& matrices = {}) {
    matrices_ = matrices;
    const int rounds = Tiles() * kRounds;
    const int signal = Max(rounds - P::kLead, Min(rounds, P::kStages)) - 1;
    HVM_NO_UNROLL
    for (int round = 0; round < rounds; ++round, Advance()) {
      if (P::kWindow < P::kStages && round >= P::kWindow) WaitForRound(round - P::kWindow);
      if (!kGathers<P> && round == P::kStages) PrefetchWhileFull(rounds);
      if (round >= P::kStages) WaitAtBarrier(empty_ + stage_, phase_ ^ 1);
      int total = 0;
      ForEachRun(round, [&](int offset, const void* from, int bytes) {
        StreamBulk(Stage() + offset, from, bytes, full_ + stage_);
        total += bytes;
      });
      ArriveExpecting(full_ + stage_, total);
      if (round == signal) LaunchDependents();
    }
  }

  // As SyncBlock, for the team alone.
  HVM_INLINE void SyncTeam() {
    ArriveAsWarp(TeamBarrier());
    WaitAtBarrier(TeamBarrier(), team_phase_);
    team_phase_ ^= 1;
  }

  // For each warp of the team: calls use(stage) on the next round, when it has arrived.
  template <typename Use>
  HVM_INLINE void Take(Use use) {
    WaitAtBarrier(full_ + stage_, phase_);
    use(Stage());
    ArriveAfterReads(empty_ + stage_);
    Advance();
  }

 private:
  static constexpr int kStageBytes = kMatrices * Weights::kStageBytes;
  static constexpr int kPrefetchedRounds = CeilDiv(128 << 10, kStageBytes);
  // Of a round, for a block that takes somewhat more than its share of the memory's speed.
  static constexpr int kRoundCycles = kStageBytes / 25;

  HVM_INLINE static u64* TeamBarrier() { return reinterpret_cast<u64*>(SharedMemory()); }

  HVM_INLINE void WaitForRound(u32 round) const {
    WaitAtBarrier(full_ + round % P::kStages, round / P::kStages % 2);
  }

  // Until the kernel before has ended, L2 takes the rounds that the ring has no room for. Asked for
  // all at once, they would delay that kernel's own reads.
  HVM_INLINE void PrefetchWhileFull(int rounds) const {
    WaitForRound(Max(P::kStages - 2, 0));
    HVM_NO_UNROLL
    for (int round = P::kStages; round < Min(rounds, P::kStages + kPrefetchedRounds); ++round) {
      if (WaitAtBarrierFor(empty_, 0, round == P::kStages ? 0 : kRoundCycles)) return;
      ForEachRun(round, [](int, const void* from, int bytes) { PrefetchToL2(from, bytes); });
    }
  }

  HVM_INLINE char* Stage() const { return stages_ + stage_ * kStageBytes; }

  HVM_INLINE void Advance() {
    if (++stage_ == P::kStages) stage_ = 0, phase_ ^= 1;
  }

  template <typename Visit>
  HVM_INLINE void ForEachRun(u32 round, Visit visit) const {
    HVM_LANES(kMatrices) {
      Weights::ForEachRun(problem_, matrices_[l], Column(round / kRounds), round % kRounds,
                          [&](int offset, const void* from, int bytes) {
                            visit(l * Weights::kStageBytes + offset, from, bytes);
                          });
    }
  }

  const P& problem_;
  const u32 group_ = BlockIndex() / u32(problem_.blocks);
  const u32 rank_ = BlockIndex() % u32(problem_.blocks);
  // Divided here, while the kernel before still runs.
  const int tiles_ = CeilDiv(u32(CeilDiv(P::kN, P::kTileN)) - rank_, u32(problem_.blocks));
  u64* full_ = TeamBarrier() + 1;
  u64* empty_ = full_ + P::kStages;
  char* stages_;
  Array<i32, kMatrices> matrices_ = {};
  int stage_ = 0;
  int phase_ = 0;
  int team_phase_ = 0;
};

}  // namespace hvm::kernel
