// A group with no anchor: each thread computes one vector of the output, by definition.
//
// Problem: kThreads, kLanes, Count(), Write(offset), and, unless kWhole says that the count is a
// multiple of kLanes, WriteOne(offset) for the rest.
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Elementwise(const P& problem) {
  using Index = typename P::Index;
  const Index first = (Index(BlockIndex()) * P::kThreads + ThreadIndex()) * P::kLanes;
  LaunchDependents();
  WaitForPredecessor();
  if (first + P::kLanes <= problem.Count()) {
    problem.Write(first);
  } else if constexpr (!P::kWhole) {
    HVM_NO_UNROLL
    for (Index offset = first; offset < problem.Count(); ++offset) problem.WriteOne(offset);
  }
}

}  // namespace hvm::kernel
