// Attention. A task takes a block of one head's queries through all the keys.
#pragma once

#include "compiler/kernels/cpu/flash.hpp"
#include "compiler/kernels/cpu/run.hpp"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Attention(const P& problem, i64 query_block, i64 head, i64 batch, void* scratch) {
  static_assert(sizeof(Flash<P>) == P::kScratchBytes);
  constexpr int kQueries = Flash<P>::kQueries;
  Flash<P>& flash = *static_cast<Flash<P>*>(scratch);
  const i64 query = query_block * kQueries;
  const int queries = StepSize(query, kQueries, problem.Queries());
  // The last key that the block's first query sees under a causal mask.
  const i64 diagonal = query + problem.Keys() - problem.Queries();
  const i64 visible = P::kCausal ? diagonal + queries : problem.Keys();

  flash.Start(queries, [&](int i, f32* to) HVM_LAMBDA {
    HVM_RUNS(P, Q)::Read(problem, to, 0, P::kHeadSize, batch, head, query + i);
  });

  f32 bias[kQueries] = {};
  for (i64 key = 0; key < visible; key += P::kKeys) {
    const auto read_key = [&](int j, f32* to) HVM_LAMBDA {
      HVM_RUNS(P, K)::Read(problem, to, 0, P::kHeadSize, batch, head, key + j);
    };
    const auto read_value = [&](int j, f32* to) HVM_LAMBDA {
      HVM_RUNS(P, V)::Read(problem, to, 0, P::kValueSize, batch, head, key + j);
    };
    const auto adjust = [&](int j, f32* scores) HVM_LAMBDA {
      if constexpr (P::kBiased) {
        HVM_RUNS(P, Bias)::Read(problem, bias, query, queries, batch, head, key + j);
      }
      const int blind = P::kCausal ? int(Max<i64>(key + j - diagonal, 0)) : 0;
      HVM_LANES(kQueries) {
        scores[l] = Select(l < blind, -Infinity(), scores[l] * f32(P::kScale) + bias[l]);
      }
    };
    flash.Attend(StepSize(key, P::kKeys, visible), read_key, adjust, read_value);
  }

  flash.Finish(queries, [&](int i, const f32* from) HVM_LAMBDA {
    HVM_RUNS(P, Out)::Write(problem, from, 0, P::kValueSize, batch, head, query + i);
  });
}

}  // namespace hvm::kernel
