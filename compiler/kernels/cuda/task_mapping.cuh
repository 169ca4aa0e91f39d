// Task mappings on a GPU: which worker a thread is, and how workers merge what they hold.
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"

#include "compiler/kernels/common/task_mapping.hpp"

namespace hvm::kernel {

// The thread's index in a team, with its range made known to the compiler. The team is the block,
// or an aligned part of it whose size is a power of two.
template <int kThreads>
HVM_INLINE int Worker() {
  const int index = ThreadIndex();
  if constexpr ((kThreads & (kThreads - 1)) == 0) return index & (kThreads - 1);
  if (u32(index) >= kThreads) __builtin_unreachable();
  return index;
}

template <typename T, int N>
struct Array {
  T items[N];

  HVM_INLINE const T& operator[](int index) const { return items[index]; }
};

// {make(0), ..., make(N - 1)}, for things such as lambdas that cannot be assigned.
template <int N, int... kIndices, typename Make>
HVM_INLINE auto MakeArray(Make make) {
  if constexpr (N == 0) {
    return Array<decltype(make(0)), sizeof...(kIndices)>{{make(kIndices)...}};
  } else {
    return MakeArray<N - 1, N - 1, kIndices...>(make);
  }
}

// Summary::Merge of each kWidth neighbouring lanes. They may round it differently.
template <int kWidth, typename Summary>
HVM_INLINE Summary AcrossLanes(Summary summary) {
  using Bits = Array<u32, sizeof(Summary) / 4>;
  HVM_UNROLL
  for (int mask = 1; mask < kWidth; mask *= 2) {
    Bits bits = BitCast<Bits>(summary);
    for (u32& word : bits.items) word = ShuffleXor(word, mask);
    summary = Summary::Merge(summary, BitCast<Summary>(bits));
  }
  return summary;
}

// An exclusive prefix sum over the warp.
HVM_INLINE u32 SumOfEarlierLanes(u32 x) {
  u32 sum = x;
  HVM_LANES(5) {
    const u32 earlier = Shuffle(sum, (Worker<32>() - (1 << l)) & 31);
    if (Worker<32>() >= 1 << l) sum += earlier;
  }
  return sum - x;
}

}  // namespace hvm::kernel
