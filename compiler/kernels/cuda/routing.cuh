// Routing: a warp chooses each token's experts, and one block sorts the rows by expert.
//
// Problem: what router.hpp reads. The sort takes kExperts integers of shared memory.
#pragma once

#include "compiler/kernels/cuda/rows/statistics.cuh"
#include "compiler/kernels/cuda/task_mapping.cuh"

#include "compiler/kernels/common/router.hpp"

namespace hvm::kernel {

struct RoutingWarp {
  static constexpr int kSize = 32;

  HVM_INLINE static int Rank() { return Worker<32>(); }
  HVM_INLINE static u32 Max(u32 x) { return WarpMax(x); }
  HVM_INLINE static f32 Sum(f32 x) { return AcrossLanes<32>(Total<f32, Combine::kAdd>{x}).value; }
};

template <typename P>
using WarpRouter = Router<P, RoutingWarp>;

// A counting sort. One expert's rows come in any order, which changes no result.
template <int kThreads, typename P>
HVM_INLINE void SortRowsInBlock(const P& problem) {
  i32* const next = reinterpret_cast<i32*>(SharedMemory());
  const auto for_each_below = [](int count, auto visit) {
    for (int i = ThreadIndex(); i < count; i += kThreads) visit(i);
    SyncBlock();
  };
  const int rows = problem.Tokens() * P::kSlots;
  for_each_below(P::kExperts, [&](int expert) { next[expert] = 0; });
  for_each_below(rows, [&](int row) { AtomicAdd(next + problem.experts[row], 1); });
  for_each_below(32, [&](int lane) {
    constexpr int kEach = CeilDiv(P::kExperts, 32);
    const int first = lane * kEach;
    const auto counts =
        MakeArray<kEach>([&](int i) { return first + i < P::kExperts ? next[first + i] : 0; });
    i32 own = 0;
    HVM_LANES(kEach) own += counts[l];
    i32 start = SumOfEarlierLanes(own);
    HVM_LANES(kEach) {
      if (first + l < P::kExperts) problem.starts[first + l] = next[first + l] = start;
      start += counts[l];
    }
    if (lane == 0) problem.starts[P::kExperts] = rows;
  });
  for_each_below(rows,
                 [&](int row) { problem.order[AtomicAdd(next + problem.experts[row], 1)] = row; });
}

// Many tokens take these two launches.
template <int kThreads, typename P>
HVM_INLINE void ChooseExperts(const P& problem) {
  const int token = BlockIndex() * (kThreads / 32) + WarpIndex();
  LaunchDependents();
  WaitForPredecessor();
  if (token < problem.Tokens()) WarpRouter<P>(problem, token).Store();
}

template <int kThreads, typename P>
HVM_INLINE void SortRows(const P& problem) {
  LaunchDependents();
  WaitForPredecessor();
  SortRowsInBlock<kThreads>(problem);
}

// A few take one block, which may be part of another kernel.
template <int kThreads, typename P>
HVM_INLINE void RouteInOneBlock(const P& problem) {
  LaunchDependents();
  WaitForPredecessor();
  for (int token = WarpIndex(); token < problem.Tokens(); token += kThreads / 32) {
    WarpRouter<P>(problem, token).Store();
  }
  SortRowsInBlock<kThreads>(problem);
}

}  // namespace hvm::kernel
