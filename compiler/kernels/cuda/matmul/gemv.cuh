// GEMV, for up to eight rows (the tokens) by constant weights: its time is that of reading them.
//
// Each block holds the tokens in shared memory, a panel of K at a time, and may normalise them
// there. It stays for several tiles of columns. Its warps take turns at the steps of K, and add up
// their sums at the end of each tile. One more warp is the producer, which brings the weights by
// TMA. It needs sm_90.
//
// Problem: Element, Weights (see gemv_weights.cuh), the constants that these classes read, M(),
// ReadA(m, k), and Write(m, n) on kLanes columns. If kNormalizes, one panel holds all of K, ReadA
// gives the norm's operand, and there are Summary (see rows/statistics.cuh), kEpsilon and
// AfterNorm(k), which reads only weights. A pointer `normed` asks for the norm to be stored too.
//
// If the matmul is gathered, a block has one row, and streams that row's expert. A problem that has
// a router's `logits` finds the expert itself, and one more block stores the whole routing.
#pragma once

#include "compiler/kernels/cuda/matmul/gemv_ring.cuh"
#include "compiler/kernels/cuda/matmul/gemv_weights.cuh"
#include "compiler/kernels/cuda/routing.cuh"
#include "compiler/kernels/cuda/rows/statistics.cuh"

namespace hvm::kernel {

template <typename P>
class Gemv {
 public:
  HVM_INLINE explicit Gemv(const P& problem) : problem_(problem), ring_(problem, kLayout.ring) {}

  HVM_INLINE void Run() {
    if constexpr (kRoutes) {
      if (FirstToken() == problem_.M()) return RouteInOneBlock<kTeam + 32>(problem_);
    }
    if (ThreadIndex() == kTeam) ring_.InitBarriers(P::kWarps);
    SyncBlock();
    if constexpr (kGathers<P>) FindExpert();
    if (warp_ == P::kWarps) {
      if (ThreadIndex() == kTeam) ring_.Produce({expert_});
      return;
    }
    if constexpr (P::kNormalizes) {
      LoadAndNormalize();
    } else {
      WaitForPredecessor();
      LoadPanel(0);
    }
    HVM_NO_UNROLL
    for (int tile = 0; tile < ring_.Tiles(); ++tile) {
      const auto stores = StartStores(ring_.Column(tile));
      ShareSums(MultiplyTile(tile), tile);
      FinishStores(stores, ring_.Column(tile));
    }
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Weights = typename P::Weights;
  using Ring = WeightRing<P>;
  static constexpr bool kRoutes = requires(P problem) { problem.logits; };
  static constexpr int kTeam = 32 * P::kWarps;  // The threads that multiply.
  static constexpr int kRound = P::kWarps * Weights::kStep;
  static constexpr int kPanelColumns = P::kPanelRounds * kRound;
  using Panel = SharedTile<T, P::kTokens, kPanelColumns>;
  using WarpSums = Sums<CeilDiv(P::kTileN, 16) * 16, CeilDiv(P::kTokens, 8) * 8>;
  using Stores = cover<P::kTokens, P::kTileN / P::kLanes, kTeam>;

  static constexpr int kPitch = layout::TransposedSumPitch(P::kTileN);
  static constexpr layout::Gemv kLayout =
      layout::OfGemv(P::kTokens, P::kTileN, P::kWarps, kPanelColumns);
  static_assert(kLayout.panel + Panel::kBytes <= kLayout.ring);

  // The tokens from some column of the panel on, as the right operands of Mma.
  struct Operand {
    int column;

    // For each eight tokens, 32 values from `k` on. Tokens that are missing repeat others.
    HVM_INLINE auto Fragments(int k) const {
      return MakeArray<WarpSums::kAcross>([&](int j) {
        const int token = (8 * j + Lane() % 8) % P::kTokens;
        return LoadMatrices<false>(Tokens().Chunk(token, (column + k) / 8 + Lane() / 8));
      });
    }
  };

  HVM_INLINE static f32* Partial(int warp, int token) {
    return reinterpret_cast<f32*>(SharedMemory() + kLayout.sums) +
           (warp * P::kTokens + token) * kPitch;
  }
  HVM_INLINE static Panel Tokens() { return {SharedMemory() + kLayout.panel}; }
  HVM_INLINE Index FirstToken() const { return ring_.FirstToken(); }

  HVM_INLINE void FindExpert() {
    WaitForPredecessor();
    const Index row = FirstToken();
    if constexpr (kRoutes) {
      expert_ = WarpRouter<P>(problem_, row / P::kSlots).ExpertIn(row % P::kSlots);
      // The epilogue may look it up before the last block has stored it.
      if (ThreadIndex() == 0) problem_.experts[row] = expert_;
    } else {
      expert_ = problem_.experts[row];
    }
  }

  HVM_INLINE void LoadPanel(int k) {
    Fill<kTeam>(Tokens(), problem_.M() - FirstToken(), Index(P::kK - k), [&](int row, int column) {
      return problem_.ReadA(FirstToken() + row, k + column);
    });
    CommitCopies();
    WaitForCopies<0>();
    ring_.SyncTeam();
  }

  // A thread has the same columns of every token.
  HVM_INLINE void LoadAndNormalize() {
    using Summary = typename P::Summary;
    constexpr int kTurns = CeilDiv(P::kK, 8 * kTeam);
    const auto chunk_at = [](int turn) { return turn * kTeam + Worker<kTeam>(); };
    const auto for_each_chunk = [&](auto visit) {
      HVM_LANES(kTurns) if (8 * chunk_at(l) < P::kK) visit(l, chunk_at(l));
    };
    // They lie where the sums will.
    const auto summary_of = [](int warp, int token) -> Summary& {
      return *reinterpret_cast<Summary*>(Partial(warp, token));
    };
    const auto after = MakeArray<kTurns>(
        [&](int turn) { return problem_.AfterNorm(Min(8 * chunk_at(turn), P::kK - 8)); });
    WaitForPredecessor();
    LoadPanel(0);
    HVM_UNROLL
    for (int token = 0; token < P::kTokens; ++token) {
      const Summary summary = AcrossLanes<32>(Summary::Of([&](auto visit) {
        for_each_chunk([&](int, int chunk) {
          const auto x = LoadPack<8>(Tokens().Chunk(token, chunk));
          HVM_LANES(8) visit(Widen(x[l]));
        });
      }));
      if (Lane() == 0) summary_of(warp_, token) = summary;
    }
    ring_.SyncTeam();
    HVM_UNROLL
    for (int token = 0; token < P::kTokens; ++token) {
      Summary summary = summary_of(0, token);
      HVM_LANES(P::kWarps - 1) summary = Summary::Merge(summary, summary_of(l + 1, token));
      const auto normalize = summary.Finisher(f32(P::kEpsilon));
      for_each_chunk([&](int turn, int chunk) {
        auto x = LoadPack<8>(Tokens().Chunk(token, chunk));
        Pack<f32, 8> wide;
        HVM_LANES(8) wide[l] = normalize(Widen(x[l]));
        wide = after[turn](wide);
        HVM_LANES(8) x[l] = Narrow<T>(wide[l]);
        StorePack(Tokens().Chunk(token, chunk), x);
        if constexpr (requires { problem_.normed; }) {
          const i64 row = FirstToken() + token;
          if (ring_.IsFirst() && row < problem_.M()) {
            StorePack(problem_.normed + row * P::kK + 8 * chunk, x);
          }
        }
      });
    }
    ring_.SyncTeam();
  }

  HVM_INLINE WarpSums MultiplyTile(int tile) {
    WarpSums sums;
    HVM_NO_UNROLL
    for (u32 round = 0; round < Ring::kRounds; ++round) {
      if (P::kPanelRounds < Ring::kRounds && round % P::kPanelRounds == 0 && round + tile > 0) {
        ring_.SyncTeam();
        LoadPanel(round * kRound);
      }
      ring_.Take([&](char* stage) {
        const int k = round * kRound + warp_ * Weights::kStep;
        if (P::kK % kRound != 0 && k >= P::kK) return;
        Weights::Multiply(sums, stage, warp_, Operand{int(u32(k) % kPanelColumns)});
      });
    }
    return sums;
  }

  HVM_INLINE void ShareSums(WarpSums sums, int tile) {
    if (tile > 0) ring_.SyncTeam();
    sums.ForEachPair([&](int, int column, int token, f32 first, f32 second) {
      if (column < P::kTileN && token < P::kTokens) Partial(warp_, token)[column] = first;
      if (column < P::kTileN && token + 1 < P::kTokens) Partial(warp_, token + 1)[column] = second;
    });
    ring_.SyncTeam();
  }

  // A task beyond the edge reads for the last one inside it, and is never finished.
  HVM_INLINE auto StartStores(int first_column) const {
    return MakeArray<Stores::kTurns>([&](int turn) {
      const Task task = Stores::At(Worker<kTeam>(), turn);
      const int column = Min(first_column + task.column * P::kLanes, P::kN - P::kLanes);
      const Index row = Min(FirstToken() + Min(task.row, P::kTokens - 1), problem_.M() - 1);
      return [scale = Weights::Scale(problem_, expert_, column),
              write = problem_.Write(row, column)](Pack<f32, P::kLanes> total) {
        HVM_LANES(P::kLanes) total[l] *= scale[l];
        write(total);
      };
    });
  }

  template <typename Finishers>
  HVM_INLINE void FinishStores(const Finishers& stores, int first_column) const {
    ForEachTask(Stores(), Worker<kTeam>(), [&](int turn, int token, int vector) {
      const int column = vector * P::kLanes;
      if (FirstToken() + token >= problem_.M() || first_column + column >= P::kN) return;
      auto total = LoadPack<P::kLanes>(Partial(0, token) + column);
      HVM_UNROLL
      for (int warp = 1; warp < P::kWarps; ++warp) {
        const auto more = LoadPack<P::kLanes>(Partial(warp, token) + column);
        HVM_LANES(P::kLanes) total[l] += more[l];
      }
      stores[turn](total);
    });
  }

  const P& problem_;
  Ring ring_;
  const int warp_ = WarpIndex();
  i32 expert_ = 0;
};

}  // namespace hvm::kernel
