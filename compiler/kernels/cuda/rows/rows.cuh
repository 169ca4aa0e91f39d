// Softmax, the norms and the reductions. A team of threads holds a row in its registers, so it is
// read once. A row too long for that is cut into pieces, a block for each: one launch summarises
// them, and a second merges the summaries and reads each piece again.
//
// Problem: Element, Summary (see statistics.cuh), the constants that Rows reads, RowCount(),
// Columns(), Read(row, column), and Write(row, column) on kLanes or, if kReduces, Write(row). For
// pieces, `summaries` is scratch.
#pragma once

#include "compiler/kernels/cuda/rows/statistics.cuh"
#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

template <typename P>
class Rows {
 public:
  HVM_INLINE explicit Rows(const P& problem) : problem_(problem) {}

  HVM_INLINE void Whole() {
    const Index row = Index(BlockIndex()) * (P::kThreads / P::kTeam) + ThreadIndex() / P::kTeam;
    // A team with no row repeats the last, since its warp's shuffles need it.
    Start(Min(row, problem_.RowCount() - 1), 0);
    const bool active = row < problem_.RowCount();
    Read();
    if constexpr (P::kEarlyWrites) {
      const auto writes = MakeArray<P::kTurns>([&](int turn) { return StartWrite(turn); });
      const Summary summary = AcrossTeam(Summarise());
      if (active) Finish(summary, [&](int turn) { return writes[turn]; });
    } else {
      const Summary summary = AcrossTeam(Summarise());
      if (active) Finish(summary, [&](int turn) { return StartWrite(turn); });
    }
  }

  HVM_INLINE void SummarisePiece() {
    Start(BlockIndex() / u32(Pieces()), BlockIndex() % u32(Pieces()));
    Read();
    const Summary summary = AcrossTeam(Summarise());
    if (ThreadIndex() == 0) reinterpret_cast<Summary*>(problem_.summaries)[BlockIndex()] = summary;
  }

  // A reduction has one block for each row, and the rest one for each piece.
  HVM_INLINE void FinishPiece() {
    const u32 blocks = P::kReduces ? 1 : Pieces();
    Start(BlockIndex() / blocks, BlockIndex() % blocks);
    if constexpr (!P::kReduces) Read();
    const auto* summaries = reinterpret_cast<const Summary*>(problem_.summaries) + row_ * Pieces();
    Summary summary = Summary::Empty();
    for (Index piece = ThreadIndex(); piece < Pieces(); piece += P::kTeam) {
      summary = Summary::Merge(summary, summaries[piece]);
    }
    Finish(AcrossTeam(summary), [&](int turn) { return StartWrite(turn); });
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Summary = typename P::Summary;
  using Vectors = decltype(repeat<1, P::kTurns>() * spatial<1, P::kTeam>());
  static constexpr int kPiece = Vectors::kColumns * P::kLanes;

  HVM_INLINE Index Pieces() const { return Max<Index>(CeilDiv(problem_.Columns(), kPiece), 1); }
  HVM_INLINE static int Member() { return u32(ThreadIndex()) % P::kTeam; }
  HVM_INLINE Index Column(int turn) const {
    return first_column_ + Vectors::At(Member(), turn).column * P::kLanes;
  }
  HVM_INLINE bool Holds(int turn) const { return Column(turn) < problem_.Columns(); }

  HVM_INLINE void Start(Index row, Index piece) {
    row_ = row;
    first_column_ = piece * kPiece;
    // A matmul usually follows, and this kernel leaves it the room to fetch its weights meanwhile.
    LaunchDependents();
    WaitForPredecessor();
  }

  // A vector beyond the end reads the last instead, so that no branch comes between the loads.
  HVM_INLINE Index Clamped(int turn) const {
    return Min(Column(turn), problem_.Columns() - P::kLanes);
  }

  HVM_INLINE void Read() {
    if (problem_.Columns() == 0) return;
    HVM_LANES(P::kTurns) held_[l] = problem_.Read(row_, Clamped(l));
    // Centring is blind to a shift. After this one no digit is lost to a mean far above the spread,
    // and a constant row is exactly zero.
    if constexpr (kSame<Summary, Moments<T>>) {
      const T pivot = problem_.Read(row_, 0)[0];
      HVM_LANES(P::kTurns * P::kLanes) held_[l / P::kLanes][l % P::kLanes] -= pivot;
    }
  }

  HVM_INLINE Summary Summarise() const {
    return Summary::Of([&](auto visit) {
      HVM_UNROLL
      for (int turn = 0; turn < P::kTurns; ++turn) {
        if (Holds(turn)) HVM_LANES(P::kLanes) visit(held_[turn][l]);
      }
    });
  }

  HVM_INLINE static Summary AcrossTeam(Summary summary) {
    if constexpr (P::kTeam <= 32) {
      return AcrossLanes<P::kTeam>(summary);
    } else {
      constexpr int kWarps = P::kTeam / 32;
      auto* warps = reinterpret_cast<Summary*>(SharedMemory()) + ThreadIndex() / P::kTeam * kWarps;
      summary = AcrossLanes<32>(summary);
      if (Member() % 32 == 0) warps[Member() / 32] = summary;
      SyncBlock();
      return AcrossLanes<kWarps>(warps[Member() % kWarps]);
    }
  }

  HVM_INLINE auto StartWrite(int turn) const {
    if constexpr (P::kReduces) {
      return problem_.Write(row_);
    } else {
      return problem_.Write(row_, Clamped(turn));
    }
  }

  template <typename Writes>
  HVM_INLINE void Finish(const Summary& summary, Writes writes) const {
    if constexpr (P::kReduces) {
      if (Member() == 0) writes(0)(Pack<T, 1>{summary.value});
    } else {
      const auto finisher = summary.Finisher(T(P::kEpsilon));
      HVM_UNROLL
      for (int turn = 0; turn < P::kTurns; ++turn) {
        const auto write = writes(turn);
        Pack<T, P::kLanes> results;
        HVM_LANES(P::kLanes) results[l] = finisher(held_[turn][l]);
        if (Holds(turn)) write(results);
      }
    }
  }

  const P& problem_;
  Index row_, first_column_;
  Pack<T, P::kLanes> held_[P::kTurns];
};

}  // namespace hvm::kernel
