// Attention over a paged KV cache: one launch appends the step's keys and values, and in the next a
// task takes one QueryTile through the keys that it sees.
#pragma once

#include "compiler/kernels/cpu/flash.hpp"
#include "compiler/kernels/cpu/run.hpp"
#include "compiler/kernels/common/pages.hpp"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Append(const P& problem, i64 token) {
  for (int head = 0; head < P::kKvHeads; ++head) {
    auto* const to = CachedHead(problem, head).NewKey(token);
    if (to == nullptr) return;
    f32 key[P::kHeadSize];
    f32 value[P::kHeadSize];
    HVM_RUNS(P, K)::Read(problem, key, 0, P::kHeadSize, token, head);
    HVM_RUNS(P, V)::Read(problem, value, 0, P::kHeadSize, token, head);
    HVM_LANES(P::kHeadSize) {
      to[l] = Narrow<typename P::Cached>(key[l]);
      to[CachedHead<P>::kToValue + l] = Narrow<typename P::Cached>(value[l]);
    }
  }
}

template <typename P>
HVM_INLINE void PagedAttention(const P& problem, i64 kv_head, i64 tile_index, void* scratch) {
  static_assert(sizeof(Flash<P>) == P::kScratchBytes);
  constexpr int kQueries = Flash<P>::kQueries;
  const QueryTile<P, kQueries> tile(problem, tile_index, kv_head);
  if (tile.rows() == 0) return;
  const CachedHead<P> cache(problem, kv_head);
  Flash<P>& flash = *static_cast<Flash<P>*>(scratch);

  flash.Start(tile.rows(), [&](int row, f32* to) HVM_LAMBDA {
    HVM_RUNS(P, Q)::Read(problem, to, 0, P::kHeadSize, tile.Token(row), tile.Head(row));
  });
  Pack<i32, kQueries> first;
  Pack<i32, kQueries> last;
  HVM_LANES(kQueries) first[l] = tile.FirstKey(l), last[l] = tile.LastKey(l);

  const i64 end = last[tile.rows() - 1] + 1;
  for (i64 key = first[0]; key < end; key += P::kKeys) {
    const auto cached = [&](int j) HVM_LAMBDA {
      return cache.Key(cache.PageOf(tile.sequence(), key + j), key + j);
    };
    const auto read_key = [&](int j, f32* __restrict to) HVM_LAMBDA {
      const auto* const from = cached(j);
      HVM_LANES(P::kHeadSize) to[l] = Widen(from[l]);
    };
    const auto read_value = [&](int j, f32* __restrict to) HVM_LAMBDA {
      const auto* const from = cached(j) + cache.kToValue;
      HVM_LANES(P::kHeadSize) to[l] = Widen(from[l]);
    };
    const auto adjust = [&](int j, f32* scores) HVM_LAMBDA {
      const i32 position = key + j;
      HVM_LANES(kQueries) {
        const bool seen = (first[l] <= position) & (position <= last[l]);
        scores[l] = Select(seen, ScaleScore<P>(scores[l]), -Infinity());
      }
    };
    flash.Attend(StepSize(key, P::kKeys, end), read_key, adjust, read_value);
  }

  flash.AddToSums(tile.rows(), [&](int row, f32 maximum) HVM_LAMBDA {
    return SinkTerm(problem, tile.Head(row), maximum);
  });
  flash.Finish(tile.rows(), [&](int row, const f32* from) HVM_LAMBDA {
    HVM_RUNS(P, Out)::Write(problem, from, 0, P::kHeadSize, tile.Token(row), tile.Head(row));
  });
}

}  // namespace hvm::kernel
