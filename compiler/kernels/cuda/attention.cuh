// Flash attention: softmax(scale * Q K' + bias) V, without ever storing the scores.
//
// A warp takes 16 queries and kWarpKeys of each tile of keys. Where there are too few queries to
// fill the GPU, several warps share the same ones and split the keys, and their parts are merged at
// the end by their maxima and sums.
//
// Problem: Element, the constants that Attention reads, Heads(), Queries(), Keys(), and ReadQ,
// ReadK, ReadV, ReadBias (one lane, if kBiased) and Write (kLanes), at (batch, head, row, column).
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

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
    const Index end =
        P::kCausal ? Min(problem_.Keys(), LastKey(query_ + kQueries - 1) + 1) : problem_.Keys();
    WaitForPredecessor();
    LaunchDependents();
    Fill<kThreads>(Q(), problem_.Queries() - query_, Index(P::kHeadSize), [&](int row, int column) {
      return problem_.ReadQ(batch_, head_, query_ + row, column);
    });
    FillKeys(0, 0);
    int stage = 0;
    for (Index key = 0; key < end; key += kKeys, stage ^= 1) {
      const Scores bias = ReadBias(key + WarpKey());
      WaitForCopies<0>();
      SyncBlock();
      if (key + kKeys < end) FillKeys(stage ^ 1, key + kKeys);
      Scores scores = Score(stage, key + WarpKey(), bias);
      Exponentiate(scores);
      MultiplyHeld<kCore>(output_, scores, V(stage), WarpKey());
    }
    WaitForCopies<0>();
    SyncBlock();
    ShareParts();
    SyncBlock();
    MergeParts();
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  static constexpr Core kCore = kSame<T, f32> ? Core::kFma : Core::kMma;
  static constexpr int kThreads = 32 * P::kQueryWarps * P::kKeyWarps;
  static constexpr int kQueries = 16 * P::kQueryWarps;
  static constexpr int kKeys = P::kWarpKeys * P::kKeyWarps;
  static constexpr int kValueSize = CeilDiv(P::kValueSize, 16) * 16;
  using TileQ = SharedTile<T, kQueries, CeilDiv(P::kHeadSize, 16) * 16>;
  using TileK = SharedTile<T, kKeys, CeilDiv(P::kHeadSize, 16) * 16>;
  using TileV = SharedTile<T, kKeys, kValueSize>;
  using Scores = Sums<16, P::kWarpKeys>;

  HVM_INLINE static TileQ Q() { return {SharedMemory()}; }
  HVM_INLINE static TileK K(int stage) {
    return {SharedMemory() + TileQ::kBytes + stage * (TileK::kBytes + TileV::kBytes)};
  }
  HVM_INLINE static TileV V(int stage) { return {K(stage).base + TileK::kBytes}; }
  // A row of a part's output, followed by its maximum and its sum.
  HVM_INLINE static f32* Part(int part, int row) {
    return reinterpret_cast<f32*>(SharedMemory()) + (part * kQueries + row) * (kValueSize + 8);
  }

  HVM_INLINE int WarpQuery() const { return warp_ % P::kQueryWarps * 16; }
  HVM_INLINE int WarpPart() const { return P::kKeyWarps == 1 ? 0 : warp_ / P::kQueryWarps; }
  HVM_INLINE int WarpKey() const { return WarpPart() * P::kWarpKeys; }
  HVM_INLINE Index LastKey(Index query) const {
    return query + problem_.Keys() - problem_.Queries();
  }

  // What to subtract before exp. A row with nothing but -inf so far must not give NaN.
  HVM_INLINE static f32 Shift(f32 maximum) { return maximum == -Infinity() ? 0.0F : maximum; }

  template <typename Combine>
  HVM_INLINE static f32 AcrossRow(f32 x, Combine combine) {
    x = combine(x, BitCast<f32>(ShuffleXor(BitCast<u32>(x), 1)));
    return combine(x, BitCast<f32>(ShuffleXor(BitCast<u32>(x), 2)));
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
    Scores scores;
    HVM_UNROLL
    for (int slice = 0; slice < TileQ::kChunks / 2; ++slice) {
      MultiplySlice<kCore>(scores, Q(), WarpQuery(), K(stage), WarpKey(), slice);
    }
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

  // Turns scores into weights relative to the maximum so far, and rescales what went before.
  HVM_INLINE void Exponentiate(Scores& scores) {
    f32 maximum[2] = {maximum_[0], maximum_[1]};
    scores.ForEachPair([&](int half, int, int, f32 first, f32 second) {
      maximum[half] = MaxNumber(maximum[half], MaxNumber(first, second));
    });
    f32 rescale[2];
    HVM_LANES(2) {
      maximum[l] = AcrossRow(maximum[l], [](f32 a, f32 b) { return MaxNumber(a, b); });
      rescale[l] = FastExp(maximum_[l] - Shift(maximum[l]));
      maximum_[l] = maximum[l];
      sum_[l] *= rescale[l];
    }
    scores.ForEachPair([&](int half, int, int, f32& first, f32& second) {
      first = FastExp(first - Shift(maximum[half]));
      second = FastExp(second - Shift(maximum[half]));
      sum_[half] += first + second;
    });
    output_.ForEachPair([&](int half, int, int, f32& first, f32& second) {
      first *= rescale[half];
      second *= rescale[half];
    });
  }

  HVM_INLINE void ShareParts() {
    output_.ForEachPair([&](int, int row, int column, f32 first, f32 second) {
      StorePack(Part(WarpPart(), WarpQuery() + row) + column, Pack<f32, 2>{first, second});
    });
    HVM_LANES(2) {
      const f32 sum = AcrossRow(sum_[l], [](f32 a, f32 b) { return a + b; });
      f32* row = Part(WarpPart(), WarpQuery() + 8 * l + Lane() / 4);
      if (Lane() % 4 == 0) StorePack(row + kValueSize, Pack<f32, 2>{maximum_[l], sum});
    }
  }

  HVM_INLINE void MergeParts() const {
    const auto vectors = cover<kQueries, P::kValueSize / P::kLanes, kThreads>();
    ForEachTask(vectors, Worker<kThreads>(), [&](int, int row, int vector) {
      if (query_ + row >= problem_.Queries()) return;
      const auto finish = problem_.Write(batch_, head_, query_ + row, vector * P::kLanes);
      f32 maximum = -Infinity();
      HVM_LANES(P::kKeyWarps) maximum = MaxNumber(maximum, Part(l, row)[kValueSize]);
      f32 sum = 0;
      Pack<f32, P::kLanes> total = {};
      HVM_UNROLL
      for (int part = 0; part < P::kKeyWarps; ++part) {
        const f32* from = Part(part, row);
        const f32 weight = P::kKeyWarps == 1 ? 1.0F : FastExp(from[kValueSize] - Shift(maximum));
        const auto values = LoadPack<P::kLanes>(from + vector * P::kLanes);
        sum += weight * from[kValueSize + 1];
        HVM_LANES(P::kLanes) total[l] += weight * values[l];
      }
      const f32 inverse = sum == 0 ? 0.0F : FastDiv(1.0F, sum);
      HVM_LANES(P::kLanes) total[l] *= inverse;
      finish(total);
    });
  }

  const P& problem_;
  const int warp_ = WarpIndex();
  Index batch_, head_, query_;
  Sums<16, kValueSize> output_;
  f32 maximum_[2] = {-Infinity(), -Infinity()};
  f32 sum_[2] = {};  // Of this lane's columns alone.
};

}  // namespace hvm::kernel
