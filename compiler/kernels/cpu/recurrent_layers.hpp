// The templates of a decoder's recurrent layers.
#pragma once

#include "compiler/kernels/cpu/run.hpp"
#include "compiler/kernels/common/short_conv.hpp"

namespace hvm::kernel {

// A task takes kTaskChannels channels of a tile.
template <typename P>
HVM_INLINE void Convolve(const P& problem, i64 part, i64 tile) {
  const ShortConv<P> convolution(problem, tile);
  const i64 end = Min<i64>((part + 1) * P::kTaskChannels, P::kChannels);
  for (i64 channel = part * P::kTaskChannels; channel < end; channel += P::kLanes) {
    convolution.Run(channel, [] {});
  }
}

// A task takes one head of one sequence through its tokens, with the state in its scratch.
template <typename P>
class GatedScan {
 public:
  static HVM_INLINE void Run(const P& problem, i64 head, i64 index, void* scratch) {
    static_assert(P::kValueSize * sizeof(Row) == P::kScratchBytes);
    const SlottedSequence<P> sequence(problem, index);
    Row* const state = static_cast<Row*>(scratch);
    const auto stored = [&](int slot, int row) HVM_LAMBDA {
      return sequence.Row(slot, (head * P::kValueSize + row) * P::kKeySize);
    };
    for (int row = 0; row < P::kValueSize; ++row) {
      if (const f32* const from = stored(P::kOrigin, row)) {
        __builtin_memcpy(state[row], from, sizeof(Row));
      } else {
        __builtin_memset(state[row], 0, sizeof(Row));
      }
    }
    for (i64 done = 0; done < sequence.tokens();) {
      Advance(problem, state, sequence.first() + done, head);
      sequence.StoreAfter(++done, [&](int slot) HVM_LAMBDA {
        for (int row = 0; row < P::kValueSize; ++row) {
          if (f32* const to = stored(slot, row)) __builtin_memcpy(to, state[row], sizeof(Row));
        }
      });
    }
  }

 private:
  using Row = f32[P::kKeySize];

  template <int N>
  static HVM_INLINE f32 Total(Vector<f32, N> x) {
    if constexpr (N == 2) {
      return x[0] + x[1];
    } else {
      Vector<f32, N / 2> halves[2];
      StoreVector(halves, x);
      return Total<N / 2>(halves[0] + halves[1]);
    }
  }

  template <int kSize = P::kKeySize>
  static HVM_INLINE f32 Dot(const f32* a, const f32* b) {
    Vector<f32, P::kLanes> sums = {};
#pragma GCC unroll 16
    for (int i = 0; i < kSize; i += P::kLanes) {
      sums += LoadVector<P::kLanes>(a + i) * LoadVector<P::kLanes>(b + i);
    }
    return Total<P::kLanes>(sums);
  }

  static HVM_INLINE void Advance(const P& problem, Row* __restrict state, i64 token, i64 head) {
    Row q, k;
    f32 v[P::kValueSize], y[P::kValueSize];
    HVM_RUNS(P, Q)::Read(problem, q, 0, P::kKeySize, token, head / P::kGroup);
    HVM_RUNS(P, K)::Read(problem, k, 0, P::kKeySize, token, head / P::kGroup);
    HVM_RUNS(P, V)::Read(problem, v, 0, P::kValueSize, token, head);
    const f32 query_factor = f32(P::kScale) * UnitFactor<P>(Dot(q, q));
    const f32 key_factor = UnitFactor<P>(Dot(k, k));
    HVM_LANES(P::kKeySize) q[l] *= query_factor, k[l] *= key_factor;
    const f32 decay = Exp(problem.LogDecay(token, head)[0]);
    const f32 rate = problem.Rate(token, head)[0];

    // Both products are of the old state, so that neither waits for the update.
    const f32 overlap = Dot(q, k);
    for (int row = 0; row < P::kValueSize; ++row) {
      f32* const s = state[row];
      const f32 written = rate * (P::kDeltaRule ? v[row] - decay * Dot(s, k) : v[row]);
      y[row] = decay * Dot(s, q) + written * overlap;
      HVM_LANES(P::kKeySize) s[l] = decay * s[l] + written * k[l];
    }
    if constexpr (P::kHeadEpsilon >= 0) {
      const f32 factor = 1 / Sqrt(Dot<P::kValueSize>(y, y) / P::kValueSize + f32(P::kHeadEpsilon));
      HVM_LANES(P::kValueSize) y[l] *= factor;
    }
    HVM_RUNS(P, Out)::Write(problem, y, 0, P::kValueSize, token, head);
  }
};

}  // namespace hvm::kernel
