// Finding one's way round a paged KV cache and a ragged batch, on either target. Every number that
// comes from data is clamped here, so nothing beyond this header can be led astray by one.
//
// Problem: what codegen::PagedAttentionView::AddPages adds.
#pragma once

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

template <Whole T>
HVM_INLINE T Clamp(T x, T low, T high) {
  return Max(low, Min(x, high));
}

// One head of one layer of the cache.
template <typename P>
class CachedHead {
 public:
  using Index = typename P::Index;
  using Cached = typename P::Cached;
  // From a key to its value. Within a page, successive keys are adjacent.
  static constexpr int kToValue = P::kKvHeads * P::kPageSize * P::kHeadSize;

  HVM_INLINE CachedHead(const P& problem, Index head)
      : problem_(problem),
        first_(problem.cache + i64(problem.layer) * 2 * kToValue +
               head * P::kPageSize * P::kHeadSize) {}

  // The table's entry as it is, so that nothing waits for it until it is passed to Key.
  HVM_INLINE i32 PageOf(Index sequence, Index position) const {
    const Index column = Quotient<Index>(position, P::kPageSize);
    return problem_.Page(sequence, Min(column, problem_.TableWidth() - 1))[0];
  }

  HVM_INLINE Cached* Key(i32 page, Index position) const {
    return first_ + Clamp<Index>(page, 0, problem_.Pages() - 1) * (i64{2} * kToValue * P::kLayers) +
           Remainder<Index>(position, P::kPageSize) * P::kHeadSize;
  }

  // Where the key of one of this step's tokens goes, or null if it is padding.
  HVM_INLINE Cached* NewKey(Index token) const {
    const i32 slot = problem_.Slot(token)[0];
    const i32 page = Quotient(slot, P::kPageSize);
    return slot >= 0 && page < problem_.Pages() ? Key(page, slot) : nullptr;
  }

 private:
  const P& problem_;
  Cached* first_;
};

// Up to kRows queries of one sequence that share a head of the cache. They run through a token's
// query heads and then on to the next token, so that one load of a key serves the whole group.
template <typename P, int kRows>
class QueryTile {
 public:
  using Index = typename P::Index;

  HVM_INLINE QueryTile(const P& problem, Index tile, Index kv_head) : kv_head_(kv_head) {
    Index tokens = 1;
    if constexpr (P::kRagged) {
      sequence_ = Search(problem, tile);
      first_token_ = Start(problem, sequence_);
      tokens = Start(problem, sequence_ + 1) - first_token_;
      first_row_ = (tile - FirstTile(problem, sequence_)) * kRows;
    } else {
      constexpr int kTiles = (P::kGroup + kRows - 1) / kRows;
      sequence_ = first_token_ = Quotient<Index>(tile, kTiles);
      first_row_ = Remainder<Index>(tile, kTiles) * kRows;
    }
    rows_ = first_row_ < 0 ? 0 : Clamp<Index>(tokens * P::kGroup - first_row_, 0, kRows);
    const Index room = problem.TableWidth() * P::kPageSize;
    first_position_ = Clamp<Index>(problem.Length(sequence_)[0], 0, room) - tokens;
  }

  HVM_INLINE Index sequence() const { return sequence_; }
  HVM_INLINE int rows() const { return rows_; }  // May be 0.

  HVM_INLINE Index Token(int row) const { return first_token_ + TokensBefore(row); }
  HVM_INLINE Index Head(int row) const {
    return kv_head_ * P::kGroup + Remainder<Index>(first_row_ + row, P::kGroup);
  }

  // The positions that a row sees. Neither decreases from one row to the next.
  HVM_INLINE Index LastKey(int row) const { return first_position_ + TokensBefore(row); }
  HVM_INLINE Index FirstKey(int row) const {
    return P::kWindow == 0 ? 0 : Max<Index>(LastKey(row) - P::kWindow + 1, 0);
  }
  HVM_INLINE bool Sees(int row, Index key) const {
    return (P::kWindow == 0 || key >= FirstKey(row)) && key <= LastKey(row);
  }

 private:
  HVM_INLINE static Index Start(const P& problem, Index sequence) {
    return Clamp<Index>(problem.Start(sequence)[0], 0, problem.Tokens());
  }

  // Allowing each sequence one short tile numbers them with no sum over the batch. A few are empty.
  HVM_INLINE static Index FirstTile(const P& problem, Index sequence) {
    return Quotient<Index>(Start(problem, sequence) * P::kGroup, kRows) + sequence;
  }

  HVM_INLINE static Index Search(const P& problem, Index tile) {
    Index low = 0;
    for (Index high = problem.Sequences(); high - low > 1;) {
      const Index middle = (low + high) / 2;
      if (FirstTile(problem, middle) <= tile) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  HVM_INLINE Index TokensBefore(int row) const {
    return P::kRagged ? Quotient<Index>(first_row_ + row, P::kGroup) : 0;
  }

  Index kv_head_;
  Index sequence_;
  Index first_token_, first_position_;  // Of the sequence, in this step.
  Index first_row_;
  int rows_;
};

// What a head's attention sink, if it has one, adds to the sum of a softmax whose terms are
// relative to the score `maximum`.
template <typename P>
HVM_INLINE f32 SinkTerm(const P& problem, typename P::Index head, f32 maximum) {
  if constexpr (requires { problem.Sink(head); }) return Exp(problem.Sink(head)[0] - maximum);
  return 0;
}

// What a product of a query and a key counts for.
template <typename P>
HVM_INLINE f32 ScaleScore(f32 product) {
  if constexpr (P::kSoftCap > 0) {
    return f32(P::kSoftCap) * Tanh(product * f32(P::kScale / P::kSoftCap));
  } else {
    return product * f32(P::kScale);
  }
}

}  // namespace hvm::kernel
