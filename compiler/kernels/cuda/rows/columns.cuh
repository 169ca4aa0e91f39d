// Group norms and reductions down the columns of [outer, positions, channels], where the channels
// are adjacent in memory: a channels-last image's instance norm or global pooling, for example.
// Each kWidth neighbouring channels share a summary.
//
// A block takes a slab of kVectors vectors of channels, and its threads take turns at the
// positions. Where that would leave the GPU idle, the positions are cut into pieces: one launch
// summarises them, and a second merges the summaries and reads each piece again.
//
// Problem: Element, Summary (see statistics.cuh), the constants that Columns reads, Positions(),
// Channels(), Pieces(), Read(outer, position, channel), and either Write(outer, channel), if
// kReduces, or Write(outer, position, channel) and Pivot(outer, channel), the group's first
// element. For pieces, `summaries` is scratch.
#pragma once

#include "compiler/kernels/cuda/rows/statistics.cuh"
#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

template <typename P>
class Columns {
 public:
  HVM_INLINE explicit Columns(const P& problem) : problem_(problem) {}

  HVM_INLINE void Whole() {
    Start(1);
    Summarise([&](int group, Summary summary) { Keep(group, summary); });
    Finish();
  }

  HVM_INLINE void SummarisePiece() {
    Start(problem_.Pieces());
    Summarise([&](int group, Summary summary) { Stored(group)[piece_] = summary; });
  }

  // A reduction has one block for all the pieces of a slab.
  HVM_INLINE void FinishPiece() {
    Start(P::kReduces ? 1 : problem_.Pieces());
    MergeGroups(
        problem_.Pieces(), [&](int group, int piece) { return Stored(group)[piece]; },
        [&](int group, Summary summary) { Keep(group, summary); });
    Finish();
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Summary = typename P::Summary;
  using Vector = Pack<T, P::kLanes>;
  static constexpr int kSlab = P::kVectors * P::kLanes;
  static constexpr int kGroups = kSlab / P::kWidth;
  static constexpr int kSlices = P::kThreads / P::kVectors;

  HVM_INLINE static int VectorIndex() { return u32(Worker<P::kThreads>()) % P::kVectors; }
  HVM_INLINE static int Slice() { return u32(Worker<P::kThreads>()) / P::kVectors; }
  HVM_INLINE u32 Slabs() const { return CeilDiv(problem_.Channels(), kSlab); }

  HVM_INLINE void Start(u32 pieces) {
    slab_ = BlockIndex() % Slabs();
    piece_ = BlockIndex() / Slabs() % pieces;
    outer_ = BlockIndex() / Slabs() / pieces;
    channel_ = slab_ * kSlab + VectorIndex() * P::kLanes;
    const Index share = CeilDiv(problem_.Positions(), Index(pieces));
    const bool active = Slice() < kSlices && channel_ < problem_.Channels();
    first_ = piece_ * share + Slice();
    end_ = active ? Min<Index>((piece_ + 1) * share, problem_.Positions()) : 0;
    LaunchDependents();
    WaitForPredecessor();
    // As in rows.cuh, no digit is then lost to a mean far above the spread.
    if constexpr (!P::kReduces) {
      if (active) pivot_ = problem_.Pivot(outer_, channel_);
    }
  }

  // A turn beyond the end reads the last position, so that no branch comes between the loads.
  HVM_INLINE Index Clamped(Index first, int turn) const {
    return Min(first + turn * kSlices, end_ - 1);
  }
  HVM_INLINE bool Holds(Index first, int turn) const {
    return turn == 0 || first + turn * kSlices < end_;
  }

  // Calls visit(first, vectors) for each kTurns of this thread's positions.
  template <typename Visit>
  HVM_INLINE void ForEachRound(Visit visit) const {
    HVM_NO_UNROLL
    for (Index first = first_; first < end_; first += P::kTurns * kSlices) {
      visit(first, MakeArray<P::kTurns>([&](int turn) {
              Vector x = problem_.Read(outer_, Clamped(first, turn), channel_);
              if constexpr (!P::kReduces) HVM_LANES(P::kLanes) x[l] -= pivot_[l];
              return x;
            }));
    }
  }

  HVM_INLINE static Summary& OfThread(int thread, int lane) {
    return reinterpret_cast<Summary*>(SharedMemory())[lane * P::kThreads + thread];
  }

  template <typename Take>
  HVM_INLINE void Summarise(Take take) const {
    auto own = MakeArray<P::kLanes>([](int) { return Summary::Empty(); });
    ForEachRound([&](Index first, const auto& x) {
      HVM_UNROLL
      for (int lane = 0; lane < P::kLanes; ++lane) {
        own.items[lane] =
            Summary::Merge(own[lane], Summary::Of([&](auto visit) {
                             HVM_LANES(P::kTurns) if (Holds(first, l)) visit(x[l][lane]);
                           }));
      }
    });
    HVM_LANES(P::kLanes) OfThread(ThreadIndex(), l) = own[l];
    SyncBlock();
    const auto part = [](int group, u32 index) {
      const u32 channel = group * P::kWidth + index % P::kWidth;
      return OfThread(index / P::kWidth * P::kVectors + channel / P::kLanes, channel % P::kLanes);
    };
    MergeGroups(kSlices * P::kWidth, part, take);
  }

  // A team merges part(group, i) for i below `count`, and one of its threads calls take(group,
  // all).
  template <typename Part, typename Take>
  HVM_INLINE static void MergeGroups(int count, Part part, Take take) {
    constexpr int kTeams = P::kThreads / P::kTeam;
    const int member = Worker<P::kTeam>();
    HVM_NO_UNROLL
    for (int first = 0; first < kGroups; first += kTeams) {
      const int group = first + Worker<P::kThreads>() / P::kTeam;
      Summary summary = Summary::Empty();
      if (group < kGroups) {
        for (int i = member; i < count; i += P::kTurns * P::kTeam) {
          const auto parts = MakeArray<P::kTurns>([&](int turn) {
            const int index = i + turn * P::kTeam;
            return index < count ? part(group, index) : Summary::Empty();
          });
          HVM_LANES(P::kTurns) summary = Summary::Merge(summary, parts[l]);
        }
      }
      summary = AcrossLanes<P::kTeam>(summary);
      if (group < kGroups && member == 0) take(group, summary);
    }
  }

  HVM_INLINE Summary* Stored(int group) const {
    const Index place = (outer_ * Slabs() + slab_) * kGroups + group;
    return reinterpret_cast<Summary*>(problem_.summaries) + place * problem_.Pieces();
  }

  // What each group's summary comes to: a total, or the function that normalises its elements.
  HVM_INLINE static auto Outcome(const Summary& summary) {
    if constexpr (P::kReduces) {
      return summary.value;
    } else {
      return summary.Finisher(T(P::kEpsilon));
    }
  }
  HVM_INLINE static auto& Kept(int group) {
    return reinterpret_cast<decltype(Outcome(Summary()))*>(&OfThread(0, P::kLanes))[group];
  }
  HVM_INLINE static void Keep(int group, const Summary& summary) { Kept(group) = Outcome(summary); }

  HVM_INLINE void Finish() const {
    SyncBlock();
    const auto outcomes = MakeArray<P::kLanes>(
        [](int lane) { return Kept((VectorIndex() * P::kLanes + lane) / P::kWidth); });
    if constexpr (P::kReduces) {
      Vector totals;
      HVM_LANES(P::kLanes) totals[l] = outcomes[l];
      if (Slice() == 0 && channel_ < problem_.Channels()) problem_.Write(outer_, channel_)(totals);
    } else {
      ForEachRound([&](Index first, const auto& x) {
        const auto writes = MakeArray<P::kTurns>(
            [&](int turn) { return problem_.Write(outer_, Clamped(first, turn), channel_); });
        HVM_UNROLL
        for (int turn = 0; turn < P::kTurns; ++turn) {
          Vector results;
          HVM_LANES(P::kLanes) results[l] = outcomes[l](x[turn][l]);
          if (Holds(first, turn)) writes[turn](results);
        }
      });
    }
  }

  const P& problem_;
  Index outer_, slab_, piece_, channel_;
  Index first_, end_;  // Of this thread's positions, which are kSlices apart.
  Vector pivot_ = {};
};

}  // namespace hvm::kernel
