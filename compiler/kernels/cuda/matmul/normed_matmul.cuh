// A matmul of a few dozen rows, the tokens, by constant weights, with the RMS norm before it.
//
// So many tokens do not fit in shared memory, so they stream through it beside the weights, and
// their mean squares are known only at the end of K. But a norm's scale is one factor for a whole
// row, so it can wait for the sums. Only the gains are applied on the way, each thread's to the
// chunks that it copied.
//
// The warps divide a tile's tokens and columns, and kWarps of them take turns at the steps of K.
// One more is the producer, which fills the ring by TMA. It needs sm_90.
//
// Problem: Element, Weights (see gemv_weights.cuh), the constants that these classes read, M(),
// ReadA(m, k), which gives the norm's operand, kEpsilon, AfterNorm(k), which only multiplies by
// weights, and Write(m, n) on kLanes columns.
#pragma once

#include "compiler/kernels/cuda/matmul/gemv_ring.cuh"
#include "compiler/kernels/cuda/matmul/gemv_weights.cuh"
#include "compiler/kernels/cuda/rows/statistics.cuh"

namespace hvm::kernel {

template <typename P>
class NormedMatmul {
 public:
  HVM_INLINE explicit NormedMatmul(const P& problem)
      : problem_(problem), ring_(problem, kLayout.ring) {}

  HVM_INLINE void Run() {
    if (ThreadIndex() == kTeam) ring_.InitBarriers(kTeamWarps);
    SyncBlock();
    if (warp_ == kTeamWarps) {
      if (ThreadIndex() == kTeam) ring_.Produce();
      return;
    }
    const auto after = MakeArray<Gains::kTurns>([&](int turn) {
      return problem_.AfterNorm(Min(8 * Gains::At(Worker<kTeam>(), turn).row, P::kK - 8));
    });
    WaitForPredecessor();
    RequestFirstTokens();
    ShareGains(after);
    HVM_NO_UNROLL
    for (int tile = 0; tile < ring_.Tiles(); ++tile) {
      if (tile > 0) {
        ring_.SyncTeam();
        RequestFirstTokens();
      }
      Squares squares = {};
      ShareSums(MultiplyTile(squares));
      ShareScales(squares);
      ring_.SyncTeam();
      Store(ring_.Column(tile));
    }
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Weights = typename P::Weights;
  using Ring = WeightRing<P>;
  static constexpr int kWarpsM = P::kTokens / P::kWarpTokens;
  static constexpr int kWarpsN = P::kTileN / P::kWarpColumns;
  static constexpr int kTeamWarps = kWarpsM * kWarpsN * P::kWarps;
  static constexpr int kTeam = 32 * kTeamWarps;
  static constexpr int kRound = P::kWarps * Weights::kStep;
  using Slot = SharedTile<T, P::kTokens, kRound>;  // The tokens' part of a round.
  using WarpSums = Sums<P::kWarpColumns, P::kWarpTokens>;
  // Neighbouring lanes share a token, and a thread has the same chunk of each of its tokens.
  using Chunks = cover<P::kTokens, Slot::kChunks, kTeam>;
  static_assert(32 % Slot::kChunks == 0);
  using Gains = cover<P::kK / 8, 1, kTeam>;
  using Squares = Array<f32, Chunks::kTurns>;

  static constexpr int kSlots = layout::kNormedSlots;
  static constexpr int kPitch = layout::TransposedSumPitch(P::kTileN);
  static constexpr layout::Normed kLayout =
      layout::OfNormed(P::kTokens, P::kTileN, P::kK, P::kWarps);
  static_assert(Slot::kBytes == layout::NormedSlotBytes(P::kTokens, P::kWarps));

  // A warp's tokens at its step, as the right operands of Mma.
  struct Operand {
    Slot slot;
    int token, column;

    HVM_INLINE auto Fragments(int k) const {
      return MakeArray<WarpSums::kAcross>([&](int j) {
        return LoadMatrices<false>(
            slot.Chunk(token + 8 * j + Lane() % 8, (column + k) / 8 + Lane() / 8));
      });
    }
  };

  HVM_INLINE static f32* Floats(int start) {
    return reinterpret_cast<f32*>(SharedMemory() + start);
  }
  HVM_INLINE static Slot SlotOf(u32 round) {
    return {SharedMemory() + kLayout.slots + round % kSlots * Slot::kBytes};
  }
  HVM_INLINE static f32* Partial(int part, int token) {
    return Floats(kLayout.slots) + (part * P::kTokens + token) * kPitch;
  }
  HVM_INLINE Index FirstToken() const { return ring_.FirstToken(); }
  HVM_INLINE int WarpToken() const { return u32(warp_) % kWarpsM * P::kWarpTokens; }
  HVM_INLINE int WarpColumn() const { return u32(warp_) / kWarpsM % kWarpsN * P::kWarpColumns; }
  HVM_INLINE int WarpPart() const { return u32(warp_) / (kWarpsM * kWarpsN); }

  HVM_INLINE void ShareGains(const auto& after) {
    ForEachTask(Gains(), Worker<kTeam>(), [&](int turn, int chunk, int) {
      Pack<f32, 8> ones;
      HVM_LANES(8) ones[l] = 1;
      StorePack(Floats(kLayout.gains) + 8 * chunk, after[turn](ones));
    });
    ring_.SyncTeam();
  }

  HVM_INLINE void RequestTokens(int round) const {
    const int k = round * kRound;
    if (k < P::kK) {
      Fill<kTeam>(
          SlotOf(round), problem_.M() - FirstToken(), Index(P::kK - k),
          [&](int row, int column) { return problem_.ReadA(FirstToken() + row, k + column); });
    }
    CommitCopies();
  }

  HVM_INLINE void RequestFirstTokens() const { HVM_LANES(kSlots - 1) RequestTokens(l); }

  // What lies beyond K is zero, and stays so.
  HVM_INLINE static void ApplyGains(int round, Squares& squares) {
    const int k = round * kRound + 8 * Chunks::At(Worker<kTeam>(), 0).column;
    if (P::kK % kRound != 0 && k >= P::kK) return;
    const auto gains = LoadPack<8>(Floats(kLayout.gains) + k);
    Pack<T, 8> chunks[Chunks::kTurns];
    ForEachTask(Chunks(), Worker<kTeam>(), [&](int turn, int token, int chunk) {
      chunks[turn] = LoadPack<8>(SlotOf(round).Chunk(token, chunk));
    });
    ForEachTask(Chunks(), Worker<kTeam>(), [&](int turn, int token, int chunk) {
      HVM_LANES(8) {
        const f32 x = Widen(chunks[turn][l]);
        squares.items[turn] += x * x;
        chunks[turn][l] = Narrow<T>(x * gains[l]);
      }
      StorePack(SlotOf(round).Chunk(token, chunk), chunks[turn]);
    });
  }

  HVM_INLINE WarpSums MultiplyTile(Squares& squares) {
    WarpSums sums;
    HVM_NO_UNROLL
    for (int round = 0; round < Ring::kRounds; ++round) {
      WaitForCopies<kSlots - 2>();
      ApplyGains(round, squares);
      ring_.SyncTeam();
      RequestTokens(round + kSlots - 1);
      ring_.Take([&](char* stage) {
        const int column = WarpPart() * Weights::kStep;
        if (P::kK % kRound != 0 && round * kRound + column >= P::kK) return;
        Weights::Multiply(sums, Weights::FromColumn(stage, WarpColumn()), WarpPart(),
                          Operand{SlotOf(round), WarpToken(), column});
      });
    }
    ring_.SyncTeam();
    return sums;
  }

  HVM_INLINE void ShareSums(WarpSums sums) const {
    sums.ForEachPair([&](int, int column, int token, f32 first, f32 second) {
      f32* const to = Partial(WarpPart(), WarpToken() + token) + WarpColumn() + column;
      to[0] = first;
      to[kPitch] = second;
    });
  }

  HVM_INLINE static void ShareScales(const Squares& squares) {
    HVM_LANES(Chunks::kTurns) {
      const f32 total = AcrossLanes<Slot::kChunks>(Total<f32, Combine::kAdd>{squares[l]}).value;
      const Task task = Chunks::At(Worker<kTeam>(), l);
      if (task.row < P::kTokens && task.column == 0) {
        Floats(kLayout.scales)[task.row] =
            MeanSquare<f32>{P::kK, total}.Finisher(f32(P::kEpsilon))(1.0F);
      }
    }
  }

  HVM_INLINE void Store(int first_column) const {
    using Vectors = cover<P::kTokens, P::kTileN / P::kLanes, kTeam>;
    ForEachTask(Vectors(), Worker<kTeam>(), [&](int, int token, int vector) {
      const int column = vector * P::kLanes;
      if (FirstToken() + token >= problem_.M() || first_column + column >= P::kN) return;
      const auto write = problem_.Write(FirstToken() + token, first_column + column);
      Pack<f32, P::kLanes> total = {};
      HVM_UNROLL
      for (int part = 0; part < P::kWarps; ++part) {
        const auto more = LoadPack<P::kLanes>(Partial(part, token) + column);
        HVM_LANES(P::kLanes) total[l] += more[l];
      }
      HVM_LANES(P::kLanes) total[l] *= Floats(kLayout.scales)[token];
      write(total);
    });
  }

  const P& problem_;
  Ring ring_;
  const int warp_ = WarpIndex();
};

}  // namespace hvm::kernel
