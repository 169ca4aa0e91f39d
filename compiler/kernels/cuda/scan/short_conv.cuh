// A thread for each task of common/short_conv.hpp.
//
// Problem: what that needs, and kThreads.
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"

#include "compiler/kernels/common/short_conv.hpp"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Convolve(const P& problem) {
  using Index = typename P::Index;
  constexpr int kVectors = P::kChannels / P::kLanes;
  const Index task = Index(BlockIndex()) * P::kThreads + ThreadIndex();
  const Index tile = Quotient<Index>(task, kVectors);
  LaunchDependents();
  if (tile >= problem.Tiles()) return WaitForPredecessor();
  ShortConv<P>(problem, tile).Run(Remainder<Index>(task, kVectors) * P::kLanes, [] {
    WaitForPredecessor();
  });
}

}  // namespace hvm::kernel
