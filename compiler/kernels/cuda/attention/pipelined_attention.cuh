// Flash attention for long sequences on sm_90a, where the exponentials take as long as the
// products.
//
// Each warpgroup has 64 queries, and starts the products of the next tile of keys and of the last
// tile of values before it takes a softmax, as in FlashAttention-3. The warpgroups share one ring
// of keys and values, which they take turns to fill. No barrier holds them in step, so one's
// softmax also runs beside the others' products.
//
// Problem: as in attention.cuh, but ReadK and ReadV give addresses, Write takes two lanes, and
// ReadBias kBiasLanes.
#pragma once

#include "compiler/kernels/cuda/attention/key_span.cuh"
#include "compiler/kernels/cuda/attention/online_softmax.cuh"

namespace hvm::kernel {

template <typename P>
class PipelinedAttention {
 public:
  HVM_INLINE explicit PipelinedAttention(const P& problem) : problem_(problem) {
    const u32 tiles = CeilDiv(problem.Queries(), kQueries);
    batch_ = BlockIndex() / tiles / u32(problem.Heads());
    head_ = BlockIndex() / tiles % u32(problem.Heads());
    // The last queries go first: under a causal mask they have the most to do.
    query_ = Index(tiles - 1 - BlockIndex() % tiles) * kQueries + warp_ * 16;
  }

  HVM_INLINE void Run() {
    Start();
    if (tiles_ > 0) {
      Step</*kFirst=*/true>(0);
      HVM_NO_UNROLL
      for (Index tile = 1; tile < tiles_; ++tile) Step</*kFirst=*/false>(tile);
      BeginProducts();
      Weigh(tiles_ - 1);
      output_.Await();
    }
    Store();
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  static constexpr int kQueries = 64 * P::kWarpgroups;
  static constexpr int kColumns = CeilDiv(P::kValueSize, 16) * 16;
  using TileQ = SharedTile<T, 64, CeilDiv(P::kHeadSize, 16) * 16, true>;
  using TileK = SharedTile<T, P::kKeys, CeilDiv(P::kHeadSize, 16) * 16, true>;
  using TileV = SharedTile<T, P::kKeys, kColumns, true>;
  // How many tiles ahead the ring is filled. The stages that are left, but for the two in use, let
  // the warpgroups drift apart.
  static constexpr int kAhead = (P::kStages - 1) / 2;

  HVM_INLINE static u32 Stage(Index tile) { return u32(tile) % P::kStages; }
  HVM_INLINE static int Phase(Index tile) { return u32(tile) / P::kStages % 2; }

  HVM_INLINE TileQ Q() const { return {SharedMemory() + warp_ / 4 * TileQ::kBytes}; }
  HVM_INLINE static TileK K(u32 stage) {
    return {SharedMemory() + P::kWarpgroups * TileQ::kBytes +
            stage * (TileK::kBytes + TileV::kBytes)};
  }
  HVM_INLINE static TileV V(u32 stage) { return {K(stage).base + TileK::kBytes}; }
  HVM_INLINE static u64* Full(u32 stage) {
    return reinterpret_cast<u64*>(K(P::kStages).base) + stage;
  }
  HVM_INLINE static u64* Empty(u32 stage) { return Full(P::kStages + stage); }

  HVM_INLINE Index KeyOf(Index tile) const { return first_key_ + tile * P::kKeys; }
  HVM_INLINE Index LastKey(Index query) const {
    const Index last = problem_.Keys() - 1;
    return P::kCausal ? Min(last, query + problem_.Keys() - problem_.Queries()) : last;
  }

  HVM_INLINE void Start() {
    if (ThreadIndex() < P::kStages) {
      InitBarrier(Full(ThreadIndex()), 128);
      InitBarrier(Empty(ThreadIndex()), 4 * P::kWarpgroups);
    }
    SyncBlock();
    WaitForPredecessor();
    LaunchDependents();
    const Index first = query_ - warp_ % 4 * 16;
    Fill<128>(Q(), problem_.Queries() - first, Index(P::kHeadSize), [&](int row, int column) {
      return problem_.ReadQ(batch_, head_, first + row, column);
    });
    CommitCopies();
    const auto span = VisibleKeys<kQueries, P::kKeys>(problem_, batch_, head_, query_ - warp_ * 16);
    first_key_ = span.begin;
    tiles_ = CeilDiv(Max<Index>(span.end - span.begin, 0), P::kKeys);
    HVM_NO_UNROLL
    for (int tile = 0; tile < kAhead; ++tile) Request(tile);
    CommitCopies();
    WaitForCopies<1>();
    FenceForWarpgroupMma();
    SyncBlock();
  }

  // Fills a stage with this tile, if there is one and it is this warpgroup's turn.
  HVM_INLINE void Request(Index tile) const {
    if (tile >= tiles_ || u32(tile) % P::kWarpgroups != warp_ / 4) return;
    if (tile >= P::kStages) WaitAtBarrier(Empty(Stage(tile)), Phase(tile) ^ 1);
    const Index key = KeyOf(tile);
    const Index left = P::kWholeKeys ? P::kKeys : problem_.Keys() - key;
    Fill<128>(K(Stage(tile)), left, Index(P::kHeadSize), [&](int row, int column) {
      return problem_.ReadK(batch_, head_, key + row, column);
    });
    Fill<128>(V(Stage(tile)), left, Index(P::kValueSize), [&](int row, int column) {
      return problem_.ReadV(batch_, head_, key + row, column);
    });
    ArriveAfterCopies(Full(Stage(tile)));
  }

  template <bool kFirst>
  HVM_INLINE void Step(Index tile) {
    WaitAtBarrier(Full(Stage(tile)), Phase(tile));
    FenceForWarpgroupMma();
    BeginProducts();
    Score(tile);
    if constexpr (!kFirst) Weigh(tile - 1);
    Request(tile + kAhead);
    const auto bias = ReadBias(KeyOf(tile));
    WaitForWarpgroupMmas<kFirst ? 0 : 1>();
    scores_.Hold();
    Mask(KeyOf(tile), bias);
    const Pack<f32, 2> rescale = softmax_.Exponentiate(scores_, P::kBiased ? 1 : f32(P::kScale));
    if constexpr (!kFirst) {
      scores_.Hold();
      output_.Await();
      ArriveAsWarp(Empty(Stage(tile - 1)));
      output_.ForEachPair([&](int half, int, int, f32& first, f32& second) {
        first *= rescale[half], second *= rescale[half];
      });
      scores_.Hold();
    }
    HVM_LANES(P::kKeys / 16) weights_[l] = HeldOperand<T>(scores_, l);
  }

  HVM_INLINE void BeginProducts() {
    HVM_LANES(P::kKeys / 4) Pin(weights_[l / 4][l % 4]);
    output_.Hold();
    BeginWarpgroupMmas();
  }

  HVM_INLINE void Score(Index tile) {
    const TileK keys = K(Stage(tile));
    WarpgroupMma<T, P::kKeys, /*kAdds=*/false>(scores_.blocks[0], Q().Chunk(0, 0),
                                               keys.Chunk(0, 0));
    HVM_UNROLL
    for (int chunk = 2; chunk < TileQ::kChunks; chunk += 2) {
      WarpgroupMma<T, P::kKeys>(scores_.blocks[0], Q().Chunk(0, chunk), keys.Chunk(0, chunk));
    }
    CommitWarpgroupMmas();
  }

  HVM_INLINE void Weigh(Index tile) { StartMultiplyingHeld(output_, weights_, V(Stage(tile)), 0); }

  HVM_INLINE Sums<16, P::kKeys> ReadBias(Index key) const {
    Sums<16, P::kKeys> bias;
    if constexpr (P::kBiased) {
      bias.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
        const auto read = [&](Index at) {
          return problem_.ReadBias(batch_, head_, Min(query_ + row, problem_.Queries() - 1),
                                   P::kWholeKeys ? at : Min(at, problem_.Keys() - P::kBiasLanes));
        };
        const auto pair = read(key + column);
        first = pair[0];
        second = P::kBiasLanes == 2 ? pair[P::kBiasLanes - 1] : read(key + column + 1)[0];
      });
    }
    return bias;
  }

  HVM_INLINE void Mask(Index key, const Sums<16, P::kKeys>& bias) {
    if constexpr (P::kBiased) {
      ForEachTask(repeat<P::kKeys / 8, 4>(), 0, [&](int, int j, int i) {
        scores_.blocks[0][j][i] = scores_.blocks[0][j][i] * f32(P::kScale) + bias.blocks[0][j][i];
      });
    }
    if ((P::kCausal || !P::kWholeKeys) && key + P::kKeys - 1 > LastKey(query_)) {
      scores_.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
        if (key + column > LastKey(query_ + row)) first = -Infinity();
        if (key + column + 1 > LastKey(query_ + row)) second = -Infinity();
      });
    }
  }

  HVM_INLINE void Store() {
    const Pack<f32, 2> inverse = softmax_.InverseSums();
    output_.ForEachPair([&](int half, int row, int column, f32 first, f32 second) {
      if (query_ + row >= problem_.Queries() || column >= P::kValueSize) return;
      const auto finish = problem_.Write(batch_, head_, query_ + row, column);
      finish(Pack<f32, 2>{first * inverse[half], second * inverse[half]});
    });
  }

  const P& problem_;
  const int warp_ = WarpIndex();
  Index batch_, head_, first_key_, tiles_;
  Index query_;  // This warp's first.
  Sums<16, P::kKeys> scores_;
  Pack<u32, 4> weights_[P::kKeys / 16] = {};  // The last tile's, as tensor cores take them.
  Sums<16, kColumns> output_;
  OnlineSoftmax softmax_;
};

}  // namespace hvm::kernel
