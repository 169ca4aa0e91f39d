// Finding a sequence's tokens and its recurrent state, on either target. Every number that comes
// from data is clamped here, as in pages.hpp.
//
// No other kernel of a step writes these tables or this layer's state, and the step's upload waits
// for the step before. So a GPU may read them, as it does weights, before it waits.
//
// Problem: what codegen::SlotView::AddSlots adds.
#pragma once

#include "compiler/kernels/common/pages.hpp"

namespace hvm::kernel {

template <typename P>
class SlottedSequence {
 public:
  using Index = typename P::Index;

  HVM_INLINE SlottedSequence(const P& problem, Index sequence)
      : problem_(problem), sequence_(sequence), first_(Start(problem, sequence)) {
    if constexpr (P::kRagged) tokens_ = Max<Index>(Start(problem, sequence + 1) - first_, 0);
    HVM_LANES(P::kSnapshots) snapshots_[l] = problem.SnapshotTokens(sequence, l)[0];
  }

  HVM_INLINE static Index Start(const P& problem, Index sequence) {
    if constexpr (P::kRagged) {
      return Clamp<Index>(problem.Start(sequence)[0], 0, problem.Tokens());
    } else {
      return sequence;
    }
  }

  // Its tokens in this step.
  HVM_INLINE Index first() const { return first_; }
  HVM_INLINE Index tokens() const { return P::kRagged ? tokens_ : 1; }

  // The row of this layer's state that starts `offset` floats in, or null if there is no such slot.
  HVM_INLINE f32* Row(int slot, Index offset) const {
    const Index at = problem_.offset + offset;
    const i32 page =
        problem_.Page(sequence_, slot * P::kSlotPages + Quotient<Index>(at, P::kPageFloats))[0];
    if (!Within<Index>(page, problem_.Pages())) return nullptr;
    return problem_.cache + i64(page) * P::kPageFloats + Remainder<Index>(at, P::kPageFloats);
  }

  // The next count of tokens, after `done`, at which the state is stored.
  HVM_INLINE Index NextStop(Index done) const {
    Index stop = tokens();
    HVM_LANES(P::kSnapshots) stop = snapshots_[l] > done ? Min<Index>(stop, snapshots_[l]) : stop;
    return stop;
  }

  // Calls store(slot) for each slot that takes the state after `done` tokens, which is at least 1.
  template <typename Store>
  HVM_INLINE void StoreAfter(Index done, Store store) const {
    u32 slots = u32(done == tokens()) << P::kDestination;
    HVM_LANES(P::kSnapshots) slots |= u32(done == snapshots_[l]) << (P::kFirstSnapshot + l);
    for (int slot = P::kDestination; slots >> slot != 0; ++slot) {
      if ((slots >> slot & 1) != 0) store(slot);
    }
  }

 private:
  const P& problem_;
  Index sequence_;
  Index first_;
  Index tokens_ = 1;
  i32 snapshots_[P::kSnapshots];
};

// What makes a query or a key of a scan a unit vector, if it should be one, from its squares' sum.
template <typename P>
HVM_INLINE f32 UnitFactor(f32 squares) {
  return P::kKeyEpsilon < 0 ? 1 : 1 / Sqrt(squares + f32(P::kKeyEpsilon));
}

}  // namespace hvm::kernel
