// Sorting, and the inverse of a list of indices.
//
// A sort cuts each row into runs, which blocks sort in shared memory. Each further launch merges
// kFanIn runs into one. Only the first Count() elements of a run are kept, so selecting a few from
// a long row costs little more than the first launch.
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"
#include "compiler/kernels/common/ranked.hpp"

namespace hvm::kernel {

// Problem: as in ranked.hpp, with kThreads, `run` for the length of the runs that a launch is
// given, and `to`, where one that is not yet the whole row goes, in the place that its elements
// had.
template <typename P>
class Sorter {
 public:
  HVM_INLINE explicit Sorter(const P& problem) : problem_(problem) {
    LaunchDependents();
    WaitForPredecessor();
  }

  // A bitonic sort of each kRun elements, with two for each thread.
  HVM_INLINE void SortRuns() const {
    Item* const items = reinterpret_cast<Item*>(SharedMemory());
    ForEachSlot([&](int slot, Index row, Index start, Index i) {
      const bool real = row < problem_.Rows() && i < problem_.Size() - start;
      items[slot] = real ? ReadRanked(problem_, row, start + i) : Item{~Key(0), ~0U};
    });
    for (int span = 2; span <= P::kRun; span *= 2) {
      for (int stride = span / 2; stride > 0; stride /= 2) {
        SyncBlock();
        const int low = 2 * ThreadIndex() - (ThreadIndex() & (stride - 1));
        // The first step meets the two sorted halves from opposite ends.
        const int high = low ^ (stride == span / 2 ? span - 1 : stride);
        const Item a = items[low], b = items[high];
        if (b.Precedes(a)) items[low] = b, items[high] = a;
      }
    }
    SyncBlock();
    ForEachSlot([&](int slot, Index row, Index start, Index i) {
      if (row >= problem_.Rows() || i >= problem_.Size() - start) return;
      Keep(items[slot], row, start, i, /*whole=*/Runs() == 1);
    });
  }

  // Each thread finds its element's place by counting what precedes it in each run of its group.
  // Problem: also kFanIn, `from`, and `items`, which is how many all the runs have room for.
  HVM_INLINE void MergeRuns() const {
    const Index thread = Index(BlockIndex()) * P::kThreads + ThreadIndex();
    if (thread >= problem_.items) return;
    const Index i = thread % Kept();
    const Index own = thread / Kept() % Runs();
    const Index row = thread / Kept() / Runs();
    if (i >= Length(own)) return;
    const Item* const items = reinterpret_cast<const Item*>(problem_.from) + row * problem_.Size();
    const Index self = own * problem_.run + i;
    const Item item = items[self];

    // The binary searches go in step, so that their loads overlap.
    const Index first = own / P::kFanIn * P::kFanIn;
    Index ahead[P::kFanIn] = {};
    Index step = 1;
    while (2 * step <= Kept()) step *= 2;
    for (; step > 0; step /= 2) {
      HVM_LANES(P::kFanIn) {
        const bool inside = ahead[l] + step <= Length(first + l);
        const Item other = items[inside ? (first + l) * problem_.run + ahead[l] + step - 1 : self];
        if (other.Precedes(item)) ahead[l] += step;
      }
    }
    Index place = 0;
    HVM_LANES(P::kFanIn) place += ahead[l];
    Keep(item, row, first * problem_.run, place, /*whole=*/Runs() <= P::kFanIn);
  }

 private:
  using Index = typename P::Index;
  using Key = typename P::Key;
  using Item = Ranked<Key>;

  // Visits this thread's slots of shared memory, each with its row, run and place in the run.
  template <typename Visit>
  HVM_INLINE void ForEachSlot(const Visit& visit) const {
    HVM_LANES(2) {
      const int slot = l * P::kThreads + ThreadIndex();
      const Index run = Index(BlockIndex()) * (2 * P::kThreads / P::kRun) + slot / P::kRun;
      visit(slot, run / Runs(), run % Runs() * P::kRun, Index(slot % P::kRun));
    }
  }

  HVM_INLINE Index Runs() const { return (problem_.Size() - 1) / problem_.run + 1; }
  HVM_INLINE Index Kept() const { return Min(problem_.Count(), problem_.run); }
  HVM_INLINE Index Length(Index run) const {
    return run < Runs() ? Min(Kept(), problem_.Size() - run * problem_.run) : 0;
  }

  HVM_INLINE void Keep(Item item, Index row, Index start, Index place, bool whole) const {
    if (place >= problem_.Count()) return;
    if (whole) {
      problem_.order[row * problem_.Count() + place] = item.column;
    } else {
      reinterpret_cast<Item*>(problem_.to)[row * problem_.Size() + start + place] = item;
    }
  }

  const P& problem_;
};

// The two launches of "last_update". A maximum does not depend on the order of its terms.
template <typename P>
HVM_INLINE void ClearPlaces(const P& problem) {
  const auto place = typename P::Index(BlockIndex()) * P::kThreads + ThreadIndex();
  LaunchDependents();
  WaitForPredecessor();
  if (place < problem.Places()) problem.last[place] = -1;
}

template <typename P>
HVM_INLINE void ClaimPlaces(const P& problem) {
  const auto i = typename P::Index(BlockIndex()) * P::kThreads + ThreadIndex();
  LaunchDependents();
  WaitForPredecessor();
  if (i < problem.Updates()) AtomicMax(problem.last + problem.Place(i)[0], problem.Step(i)[0]);
}

}  // namespace hvm::kernel
