// Flash attention over a paged KV cache. A block takes one QueryTile, and its keys stream through a
// ring of stages, into which each warp copies a strip of one page.
//
// In a ragged step, Append has stored the new keys and values, and each warp has its own queries.
// With one token for each sequence there are too few of those, so the warps and a cluster's blocks
// take turns at the keys, and the warp that comes to the new one appends it. Only two loads then
// wait for each other: the page table's and the page's. A long context needs more blocks than a
// cluster has. They are kApart: they leave their parts in scratch, and a second launch merges them.
//
// Problem: what pages.hpp reads, Element, the constants here, and at (token, head, feature) ReadQ,
// Write (kLanes) and, to append, ReadK and ReadV (16 bytes of Element). If kNormalizes, ReadQ and
// ReadK give a norm's operand, and FinishQ and FinishK a function of the scale that makes the rest.
#pragma once

#include "compiler/kernels/cuda/attention/flash.cuh"
#include "compiler/kernels/cuda/rows/statistics.cuh"
#include "compiler/kernels/common/pages.hpp"

namespace hvm::kernel {

template <typename T, typename U, int N>
HVM_INLINE Pack<T, N> Convert(const Pack<U, N>& from) {
  Pack<T, N> to;
  HVM_LANES(N) to[l] = Narrow<T>(Widen(from[l]));
  return to;
}

// A thread for each vector of each new key and its value.
template <typename P>
HVM_INLINE void Append(const P& problem) {
  constexpr int kChunk = 16 / sizeof(typename P::Element);
  constexpr u32 kChunks = P::kHeadSize / kChunk;
  const u32 index = BlockIndex() * P::kThreads + ThreadIndex();
  const int token = index / kChunks / P::kKvHeads;
  const int head = index / kChunks % P::kKvHeads;
  const int column = index % kChunks * kChunk;
  WaitForPredecessor();
  LaunchDependents();
  if (token >= problem.Tokens()) return;
  const auto key = Convert<typename P::Cached>(problem.ReadK(token, head, column));
  const auto value = Convert<typename P::Cached>(problem.ReadV(token, head, column));
  if (auto* const to = CachedHead(problem, head).NewKey(token)) {
    StorePack(to + column, key);
    StorePack(to + CachedHead<P>::kToValue + column, value);
  }
}

template <typename P>
class PagedAttention {
 public:
  HVM_INLINE static void Run(const P& problem) {
    if constexpr (P::kSplits > 1 && !P::kApart) {
      const int rows = CeilDiv(kRows - Split(), P::kSplits);
      if (ThreadIndex() == 0)
        Expect(Counter(), rows * P::kSplits * (P::kHeadSize + 2) * sizeof(f32));
      ArriveAtCluster();
      WaitForCluster();
    }
    // In decoding, memory would be idle if the next kernel did not fetch its weights meanwhile.
    if constexpr (!P::kRagged) LaunchDependents();
    WaitForPredecessor();
    if constexpr (P::kRagged) LaunchDependents();
    PagedAttention block(problem);
    if (block.tile_.rows() == 0) return;
    block.StartPipeline();
    block.MainLoop();
    block.Finish();
  }

  // A block for each row of each tile.
  HVM_INLINE static void MergeParts(const P& problem) {
    LaunchDependents();
    WaitForPredecessor();
    const u32 team = BlockIndex() / kRows;
    const int row = BlockIndex() % kRows;
    const auto tile = TileOf(problem, team);
    if (row >= tile.rows()) return;
    ForEachVector<1>([&](int, int column) {
      const f32* const parts = StoredPart(problem, team * P::kSplits, row);
      Write(problem, tile, row,
            column)(Softmax::template Merge<P::kSplits, kRows, P::kLanes>(parts, column));
    });
  }

 private:
  using T = typename P::Element;
  using Cached = typename P::Cached;
  using Index = typename P::Index;
  using Softmax = Flash<T, P::kHeadSize>;
  static constexpr int kWarps = P::kQueryWarps * P::kKeyWarps;
  static constexpr int kThreads = 32 * kWarps;
  static constexpr int kQueries = 16 * P::kQueryWarps;
  // How many of them can be real.
  static constexpr int kRows = !P::kRagged && P::kGroup < kQueries ? P::kGroup : kQueries;
  static constexpr int kOwnedRows = CeilDiv(kRows, P::kSplits);
  static constexpr int kKeys = P::kWarpKeys * P::kKeyWarps;
  static constexpr int kStride = kKeys * P::kSplits;
  static constexpr int kStrip = kKeys / kWarps;
  static_assert(P::kPageSize % kStrip == 0);
  // Whether a warp reads only the keys that it copies, and so need not keep step with the others.
  static constexpr bool kOwnKeys = P::kQueryWarps == 1;
  using TileQ = SharedTile<T, kQueries, Softmax::kColumns>;
  using TileKv = SharedTile<T, kKeys, Softmax::kColumns>;
  static constexpr int kChunk = TileKv::kChunk;
  static constexpr int kChunks = P::kHeadSize / kChunk;

  HVM_INLINE explicit PagedAttention(const P& problem)
      : problem_(problem),
        cache_(problem, KvHead()),
        tile_(TileOf(problem, BlockIndex() / P::kSplits)) {}

  // Of a team of kSplits blocks. The last queries go first, as they have the most to do.
  HVM_INLINE static QueryTile<P, kQueries> TileOf(const P& problem, u32 team) {
    return {problem, Index(problem.Tiles() - 1 - team / P::kKvHeads), Index(team % P::kKvHeads)};
  }

  HVM_INLINE static int Split() { return BlockIndex() % P::kSplits; }
  HVM_INLINE static int KvHead() { return BlockIndex() / P::kSplits % P::kKvHeads; }
  HVM_INLINE int WarpQuery() const { return P::kQueryWarps == 1 ? 0 : warp_ % P::kQueryWarps * 16; }
  HVM_INLINE int WarpPart() const { return P::kKeyWarps == 1 ? 0 : warp_ / P::kQueryWarps; }
  HVM_INLINE int WarpKey() const { return WarpPart() * P::kWarpKeys; }
  HVM_INLINE Index LastKey() const { return tile_.LastKey(tile_.rows() - 1); }
  HVM_INLINE Index FirstRound() const { return tile_.FirstKey(0) / 16 * 16 + Split() * kKeys; }

  HVM_INLINE static TileQ Q() { return {SharedMemory()}; }
  HVM_INLINE static TileKv K(int stage) {
    return {SharedMemory() + TileQ::kBytes + stage * 2 * TileKv::kBytes};
  }
  HVM_INLINE static TileKv V(int stage) { return {K(stage).base + TileKv::kBytes}; }
  // The warps' parts take the tiles' place.
  HVM_INLINE static f32* WarpsPart(int part, int row) {
    return reinterpret_cast<f32*>(SharedMemory()) + (part * kRows + row) * Softmax::kPitch;
  }
  // Another block may write here while this one's ring is still in use, so they are apart.
  HVM_INLINE static f32* BlocksPart(int split, int owned_row) {
    return reinterpret_cast<f32*>(K(P::kStages).base) +
           (split * kOwnedRows + owned_row) * Softmax::kPitch;
  }
  HVM_INLINE static f32* StoredPart(const P& problem, u32 block, int row) {
    return problem.parts + (i64(block) * kRows + row) * Softmax::kPitch;
  }
  // It lies in the padding of the first row.
  HVM_INLINE static u64* Counter() {
    return reinterpret_cast<u64*>(BlocksPart(0, 0) + Softmax::kColumns + 2);
  }

  // Of this warp's strip of the round that starts at `key`.
  HVM_INLINE i32 PageOf(Index key) const {
    return cache_.PageOf(tile_.sequence(), key + warp_ * kStrip);
  }

  HVM_INLINE static void CopyChunk(T* to, const Cached* from, bool present) {
    if constexpr (kSame<T, Cached>) {
      CopyAsync(to, from, present);
    } else {
      StorePack(to, present ? Convert<T>(LoadPack<kChunk>(from)) : Pack<T, kChunk>{});
    }
  }

  // What no query sees may hold a NaN, which a weight of 0 would not hide, so it becomes zeros.
  HVM_INLINE void FillStrip(int stage, Index key, i32 page) const {
    if (key > LastKey()) return;
    const Index first = key + warp_ * kStrip;
    const Cached* const keys = cache_.Key(page, first);
    const auto copy = [&](bool at_edge) {
      ForEachTask(cover<kStrip, TileKv::kChunks, 32>(), Lane(), [&](int, int i, int chunk) {
        bool seen = chunk * kChunk < P::kHeadSize;
        if (at_edge && !P::kRagged && seen && first + i == LastKey()) return;
        if (at_edge) seen &= (first + i >= tile_.FirstKey(0)) & (first + i <= LastKey());
        const Cached* const from = keys + i * P::kHeadSize + chunk * kChunk;
        CopyChunk(K(stage).Chunk(warp_ * kStrip + i, chunk), from, seen);
        CopyChunk(V(stage).Chunk(warp_ * kStrip + i, chunk), from + cache_.kToValue, seen);
      });
    };
    if (kOwnKeys && first >= tile_.FirstKey(0) && first + kStrip <= LastKey()) return copy(false);
    copy(true);
    if constexpr (!P::kRagged) {
      if (first <= LastKey() && LastKey() < first + kStrip) AppendToken(stage, LastKey() - key);
    }
  }

  // Neighbouring lanes have the rest of the head, and the whole warp takes part.
  HVM_INLINE static auto Normalized(const Pack<f32, kChunk>& x, auto finish) {
    const auto own = MeanSquare<f32>::Of([&](auto visit) { HVM_LANES(kChunk) visit(x[l]); });
    const auto normalize = AcrossLanes<kChunks>(own).Finisher(f32(P::kEpsilon));
    Pack<f32, kChunk> scales;
    HVM_LANES(kChunk) scales[l] = normalize(1.0F);
    return finish(scales);
  }

  HVM_INLINE auto Query(Index token, Index head, int column) const {
    const auto x = problem_.ReadQ(token, head, column);
    if constexpr (P::kNormalizes) {
      return Normalized(x, problem_.FinishQ(token, head, column));
    } else {
      return x;
    }
  }

  HVM_INLINE auto NewKey(Index token, int column) const {
    const auto x = problem_.ReadK(token, KvHead(), column);
    if constexpr (P::kNormalizes) {
      return Normalized(x, problem_.FinishK(token, KvHead(), column));
    } else {
      return x;
    }
  }

  // For the sake of a norm, lanes beyond the head repeat others.
  HVM_INLINE void AppendToken(int stage, int row) const {
    const Index token = tile_.Token(0);
    ForEachTask(cover<1, P::kNormalizes ? 32 : kChunks, 32>(), Lane(), [&](int, int, u32 task) {
      const int chunk = task % kChunks;
      Cached* const to = cache_.NewKey(token);
      const auto value = Convert<Cached>(problem_.ReadV(token, KvHead(), chunk * kChunk));
      const auto key = Convert<Cached>(NewKey(token, chunk * kChunk));
      StorePack(K(stage).Chunk(row, chunk), Convert<T>(key));
      StorePack(V(stage).Chunk(row, chunk), Convert<T>(value));
      if (to == nullptr) return;
      StorePack(to + chunk * kChunk, key);
      StorePack(to + cache_.kToValue + chunk * kChunk, value);
    });
  }

  HVM_INLINE void StartPipeline() const {
    const auto pages =
        MakeArray<P::kStages>([&](int stage) { return PageOf(FirstRound() + stage * kStride); });
    // Whole warps fill the rows that can be real. What the others hold reaches no result.
    constexpr int kFilled = CeilDiv(kRows * TileQ::kChunks, 32) * 32 / TileQ::kChunks;
    const SharedTile<T, kFilled, Softmax::kColumns> filled = {Q().base};
    // A row beyond the end repeats the last, so that no branch comes between the loads.
    Fill<kThreads>(filled, kHighest<int>, P::kHeadSize, [&](int row, int column) {
      const int real = Min(row, tile_.rows() - 1);
      return Query(tile_.Token(real), tile_.Head(real), column);
    });
    HVM_UNROLL
    for (int stage = 0; stage < P::kStages; ++stage) {
      FillStrip(stage, FirstRound() + stage * kStride, pages[stage]);
      CommitCopies();
    }
  }

  HVM_INLINE static void SyncReaders() { kOwnKeys ? SyncWarp() : SyncBlock(); }

  HVM_INLINE void MainLoop() {
    if constexpr (kOwnKeys) {  // The queries are still the block's.
      WaitForCopies<P::kStages - 1>();
      SyncBlock();
    }
    int stage = 0;
    HVM_NO_UNROLL
    for (Index key = FirstRound(); key <= LastKey(); key += kStride) {
      const Index refill = key + P::kStages * kStride;
      const i32 page = PageOf(refill);
      WaitForCopies<P::kStages - 1>();
      SyncReaders();
      Attend(stage, key + WarpKey());
      SyncReaders();
      FillStrip(stage, refill, page);
      CommitCopies();
      stage = stage + 1 == P::kStages ? 0 : stage + 1;
    }
    // The parts go where other warps' keys or, with no keys, the queries may still be needed.
    if (kOwnKeys || FirstRound() > LastKey()) {
      WaitForCopies<0>();
      SyncBlock();
    }
  }

  HVM_INLINE void Attend(int stage, Index key) {
    const int top = WarpQuery();
    const Index end = key + P::kWarpKeys - 1;
    if (top >= tile_.rows() || key > tile_.LastKey(top + 15) || end < tile_.FirstKey(top)) return;
    auto scores = Softmax::template Products<P::kWarpKeys>(Q(), top, K(stage), WarpKey());
    scores.ForEachPair([&](int, int, int, f32& first, f32& second) {
      first = ScaleScore<P>(first);
      second = ScaleScore<P>(second);
    });
    if (end > tile_.LastKey(top) || key < tile_.FirstKey(top + 15)) {
      scores.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
        if (!tile_.Sees(top + row, key + column)) first = -Infinity();
        if (!tile_.Sees(top + row, key + column + 1)) second = -Infinity();
      });
    }
    softmax_.Attend(scores, V(stage), WarpKey());
  }

  // Calls visit(row, column) for this thread's vectors of the first `kCount` rows.
  template <int kCount, typename Visit>
  HVM_INLINE static void ForEachVector(Visit visit) {
    ForEachTask(cover<kCount, P::kHeadSize / P::kLanes, kThreads>(), Worker<kThreads>(),
                [&](int, int row, int vector) { visit(row, vector * P::kLanes); });
  }

  HVM_INLINE static auto MergeWarps(int row, int column) {
    return Softmax::template Merge<P::kKeyWarps, kRows, P::kLanes>(WarpsPart(0, row), column);
  }

  // Gives a function that finishes a row's softmax, from all of its parts merged, and stores it.
  HVM_INLINE static auto Write(const P& problem, const QueryTile<P, kQueries>& tile, int row,
                               int column) {
    return [&problem, head = tile.Head(row),
            write = problem.Write(tile.Token(row), tile.Head(row), column)](auto whole) {
      whole.sum += SinkTerm(problem, head, whole.maximum);
      write(whole.Normalized());
    };
  }

  HVM_INLINE void Finish() {
    softmax_.template Share < kRows<16 ? kRows : 16>(WarpsPart(WarpPart(), WarpQuery()));
    SyncBlock();
    if constexpr (P::kApart) {
      ForEachVector<kRows>([&](int row, int column) {
        const auto part = MergeWarps(row, column);
        f32* const to = StoredPart(problem_, BlockIndex(), row);
        StorePack(to + column, part.values);
        if (column == 0) StorePack(to + Softmax::kColumns, Pack<f32, 2>{part.maximum, part.sum});
      });
    } else if constexpr (P::kSplits > 1) {
      FinishInCluster();
    } else {
      ForEachVector<kRows>([&](int row, int column) {
        if (row < tile_.rows()) Write(problem_, tile_, row, column)(MergeWarps(row, column));
      });
    }
  }

  // The rows are dealt out to the blocks, each of which is sent every part of its own.
  HVM_INLINE void FinishInCluster() const {
    static_assert(P::kKeyWarps * kRows * Softmax::kPitch * sizeof(f32) <=
                      TileQ::kBytes + P::kStages * 2 * TileKv::kBytes,
                  "the warps' parts would reach the blocks'");
    ForEachVector<kRows>([&](int row, int column) {
      const auto part = MergeWarps(row, column);
      const int owner = row % P::kSplits;
      f32* const to = BlocksPart(Split(), row / P::kSplits);
      HVM_LANES(P::kLanes / 2) {
        Send(owner, to + column + 2 * l, Counter(), part.values[2 * l], part.values[2 * l + 1]);
      }
      if (column == 0) Send(owner, to + Softmax::kColumns, Counter(), part.maximum, part.sum);
    });
    Receive(Counter());
    ForEachVector<kOwnedRows>([&](int owned, int column) {
      const int row = owned * P::kSplits + Split();
      if (row >= tile_.rows()) return;
      Write(problem_, tile_, row, column)(
          Softmax::template Merge<P::kSplits, kOwnedRows, P::kLanes>(BlocksPart(0, owned), column));
    });
  }

  const P& problem_;
  const int warp_ = WarpIndex();
  const CachedHead<P> cache_;
  const QueryTile<P, kQueries> tile_;
  Softmax softmax_;
};

}  // namespace hvm::kernel
