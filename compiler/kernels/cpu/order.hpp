// Sorting and the inverse of a list of indices, each in time that is linear in the elements.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"
#include "compiler/kernels/common/ranked.hpp"

namespace hvm::kernel {

// Keeps the first Count() so far in order. Most elements are turned away by one comparison.
template <typename P>
HVM_INLINE void SelectFew(const P& problem, i64 row) {
  Ranked<typename P::Key> best[P::kFew];
  const i64 count = problem.Count();
  for (i64 column = 0; column < problem.Size(); ++column) {
    const auto item = ReadRanked(problem, row, column);
    if (column >= count && item.key >= best[count - 1].key) continue;
    i64 place = Min(column, count - 1);
    for (; place > 0 && item.key < best[place - 1].key; --place) best[place] = best[place - 1];
    best[place] = item;
  }
  for (i64 i = 0; i < count; ++i) problem.order[row * count + i] = best[i].column;
}

// By each byte of the keys in turn, from the lowest, but for those in which all agree.
template <typename P>
HVM_INLINE void RadixSort(const P& problem, i64 row) {
  using Key = typename P::Key;
  const i64 size = problem.Size();
  auto* from = reinterpret_cast<Ranked<Key>*>(problem.ranked) + 2 * row * size;
  auto* to = from + size;
  Key varying = 0;
  for (i64 column = 0; column < size; ++column) {
    from[column] = ReadRanked(problem, row, column);
    varying |= from[column].key ^ from[0].key;
  }
  for (u32 shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    if (u8(varying >> shift) == 0) continue;
    u32 starts[257] = {};
    for (i64 i = 0; i < size; ++i) ++starts[u8(from[i].key >> shift) + 1];
    for (int digit = 0; digit < 256; ++digit) starts[digit + 1] += starts[digit];
    for (i64 i = 0; i < size; ++i) to[starts[u8(from[i].key >> shift)]++] = from[i];
    auto* const sorted = to;
    to = from;
    from = sorted;
  }
  const i64 count = problem.Count();
  for (i64 i = 0; i < count; ++i) problem.order[row * count + i] = from[i].column;
}

// Problem: as in ranked.hpp, with kFew, TaskRows(), and `ranked`, which has room for each element
// twice if Count() is more than kFew.
template <typename P>
HVM_INLINE void ArgSort(const P& problem, i64 task) {
  const i64 end = Min((task + 1) * problem.TaskRows(), problem.Rows());
  for (i64 row = task * problem.TaskRows(); row < end; ++row) {
    if (problem.Count() <= P::kFew) {
      SelectFew(problem, row);
    } else {
      RadixSort(problem, row);
    }
  }
}

template <typename P>
HVM_INLINE void LastUpdate(const P& problem) {
  for (i64 place = 0; place < problem.Places(); ++place) problem.last[place] = -1;
  for (i64 i = 0; i < problem.Updates(); ++i) {
    i32& last = problem.last[problem.Place(i)[0]];
    last = Max(last, problem.Step(i)[0]);
  }
}

}  // namespace hvm::kernel
