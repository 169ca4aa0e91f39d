// Group norms and long reductions of [outer, positions, channels], whose channels are adjacent.
// The positions are cut into pieces and the channels into slabs, so that memory is read in order
// and by all threads. Each stage is a launch of the same kernel.
#pragma once

#include "compiler/kernels/cpu/rows.hpp"

namespace hvm::kernel {

// What a task works on. `summaries` is [outer, pieces, channels].
template <typename P, typename Summary>
struct Piece {
  HVM_INLINE Piece(const P& problem, i64 index, i64 slab, i64 outer)
      : problem(problem),
        index(index),
        outer(outer),
        channel(slab * P::kSlab),
        channels(StepSize(channel, P::kSlab, problem.Channels())) {}

  HVM_INLINE Summary* SummariesOf(i64 piece) const {
    const i64 row = outer * problem.Pieces() + piece;
    return reinterpret_cast<Summary*>(problem.summaries) + row * problem.Channels() + channel;
  }

  // Calls visit(position, x) with the slab's elements at each of the piece's positions.
  HVM_INLINE void ForEachPosition(const auto& visit) const {
    const i64 end = Min<i64>((index + 1) * P::kPiece, problem.Positions());
    for (i64 position = index * P::kPiece; position < end; ++position) {
      typename P::Element x[P::kSlab];
      HVM_RUNS(P, X)::Read(problem, x, channel, channels, outer, position);
      visit(position, x);
    }
  }

  const P& problem;
  i64 index, outer, channel;
  int channels;
};

template <typename Op, typename P, typename T = typename P::Element>
HVM_INLINE void ReduceColumns(const P& problem, i64 index, i64 slab, i64 outer) {
  const Piece<P, T> piece(problem, index, slab, outer);
  T totals[P::kSlab];
  HVM_LANES(P::kSlab) totals[l] = Op::template Identity<T>();
  const auto take = [&](i64, const T* x) HVM_LAMBDA {
    HVM_LANES(piece.channels) totals[l] = Op::Combine(totals[l], x[l]);
  };
  if (problem.stage == 0) {
    piece.ForEachPosition(take);
    T* const summaries = piece.SummariesOf(index);
    HVM_LANES(piece.channels) summaries[l] = totals[l];
  } else {
    for (i64 other = 0; other < problem.Pieces(); ++other) take(0, piece.SummariesOf(other));
    HVM_RUNS(P, Y)::Write(problem, totals, piece.channel, piece.channels, outer);
  }
}

// A slab holds whole groups of kWidth channels.
template <typename P>
class NormalizeColumns {
 public:
  static HVM_INLINE void Run(const P& problem, i64 index, i64 slab, i64 outer) {
    const Piece<P, Moments> piece(problem, index, slab, outer);
    if (problem.stage == 0) return Summarise(piece);
    if (problem.stage == 1) return Merge(piece);
    Apply(piece);
  }

 private:
  using T = typename P::Element;
  // Of one channel, about its first element in the piece. In f64, these lose nothing that matters.
  // Merge leaves the group's mean and scale in place of the first piece's.
  struct Moments {
    f64 mean, spread;
  };

  static HVM_INLINE void Summarise(const Piece<P, Moments>& piece) {
    f64 pivots[P::kSlab];
    f64 sums[P::kSlab] = {};
    f64 squares[P::kSlab] = {};
    piece.ForEachPosition([&](i64 position, const T* x) HVM_LAMBDA {
      if (position % P::kPiece == 0) HVM_LANES(piece.channels) pivots[l] = x[l];
      HVM_LANES(piece.channels) {
        const f64 distance = x[l] - pivots[l];
        sums[l] += distance;
        squares[l] += distance * distance;
      }
    });
    const f64 count = Count(piece.problem, piece.index);
    Moments* const moments = piece.SummariesOf(piece.index);
    HVM_LANES(piece.channels) {
      moments[l] = {pivots[l] + sums[l] / count, squares[l] - sums[l] * sums[l] / count};
    }
  }

  static HVM_INLINE void Merge(const Piece<P, Moments>& piece) {
    const P& problem = piece.problem;
    for (int first = 0; first < piece.channels; first += P::kWidth) {
      const auto average = [&](const auto& term) HVM_LAMBDA {
        f64 total = 0;
        for (i64 other = 0; other < problem.Pieces(); ++other) {
          const Moments* const moments = piece.SummariesOf(other) + first;
          HVM_LANES(P::kWidth) total += term(moments[l], Count(problem, other));
        }
        return total / (f64(problem.Positions()) * P::kWidth);
      };
      const f64 mean = average([](Moments one, f64 count) HVM_LAMBDA { return one.mean * count; });
      const f64 variance = average([=](Moments one, f64 count) HVM_LAMBDA {
        return one.spread + (one.mean - mean) * (one.mean - mean) * count;
      });
      const Moments merged = {mean, 1 / Sqrt(variance + P::kEpsilon)};
      HVM_LANES(P::kWidth) piece.SummariesOf(0)[first + l] = merged;
    }
  }

  static HVM_INLINE void Apply(const Piece<P, Moments>& piece) {
    // A mean far above the spread loses digits that matter. The residue recovers them.
    T means[P::kSlab];
    T residues[P::kSlab];
    T scales[P::kSlab];
    const Moments* const merged = piece.SummariesOf(0);
    HVM_LANES(piece.channels) {
      means[l] = T(merged[l].mean);
      residues[l] = T(merged[l].mean - means[l]);
      scales[l] = T(merged[l].spread);
    }
    piece.ForEachPosition([&](i64 position, T* x) HVM_LAMBDA {
      HVM_LANES(piece.channels) x[l] = ((x[l] - means[l]) - residues[l]) * scales[l];
      HVM_RUNS(P, Y)::Write(piece.problem, x, piece.channel, piece.channels, piece.outer, position);
    });
  }

  static HVM_INLINE f64 Count(const P& problem, i64 index) {
    return StepSize(index * P::kPiece, P::kPiece, problem.Positions());
  }
};

}  // namespace hvm::kernel
