// Flash attention: softmax(scale * Q K' + bias) V, without ever storing the scores.
//
// A warp takes 16 queries and kWarpKeys of each tile of keys. Where there are too few queries to
// fill the GPU, several warps share the same ones and split the keys. On sm_90a, long
// sequences are multiplied by four warps at a time instead.
//
// Problem: Element, the constants that Attention reads, Heads(), Queries(), Keys(), and ReadQ,
// ReadK, ReadV, ReadBias (one lane, if kBiased) and Write (kLanes), at (batch, head, row, column).
// If kBounded, ReadSpan(batch, head, query, 0) gives the two lanes that key_span.cuh reads.
#pragma once

#include "compiler/kernels/cuda/attention/flash.cuh"
#include "compiler/kernels/cuda/attention/key_span.cuh"

namespace hvm::kernel {

template <typename P>
class Attention {
 public:
  HVM_INLINE explicit Attention(const P& problem) : problem_(problem) {
    const u32 tiles = CeilDiv(problem.Queries(), kQueries);
    batch_ = BlockIndex() / tiles / u32(problem.Heads());
    head_ = BlockIndex() / tiles % u32(problem.Heads());
    // The last queries go first: under a causal mask they have the most to do.
    query_ = Index(tiles - 1 - BlockIndex() % tiles) * kQueries;
  }

  HVM_INLINE void Run() {
    WaitForPredecessor();
    LaunchDependents();
    Fill<kThreads>(Q(), problem_.Queries() - query_, Index(P::kHeadSize), [&](int row, int column) {
      return problem_.ReadQ(batch_, head_, query_ + row, column);
    });
    const auto [begin, end] = VisibleKeys<kQueries, kKeys>(problem_, batch_, head_, query_);
    FillKeys(0, begin);
    int stage = 0;
    // The bias is read a turn ahead, or the compiler would delay its loads until the keys are in.
    Scores bias = begin < end ? ReadBias(begin + WarpKey()) : Scores();
    for (Index key = begin; key < end; key += kKeys, stage ^= 1) {
      WaitForCopies<0>();
      if constexpr (kWarpgroups) FenceForWarpgroupMma();
      SyncBlock();
      if (key + kKeys < end) FillKeys(stage ^ 1, key + kKeys);
      softmax_.Attend(Score(stage, key + WarpKey(), bias), V(stage), WarpKey());
      if (key + kKeys < end) bias = ReadBias(key + kKeys + WarpKey());
    }
    WaitForCopies<0>();
    SyncBlock();
    softmax_.Share(Part(WarpPart(), WarpQuery()));
    SyncBlock();
    MergeParts();
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  static constexpr bool kWarpgroups = Core(P::kCore) == Core::kWarpgroupMma;
  using Softmax = Flash<T, P::kValueSize, Core(P::kCore)>;
  static constexpr int kThreads = 32 * P::kQueryWarps * P::kKeyWarps;
  static constexpr int kQueries = 16 * P::kQueryWarps;
  static constexpr int kKeys = P::kWarpKeys * P::kKeyWarps;
  using TileQ = SharedTile<T, kQueries, CeilDiv(P::kHeadSize, 16) * 16, kWarpgroups>;
  using TileK = SharedTile<T, kKeys, CeilDiv(P::kHeadSize, 16) * 16, kWarpgroups>;
  using TileV = SharedTile<T, kKeys, Softmax::kColumns, kWarpgroups>;
  using Scores = Sums<16, P::kWarpKeys>;

  HVM_INLINE static TileQ Q() { return {SharedMemory()}; }
  HVM_INLINE static TileK K(int stage) {
    return {SharedMemory() + TileQ::kBytes + stage * (TileK::kBytes + TileV::kBytes)};
  }
  HVM_INLINE static TileV V(int stage) { return {K(stage).base + TileK::kBytes}; }
  HVM_INLINE static f32* Part(int part, int row) {
    return reinterpret_cast<f32*>(SharedMemory()) + (part * kQueries + row) * Softmax::kPitch;
  }

  HVM_INLINE int WarpQuery() const { return warp_ % P::kQueryWarps * 16; }
  HVM_INLINE int WarpPart() const { return P::kKeyWarps == 1 ? 0 : warp_ / P::kQueryWarps; }
  HVM_INLINE int WarpKey() const { return WarpPart() * P::kWarpKeys; }
  HVM_INLINE Index LastKey(Index query) const {
    return query + problem_.Keys() - problem_.Queries();
  }

  HVM_INLINE void FillKeys(int stage, Index key) const {
    const Index left = problem_.Keys() - key;
    Fill<kThreads>(K(stage), left, Index(P::kHeadSize), [&](int row, int column) {
      return problem_.ReadK(batch_, head_, key + row, column);
    });
    Fill<kThreads>(V(stage), left, Index(P::kValueSize), [&](int row, int column) {
      return problem_.ReadV(batch_, head_, key + row, column);
    });
    CommitCopies();
  }

  HVM_INLINE Scores ReadBias(Index key) const {
    Scores bias;
    if constexpr (P::kBiased) {
      bias.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
        const Index query = Min(query_ + WarpQuery() + row, problem_.Queries() - 1);
        const Index last = problem_.Keys() - 1;
        first = problem_.ReadBias(batch_, head_, query, Min(key + column, last))[0];
        second = problem_.ReadBias(batch_, head_, query, Min(key + column + 1, last))[0];
      });
    }
    return bias;
  }

  HVM_INLINE Scores Score(int stage, Index key, const Scores& bias) const {
    Scores scores = Softmax::template Products<P::kWarpKeys>(Q(), WarpQuery(), K(stage), WarpKey());
    ForEachTask(repeat<Scores::kAcross, 4>(), 0, [&](int, int j, int i) {
      f32& score = scores.blocks[0][j][i];
      score = P::kBiased ? score * f32(P::kScale) + bias.blocks[0][j][i] : score * f32(P::kScale);
    });
    const auto last_key = [&](int row) {
      const Index last = problem_.Keys() - 1;
      return P::kCausal ? Min(last, LastKey(query_ + WarpQuery() + row)) : last;
    };
    if (key + P::kWarpKeys - 1 > last_key(0)) {
      scores.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
        if (key + column > last_key(row)) first = -Infinity();
        if (key + column + 1 > last_key(row)) second = -Infinity();
      });
    }
    return scores;
  }

  HVM_INLINE void MergeParts() const {
    const auto vectors = cover<kQueries, P::kValueSize / P::kLanes, kThreads>();
    ForEachTask(vectors, Worker<kThreads>(), [&](int, int row, int vector) {
      if (query_ + row >= problem_.Queries()) return;
      const int column = vector * P::kLanes;
      const auto finish = problem_.Write(batch_, head_, query_ + row, column);
      finish(Softmax::template Merge<P::kKeyWarps, kQueries, P::kLanes>(Part(0, row), column)
                 .Normalized());
    });
  }

  const P& problem_;
  const int warp_ = WarpIndex();
  Index batch_, head_, query_;
  Softmax softmax_;
};

}  // namespace hvm::kernel
