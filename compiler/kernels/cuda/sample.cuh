// Sampling, with a cluster of kBlocks blocks for each sequence.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"
#include "compiler/kernels/common/sampler.hpp"

namespace hvm::kernel {

template <int kBlocks, int kThreads>
class ClusterTeam {
 public:
  static constexpr int kWorkers = kBlocks * kThreads;

  // No block may be written to before it has started.
  HVM_INLINE ClusterTeam() {
    if constexpr (kBlocks > 1) {
      ArriveAtCluster();
      WaitForCluster();
    }
  }

  HVM_INLINE int worker() const { return Rank() * kThreads + Worker<kThreads>(); }

  // Every thread merges the same summaries of the blocks in the same order, so all agree exactly.
  template <typename Summary>
  HVM_INLINE Summary Merge(Summary summary) {
    const int thread = Worker<kThreads>();
    summary = AcrossLanes<32>(summary);
    if (thread % 32 == 0) *Slot<Summary>(thread / 32) = summary;
    SyncBlock();
    // A block that is a round ahead writes to the other set.
    const int blocks = kWarps + round_++ % 2 * kBlocks;
    if (thread < 32) summary = AcrossLanes<kWarps>(*Slot<Summary>(thread % kWarps));
    if constexpr (kBlocks > 1) {
      if (thread == 0) HVM_LANES(kBlocks) * InBlock(l, Slot<Summary>(blocks + Rank())) = summary;
      SyncCluster();
    } else {
      if (thread == 0) *Slot<Summary>(blocks) = summary;
      SyncBlock();
    }
    return FromFirstLane(AcrossLanes<kBlocks>(*Slot<Summary>(blocks + thread % kBlocks)));
  }

 private:
  static constexpr int kWarps = kThreads / 32;
  static constexpr int kSlotBytes = 32;

  HVM_INLINE static int Rank() { return BlockIndex() % kBlocks; }

  template <typename Summary>
  HVM_INLINE static Summary* Slot(int index) {
    static_assert(sizeof(Summary) <= kSlotBytes);
    return reinterpret_cast<Summary*>(SharedMemory() + index * kSlotBytes);
  }

  template <typename Summary>
  HVM_INLINE static Summary FromFirstLane(Summary summary) {
    auto bits = BitCast<Array<u32, sizeof(Summary) / 4>>(summary);
    for (u32& word : bits.items) word = Shuffle(word, 0);
    return BitCast<Summary>(bits);
  }

  u32 round_ = 0;
};

template <typename P>
HVM_INLINE void Sample(const P& problem) {
  ClusterTeam<P::kBlocks, P::kThreads> team;
  WaitForPredecessor();
  LaunchDependents();
  Sampler(problem, team, BlockIndex() / P::kBlocks).Run();
}

}  // namespace hvm::kernel
