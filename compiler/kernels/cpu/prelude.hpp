// The vocabulary of generated code on the CPU. See compiler/kernels/common/prelude.h.
#pragma once

#define HVM_INLINE inline __attribute__((always_inline))
#define HVM_LAMBDA __attribute__((always_inline))
#define HVM_NOINLINE __attribute__((noinline))
// A loop over lanes must reach the vectoriser whole. It comes out as one or two instructions.
#ifdef __clang__
#define HVM_UNROLL _Pragma("clang loop unroll(disable)")
#else
#define HVM_UNROLL _Pragma("GCC unroll 1") _Pragma("GCC ivdep")
#endif

// Otherwise a copy of lanes becomes a memcpy in 16-byte pieces, which stalls the next wide load.
// Before version 12, the pragma would also undo the command line's flags.
#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

#include "compiler/kernels/common/prelude.h"

#include "compiler/kernels/cpu/half.hpp"
#include "compiler/kernels/cpu/math.hpp"

namespace hvm::kernel {

template <int N, typename T>
HVM_INLINE Pack<T, N> LoadPack(const T* from) {
  Pack<T, N> pack;
  HVM_LANES(N) pack[l] = from[l];
  return pack;
}

template <int N, typename T>
HVM_INLINE Pack<T, N> LoadPackIf(bool present, const T* from) {
  // Zeros that were just stored, in narrow pieces, would stall a wide load.
  static constexpr T kZeros[N] = {};
  return LoadPack<N>(present ? from : kZeros);
}

template <typename T, int N>
HVM_INLINE void StorePack(T* to, const Pack<T, N>& pack) {
  HVM_LANES(N) to[l] = pack[l];
}

inline constexpr int kCacheLineBytes = 64;

// A vector register, for the sums that a template must keep out of memory.
template <typename T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * N)));
};
template <typename T, int N>
using Vector = typename VectorOf<T, N>::Type;

template <int N, typename T>
HVM_INLINE Vector<T, N> LoadVector(const T* from) {
  Vector<T, N> vector;
  __builtin_memcpy(&vector, from, sizeof(vector));
  return vector;
}

HVM_INLINE void StoreVector(void* to, auto vector) {
  __builtin_memcpy(to, &vector, sizeof(vector));
}

// Of the `count` things that are taken `step` at a time, how many the step at `begin` gets.
HVM_INLINE int StepSize(i64 begin, i64 step, i64 count) { return int(Min(step, count - begin)); }

}  // namespace hvm::kernel
