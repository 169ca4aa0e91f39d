// Two ways to keep a matmul's ring full. Each has three stages:
//
//   Prepare()           while the kernel before still runs: asks for the first weights
//   Start()             once it has ended: asks for the rest
//   Consume(multiply)   calls multiply(stage, round) for each round, when it has arrived
//
// A warpgroup's products go on in the background, so its stages are freed a round late.
#pragma once

#include "compiler/kernels/cuda/matmul_operands.cuh"
#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

// Every warp both copies and multiplies, with a barrier between rounds. It runs on any GPU.
template <typename P, int kThreads>
class LockstepPipeline {
 public:
  HVM_INLINE explicit LockstepPipeline(const MatmulOperands<P>& operands) : operands_(operands) {}

  HVM_INLINE void Prepare() const {
    if constexpr (P::kPacked) {
      HVM_LANES(P::kStages) operands_.template FillB<kThreads>(l, l);
      operands_.PrefetchWeights();
    }
  }

  HVM_INLINE void Start() const {
    HVM_LANES(P::kStages) {
      operands_.template FillA<kThreads>(l, l);
      if constexpr (!P::kPacked) operands_.template FillB<kThreads>(l, l);
      CommitCopies();
    }
  }

  template <typename Multiply>
  HVM_INLINE void Consume(Multiply multiply) const {
    int free_stage = 0;
    int stage = 0;
    HVM_NO_UNROLL
    for (Index round = 0; round < operands_.Rounds(); ++round, stage = Next(stage)) {
      WaitForCopies<P::kRefills ? P::kStages - kLag - 1 : P::kStages - 1>();
      if constexpr (kWarpgroups) FenceForWarpgroupMma();
      SyncBlock();
      if constexpr (kWarpgroups) multiply(stage, round);
      if (P::kRefills && round >= kLag) {
        operands_.template FillA<kThreads>(free_stage, round - kLag + P::kStages);
        operands_.template FillB<kThreads>(free_stage, round - kLag + P::kStages);
        free_stage = Next(free_stage);
      }
      if (!P::kRefills || round >= kLag) CommitCopies();
      if constexpr (!kWarpgroups) multiply(stage, round);
      if constexpr (kWarpgroups && P::kRefills) WaitForWarpgroupMmas<kLag - 1>();
    }
  }

 private:
  using Index = typename P::Index;
  static constexpr bool kWarpgroups = Core(P::kCore) == Core::kWarpgroupMma;
  // How many rounds after its own a stage is free to be filled again.
  static constexpr int kLag = kWarpgroups && P::kStages > 3 ? 2 : 1;

  HVM_INLINE static int Next(int stage) { return stage + 1 == P::kStages ? 0 : stage + 1; }

  const MatmulOperands<P>& operands_;
};

// The last kFeeders threads only copy, and the copy engine brings the weights, so that the other
// warps never leave their tensor cores idle. It needs sm_90, packed weights and an addressable A.
template <typename P, int kThreads>
class FedPipeline {
 public:
  HVM_INLINE FedPipeline(const MatmulOperands<P>& operands, u64* barriers)
      : operands_(operands), full_(barriers), empty_(barriers + P::kStages) {}

  HVM_INLINE void Prepare() const {
    if (ThreadIndex() == kFirstFeeder) {
      HVM_LANES(P::kStages) {
        InitBarrier(full_ + l, P::kFeeders);
        if constexpr (P::kRefills) InitBarrier(empty_ + l, kFirstFeeder / 32);
      }
      PublishBarriers();
      HVM_LANES(P::kStages) operands_.FillBInBulk(l, l, full_ + l);
    }
    operands_.PrefetchWeights();
    SyncBlock();
  }

  HVM_INLINE void Start() const {
    if (WarpIndex() < kFirstFeeder / 32) return;
    Cursor at;
    HVM_NO_UNROLL
    for (Index round = 0; round < operands_.Rounds(); ++round, at.Advance()) {
      if (P::kRefills && round >= P::kStages) {
        WaitAtBarrier(empty_ + at.stage, at.phase ^ 1);
        if (ThreadIndex() == kFirstFeeder) operands_.FillBInBulk(at.stage, round, full_ + at.stage);
      }
      operands_.template FillA<P::kFeeders>(at.stage, round);
      ArriveAfterCopies(full_ + at.stage);
    }
  }

  template <typename Multiply>
  HVM_INLINE void Consume(Multiply multiply) const {
    Cursor at;
    int before = 0;
    HVM_NO_UNROLL
    for (Index round = 0; round < operands_.Rounds(); ++round, before = at.stage, at.Advance()) {
      WaitAtBarrier(full_ + at.stage, at.phase);
      if constexpr (kWarpgroups) FenceForWarpgroupMma();
      multiply(at.stage, round);
      if constexpr (P::kRefills) {
        if constexpr (kWarpgroups) WaitForWarpgroupMmas<1>();
        if (!kWarpgroups || round > 0) ArriveAsWarp(empty_ + (kWarpgroups ? before : at.stage));
      }
    }
  }

 private:
  using Index = typename P::Index;
  static constexpr bool kWarpgroups = Core(P::kCore) == Core::kWarpgroupMma;

  static constexpr int kFirstFeeder = kThreads - P::kFeeders;

  struct Cursor {
    int stage = 0;
    int phase = 0;

    HVM_INLINE void Advance() {
      if (++stage == P::kStages) stage = 0, phase ^= 1;
    }
  };

  const MatmulOperands<P>& operands_;
  u64* full_;
  u64* empty_;
};

}  // namespace hvm::kernel
