// The kernels round a gemm, in which each thread moves one vector to or from a dense array.
//
// Problem: kThreads, kLanes, Count(), which is a multiple of kLanes, the pointer `dense`, and
// Read(offset) and Element, or Write(offset).
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"

namespace hvm::kernel {

template <typename P, typename Move>
HVM_INLINE void ForThisThreadsVector(const P& problem, Move move) {
  using Index = typename P::Index;
  const Index first = (Index(BlockIndex()) * P::kThreads + ThreadIndex()) * P::kLanes;
  LaunchDependents();
  WaitForPredecessor();
  if (first < problem.Count()) move(first);
}

template <typename P>
HVM_INLINE void GatherOperand(const P& problem) {
  ForThisThreadsVector(problem, [&](auto first) {
    const auto values = problem.Read(first);
    Pack<typename P::Element, P::kLanes> elements;
    HVM_LANES(P::kLanes) elements[l] = Narrow<typename P::Element>(values[l]);
    StorePack(problem.dense + first, elements);
  });
}

template <typename P>
HVM_INLINE void FinishProduct(const P& problem) {
  ForThisThreadsVector(problem, [&](auto first) {
    problem.Write(first)(LoadPack<P::kLanes>(problem.dense + first));
  });
}

}  // namespace hvm::kernel
