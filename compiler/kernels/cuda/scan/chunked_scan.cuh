// A gated scan of prompts on tensor cores, in chunks of 16 tokens. With the state S before a chunk,
// its tokens as the rows of Q, K and V, and g(t, s) the decay from token s to token t:
//
//   A[t, s] = rate[t] g(t, s) k[t].k[s]   if s < t, and otherwise 0
//   P[t, s] = g(t, s) q[t].k[s]           if s <= t, and otherwise 0
//   T = (I + A)^-1 diag(rate)
//   U = T (V - g(t, start) K S')          what each token writes
//   Y = g(t, start) Q S' + P U
//   S = g(end, start) S + U' g(end, s) K
//
// That is the WY form of the delta rule. Without the rule U is diag(rate) V, as in Mamba-2's SSD.
//
// Each warp holds 16 rows of one head's S as its f32 sums, and so computes the transposes of those
// products, with left operands that never leave its registers. T and P do not depend on S, so a
// round has two phases: each warp prepares one chunk, and then all of them apply each in turn.
// Meanwhile cp.async brings the next round's tokens. Q and K are never rescaled: their norms go
// into T, P and the factors of each token.
//
// Problem: what codegen::ScanView::Describe adds; Element; kWarps; ReadQ, ReadK and ReadV, for
// Fill; and Write, of eight lanes.
#pragma once

#include "compiler/kernels/cuda/scan/layouts.hpp"
#include "compiler/kernels/cuda/warp_product.cuh"

#include "compiler/kernels/common/slots.hpp"

namespace hvm::kernel {

template <typename P>
class ChunkedScan {
 public:
  using Index = typename P::Index;

  HVM_INLINE static void Run(const P& problem) {
    WaitForPredecessor();
    LaunchDependents();
    const SlottedSequence<P> sequence(problem, BlockIndex() / (kParts * P::kHeads));
    const int warp = WarpIndex();
    Round round = RoundAfter(sequence, 0);
    Fetch(problem, round, Stage(0));
    State state;
    ForEachStoredPair(sequence, P::kOrigin, warp, state, [](f32* from, f32& first, f32& second) {
      const Pack<f32, 2> pair = LoadPack<2>(from);
      first = pair[0], second = pair[1];
    });

    for (int turn = 0; round.count > 0; ++turn) {
      const Stage stage(turn);
      const Gates gates = ReadGates(problem, round, warp);
      const Index done = round.first + round.count - sequence.first();
      const Round next = RoundAfter(sequence, done);
      WaitForCopies<0>();
      SyncBlock();
      Fetch(problem, next, Stage(turn + 1));
      if (warp * kChunk < round.count) Prepare(stage, warp, gates);
      SyncBlock();
      HVM_NO_UNROLL
      for (int chunk = 0; chunk * kChunk < round.count; ++chunk) {
        Apply(problem, round, stage, chunk, warp, state);
      }
      sequence.StoreAfter(done, [&](int slot) {
        ForEachStoredPair(sequence, slot, warp, state, [](f32* to, f32 first, f32 second) {
          StorePack(to, Pack<f32, 2>{{first, second}});
        });
      });
      round = next;
    }
  }

 private:
  using Element = typename P::Element;
  static constexpr int kChunk = layout::kScanChunk;
  static constexpr int kThreads = 32 * P::kWarps;
  static constexpr int kRound = kChunk * P::kWarps;  // Tokens, and the block's rows of the state.
  static constexpr int kParts = P::kValueSize / kRound;
  static constexpr layout::Scan kLayout = layout::OfScan(P::kWarps, P::kKeySize);

  using State = Sums<kChunk, P::kKeySize>;
  using Square = Sums<kChunk, kChunk>;
  using SquareTile = SharedTile<Element, kChunk, kChunk>;
  static_assert(SquareTile::kBytes == layout::kScanSquareBytes);

  // Tokens that are in shared memory together. A round ends where the state is to be stored.
  struct Round {
    Index first;
    int count;
  };

  struct Stage {
    HVM_INLINE explicit Stage(int turn)
        : q{SharedMemory() + turn % 2 * kLayout.stage_bytes},
          k{q.base + kLayout.keys},
          v{q.base + kLayout.values} {}

    SharedTile<Element, kRound, P::kKeySize> q, k;
    SharedTile<Element, kRound, kRound> v;
  };

  // Of a lane's token in its warp's chunk. Beyond the round they are 0, which changes nothing.
  struct Gates {
    f32 log_decay = 0, rate = 0;
  };

  HVM_INLINE static int Head() { return BlockIndex() / kParts % P::kHeads; }
  HVM_INLINE static int FirstRow() { return BlockIndex() % kParts * kRound; }
  HVM_INLINE static layout::ScanChunk& Prepared(int chunk) {
    return reinterpret_cast<layout::ScanChunk*>(SharedMemory() + kLayout.chunks)[chunk];
  }

  HVM_INLINE static Round RoundAfter(const SlottedSequence<P>& sequence, Index done) {
    return {sequence.first() + done, int(Min<Index>(sequence.NextStop(done) - done, kRound))};
  }

  HVM_INLINE static void Fetch(const P& problem, const Round& round, const Stage& stage) {
    if (round.count == 0) return;
    const int group = Head() / P::kGroup;
    Fill<kThreads>(stage.q, round.count, P::kKeySize,
                   [&](int t, int key) { return problem.ReadQ(round.first + t, group, key); });
    Fill<kThreads>(stage.k, round.count, P::kKeySize,
                   [&](int t, int key) { return problem.ReadK(round.first + t, group, key); });
    Fill<kThreads>(stage.v, round.count, kRound, [&](int t, int row) {
      return problem.ReadV(round.first + t, Head(), FirstRow() + row);
    });
    CommitCopies();
  }

  HVM_INLINE static Gates ReadGates(const P& problem, const Round& round, int warp) {
    const int t = warp * kChunk + Lane() % kChunk;
    if (t >= round.count) return {};
    return {problem.LogDecay(round.first + t, Head())[0], problem.Rate(round.first + t, Head())[0]};
  }

  template <typename Visit>
  HVM_INLINE static void ForEachStoredPair(const SlottedSequence<P>& sequence, int slot, int warp,
                                           State& state, Visit visit) {
    const auto rows = MakeArray<2>([&](int half) {
      const int row = FirstRow() + warp * kChunk + half * 8 + Lane() / 4;
      return sequence.Row(slot, (Head() * P::kValueSize + row) * P::kKeySize);
    });
    state.ForEachPair([&](int half, int, int key, f32& first, f32& second) {
      if (rows[half] != nullptr) visit(rows[half] + key, first, second);
    });
  }

  // Calls visit(row, column, x) for each of this lane's sums.
  template <typename Visit>
  HVM_INLINE static void ForEach(Square& square, Visit visit) {
    square.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
      visit(row, column, first);
      visit(row, column + 1, second);
    });
  }

  HVM_INLINE static Element& At(char* tile, int row, int column) {
    return SquareTile{tile}.Chunk(row, column / 8)[column % 8];
  }

  // ---- The first phase

  HVM_INLINE static void Prepare(const Stage& stage, int chunk, const Gates& gates) {
    layout::ScanChunk& own = Prepared(chunk);
    const auto products = [&](auto a, auto b) {
      return MultiplyRows<Core::kMma, kChunk>(a, chunk * kChunk, b, chunk * kChunk);
    };
    Square qk = products(stage.q, stage.k);
    Square kk;
    if constexpr (P::kDeltaRule || P::kKeyEpsilon >= 0) kk = products(stage.k, stage.k);
    if constexpr (P::kKeyEpsilon >= 0) {
      Square qq = products(stage.q, stage.q);
      ForEach(qq, [&](int t, int s, f32 x) { t == s ? void(own.query_factor[t] = x) : void(); });
      ForEach(kk, [&](int t, int s, f32 x) { t == s ? void(own.key_factor[t] = x) : void(); });
      SyncWarp();
    }
    FindFactors(own, gates);

    const auto fading = [&](int t, int s) {
      return FastExp(own.log_decay[t] - own.log_decay[s]) * own.key_factor[s];
    };
    ForEach(qk, [&](int t, int s, f32 x) {
      At(own.scores, t, s) = Narrow<Element>(s <= t ? x * own.query_factor[t] * fading(t, s) : 0);
    });
    if constexpr (P::kDeltaRule) {
      ForEach(kk, [&](int t, int s, f32 x) {
        own.scratch[t][s] = s < t ? x * own.rate[t] * own.key_factor[t] * fading(t, s) : 0;
      });
      SyncWarp();
      Invert(own, gates.rate);
    }
  }

  // Without the delta rule there is no T, so the key's factor takes the rate in.
  HVM_INLINE static void FindFactors(layout::ScanChunk& own, const Gates& gates) {
    const int t = Lane() % kChunk;
    const auto of_token = [](f32 x, int token) {
      return BitCast<f32>(Shuffle(BitCast<u32>(x), token));
    };
    f32 so_far = gates.log_decay;
    HVM_UNROLL
    for (int back = 1; back < kChunk; back *= 2) {
      const f32 earlier = of_token(so_far, Max(t - back, 0));
      if (t >= back) so_far += earlier;
    }
    const f32 whole = of_token(so_far, kChunk - 1);
    if (Lane() < kChunk) {
      const f32 query_factor = f32(P::kScale) * UnitFactor<P>(own.query_factor[t]);
      const f32 key_factor = UnitFactor<P>(own.key_factor[t]) * (P::kDeltaRule ? 1 : gates.rate);
      own.log_decay[t] = so_far;
      own.rate[t] = gates.rate;
      own.query_factor[t] = query_factor;
      own.key_factor[t] = key_factor;
      own.reads[t] = FastExp(so_far) * query_factor;
      own.recalls[t] = FastExp(so_far) * key_factor;
      own.writes[t] = FastExp(whole - so_far) * key_factor;
    }
    SyncWarp();
  }

  // Forward substitution in f32, with a lane for each column of T.
  HVM_INLINE static void Invert(layout::ScanChunk& own, f32 rate) {
    const int s = Lane() % kChunk;
    f32 column[kChunk];
    HVM_UNROLL
    for (int t = 0; t < kChunk; ++t) {
      column[t] = t == s ? rate : 0;
      HVM_LANES(t) column[t] -= own.scratch[t][l] * column[l];
    }
    if (Lane() < kChunk) HVM_LANES(kChunk) At(own.solve, l, s) = Narrow<Element>(column[l]);
  }

  // ---- The second phase. A Square here has a row for each of the state's, and a column a token.

  // sums += left * tile[first...]', for one slice of 16 columns.
  template <typename Tile>
  HVM_INLINE static void AddProduct(Square& sums, const Pack<u32, 4>& left, Tile tile, int first,
                                    int slice) {
    const int row = first + Lane() / 16 * 8 + Lane() % 8;
    const auto right = LoadMatrices<false>(tile.Chunk(row, 2 * slice + Lane() / 8 % 2));
    HVM_LANES(2) Mma<Element>(sums.blocks[0][l], left, right[2 * l], right[2 * l + 1]);
  }

  HVM_INLINE static Square Values(const Stage& stage, int first, int warp) {
    const int token = first + Lane() / 16 * 8 + Lane() % 8;
    const auto halves = BitCast<Pack<Element, 8>>(
        LoadMatrices<true>(stage.v.Chunk(token, 2 * warp + Lane() / 8 % 2)));
    Square values;
    HVM_LANES(8) values.blocks[0][l / 4][l % 4] = Widen(halves[l]);
    return values;
  }

  HVM_INLINE static void Apply(const P& problem, const Round& round, const Stage& stage, int chunk,
                               int warp, State& state) {
    layout::ScanChunk& prepared = Prepared(chunk);
    const int first = chunk * kChunk;
    const int token = first + Lane() / 2;
    const auto write = problem.Write(round.first + Min(token, round.count - 1), Head(),
                                     FirstRow() + warp * kChunk + Lane() % 2 * 8);
    Square y, recalled;
    HVM_UNROLL
    for (int slice = 0; slice < P::kKeySize / 16; ++slice) {
      const auto held = HeldOperand<Element>(state, slice);
      AddProduct(y, held, stage.q, first, slice);
      if constexpr (P::kDeltaRule) AddProduct(recalled, held, stage.k, first, slice);
    }

    Square written = Values(stage, first, warp);
    if constexpr (P::kDeltaRule) {
      ForEach(recalled, [&](int, int t, f32& x) { x *= prepared.recalls[t]; });
      HVM_LANES(8) written.blocks[0][l / 4][l % 4] -= recalled.blocks[0][l / 4][l % 4];
      const auto residuals = HeldOperand<Element>(written, 0);
      written = {};
      AddProduct(written, residuals, SquareTile{prepared.solve}, 0, 0);
    }
    ForEach(y, [&](int, int t, f32& x) { x *= prepared.reads[t]; });
    AddProduct(y, HeldOperand<Element>(written, 0), SquareTile{prepared.scores}, 0, 0);

    const f32 decay = FastExp(prepared.log_decay[kChunk - 1]);
    state.ForEachPair([&](int, int, int, f32& a, f32& b) { a *= decay, b *= decay; });
    ForEach(written, [&](int, int t, f32& x) { x *= prepared.writes[t]; });
    MultiplyHeld<Core::kMma>(state, written, stage.k, first);

    // Through shared memory, each lane gets eight neighbouring results of one token.
    auto& results = Prepared(warp).scratch;
    ForEach(y, [&](int row, int t, f32 x) { results[t][row] = x; });
    SyncWarp();
    if (token < round.count) write(LoadPack<8>(&results[Lane() / 2][Lane() % 2 * 8]));
    SyncWarp();
  }
};

}  // namespace hvm::kernel
