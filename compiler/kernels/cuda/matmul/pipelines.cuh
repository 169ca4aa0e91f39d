// Two ways to keep a matmul's ring full. Each has three stages:
//
//   Prepare   while the kernel before still runs: asks for the first weights
//   Start     once it has ended: asks for the rest
//   Consume   calls multiply(stage, round) for each round, when it has arrived
//
// A warpgroup's products go on in the background, so its stages are freed a round late.
#pragma once

#include "compiler/kernels/cuda/matmul/operands.cuh"
#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

// Every warp both copies and multiplies, with a barrier between rounds. It runs on any GPU.
template <typename P, int kThreads>
class LockstepPipeline {
 public:
  using Operands = MatmulOperands<P>;

  HVM_INLINE void Prepare(const Operands& operands) const {
    if constexpr (P::kPacked) {
      HVM_LANES(P::kStages) operands.template FillB<kThreads>(l, l);
      operands.PrefetchWeights();
    }
  }

  HVM_INLINE void Start(const Operands& operands) const {
    HVM_LANES(P::kStages) {
      operands.template FillA<kThreads>(l, l);
      if constexpr (!P::kPacked) operands.template FillB<kThreads>(l, l);
      CommitCopies();
    }
  }

  template <typename Multiply>
  HVM_INLINE void Consume(const Operands& operands, Multiply multiply) const {
    int free_stage = 0;
    int stage = 0;
    HVM_NO_UNROLL
    for (Index round = 0; round < operands.Rounds(); ++round, stage = Next(stage)) {
      WaitForCopies<P::kRefills ? P::kStages - kLag - 1 : P::kStages - 1>();
      if constexpr (kWarpgroups) FenceForWarpgroupMma();
      SyncBlock();
      if constexpr (kWarpgroups) multiply(stage, round);
      if (P::kRefills && round >= kLag) {
        operands.template FillA<kThreads>(free_stage, round - kLag + P::kStages);
        operands.template FillB<kThreads>(free_stage, round - kLag + P::kStages);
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
};

// The kProducerThreads threads from kFirstProducer on only copy, and TMA brings the weights, so
// that the other warps never leave their tensor cores idle. kReaders warps read each stage. The
// ring may go on from one tile to the next. It needs sm_90, packed weights and an addressable A.
template <typename P, int kFirstProducer, int kReaders = kFirstProducer / 32>
class WarpSpecializedPipeline {
 public:
  using Operands = MatmulOperands<P>;

  HVM_INLINE explicit WarpSpecializedPipeline(u64* barriers)
      : full_(barriers), empty_(barriers + P::kStages) {}

  HVM_INLINE void Prepare(const Operands& operands) const {
    if (ThreadIndex() == kFirstProducer) {
      HVM_LANES(P::kStages) {
        InitBarrier(full_ + l, P::kProducerThreads);
        if constexpr (P::kRefills) InitBarrier(empty_ + l, kReaders);
      }
      PublishBarriers();
      HVM_LANES(P::kStages) operands.FillBInBulk(l, l, full_ + l);
    }
    operands.PrefetchWeights();
    SyncBlock();
  }

  HVM_INLINE void Start(const Operands& operands) {
    if (WarpIndex() >= kFirstProducer / 32) Produce(operands, /*prepared=*/true);
  }

  HVM_INLINE void Produce(const Operands& operands, bool prepared) {
    HVM_NO_UNROLL
    for (Index round = 0; round < operands.Rounds(); ++round, Advance()) {
      if (P::kRefills && (!prepared || round >= P::kStages)) {
        WaitAtBarrier(empty_ + stage_, phase_ ^ 1);
        if (ThreadIndex() == kFirstProducer) operands.FillBInBulk(stage_, round, full_ + stage_);
      }
      operands.template FillA<P::kProducerThreads>(stage_, round);
      ArriveAfterCopies(full_ + stage_);
    }
  }

  template <typename Multiply>
  HVM_INLINE void Consume(const Operands& operands, Multiply multiply) {
    HVM_NO_UNROLL
    for (Index round = 0; round < operands.Rounds(); ++round, Advance()) {
      WaitAtBarrier(full_ + stage_, phase_);
      if constexpr (kWarpgroups) FenceForWarpgroupMma();
      multiply(stage_, round);
      if constexpr (P::kRefills && kWarpgroups) {
        WaitForWarpgroupMmas<1>();
        if (round > 0) FreeLastStage();
      } else if constexpr (P::kRefills) {
        ArriveAfterReads(empty_ + stage_);
      }
    }
  }

  // For a warpgroup, once its products of the round before have ended.
  HVM_INLINE void FreeLastStage() const {
    ArriveAsWarp(empty_ + (stage_ == 0 ? P::kStages : stage_) - 1);
  }

  // Passes over a tile that other warps consume.
  HVM_INLINE void Skip(const Operands& operands) {
    const u32 end = stage_ + operands.Rounds();
    stage_ = end % P::kStages;
    phase_ ^= end / P::kStages % 2;
  }

 private:
  using Index = typename P::Index;
  static constexpr bool kWarpgroups = Core(P::kCore) == Core::kWarpgroupMma;

  HVM_INLINE void Advance() {
    if (++stage_ == P::kStages) stage_ = 0, phase_ ^= 1;
  }

  u64* full_;
  u64* empty_;
  int stage_ = 0;
  int phase_ = 0;
};

}  // namespace hvm::kernel
