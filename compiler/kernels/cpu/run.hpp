// Moves a run of adjacent elements between a template's scratch and one of the problem's tensors.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"

namespace hvm::kernel {

// `kWide` is a method of the problem that handles `kLanes` elements, and `kSingle` its twin for
// one, which takes what is left of a ragged run. A run is [begin, begin + count) along the last
// axis, at `outer` on the others; `begin` is a multiple of the lanes.
template <auto kWide, auto kSingle, int kLanes, bool kRagged>
struct Runs {
  template <typename P, typename T, typename... Outer>
  static HVM_INLINE void Read(const P& problem, T* __restrict to, i64 begin, int count,
                              Outer... outer) {
    Sweep(count, [&]<auto kMethod, int kCount>(i64 i) HVM_LAMBDA {
      const auto pack = (problem.*kMethod)(outer..., begin + i);
      HVM_LANES(kCount) to[i + l] = pack[l];
    });
  }

  template <typename P, typename T, typename... Outer>
  static HVM_INLINE void Write(const P& problem, const T* __restrict from, i64 begin, int count,
                               Outer... outer) {
    Sweep(count, [&]<auto kMethod, int kCount>(i64 i) HVM_LAMBDA {
      (problem.*kMethod)(outer..., begin + i)(LoadPack<kCount>(from + i));
    });
  }

  // For a writer that needs nothing from the template.
  template <typename P, typename... Outer>
  static HVM_INLINE void Compute(const P& problem, i64 begin, int count, Outer... outer) {
    Sweep(count,
          [&]<auto kMethod, int>(i64 i) HVM_LAMBDA { (problem.*kMethod)(outer..., begin + i); });
  }

 private:
  template <typename Step>
  static HVM_INLINE void Sweep(int count, const Step& step) {
    i64 i = 0;
#pragma GCC unroll 1
    for (; i + kLanes <= count; i += kLanes) step.template operator()<kWide, kLanes>(i);
    if constexpr (kRagged) {
#pragma GCC unroll 1
      for (; i < count; ++i) step.template operator()<kSingle, 1>(i);
    }
  }
};

// The Runs of what the schedule added to the problem `P` under `name`.
#define HVM_RUNS(P, name) Runs<&P::name, &P::name##Single, P::k##name##Lanes, P::k##name##Ragged>

}  // namespace hvm::kernel
