// The keys that a block of queries may see, by the causal mask and by the spans of another.
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

template <typename Index>
struct KeySpan {
  Index begin, end;

  HVM_INLINE static KeySpan Merge(KeySpan a, KeySpan b) {
    return {Min(a.begin, b.begin), Max(a.end, b.end)};
  }
};

// For the kQueries from `first` on. It begins at a multiple of kTile. Each warp works it out whole.
template <int kQueries, int kTile, typename P, typename Index>
HVM_INLINE KeySpan<Index> VisibleKeys(const P& problem, Index batch, Index head, Index first) {
  KeySpan<Index> span = {0, problem.Keys()};
  if constexpr (P::kBounded) {
    span = {problem.Keys(), 0};
    HVM_LANES(CeilDiv(kQueries, 32)) {
      const Index query = Min(first + Min(32 * l + Lane(), kQueries - 1), problem.Queries() - 1);
      const auto reaches = problem.ReadSpan(batch, head, query, 0);
      const auto reach = [&](int side) {
        return Min<Index>(Max(reaches[side], 0), problem.Keys());
      };
      span = span.Merge(span, {problem.Keys() - reach(0), reach(1)});
    }
    span = AcrossLanes<32>(span);
    span.begin -= span.begin % kTile;
  }
  if (P::kCausal) span.end = Min(span.end, first + kQueries + problem.Keys() - problem.Queries());
  return span;
}

}  // namespace hvm::kernel
