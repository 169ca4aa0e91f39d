// Attention with an online softmax. A task takes a block of one head's queries through all the
// keys.
//
// Everything is transposed, so that each query keeps to one vector lane: the softmax then needs no
// reduction across lanes, and K and V are multiplied in the order in which they are read.
#pragma once

#include "compiler/kernels/cpu/run.hpp"
#include "compiler/kernels/cpu/tile_product.hpp"

namespace hvm::kernel {

template <typename P>
class Attention {
 public:
  static HVM_INLINE void Run(const P& problem, i64 query_block, i64 head, i64 batch, void* memory) {
    const i64 query = query_block * kQueries;
    const int queries = StepSize(query, kQueries, problem.Queries());
    Attention task(problem, *static_cast<Scratch*>(memory), batch, head, query, queries);

    task.Start();
    const i64 visible = P::kCausal ? task.LastKey(queries - 1) + 1 : problem.Keys();
    for (i64 key = 0; key < visible; key += P::kKeys) {
      const int keys = StepSize(key, P::kKeys, visible);
      task.Score(key, keys);
      task.Weigh(keys);
      task.AddValues(key, keys);
    }
    task.Finish();
  }

 private:
  using ScoreProduct = TileProduct<P::kLanes, P::kVectors, P::kTileRows, P::kFeatures, 1>;
  using ValueProduct = TileProduct<P::kLanes, P::kVectors, P::kTileRows, 1, P::kFeatures>;
  static constexpr int kQueries = ScoreProduct::kWidth;

  // kFeatures is even, and holds a head of either size.
  struct Scratch {
    f32 q[P::kFeatures][kQueries];
    f32 out[P::kFeatures][kQueries];
    f32 scores[P::kKeys][kQueries];
    f32 max[kQueries];
    f32 sum[kQueries];
    f32 rows[P::kKeys][P::kFeatures];  // Of K, then of V. The first also stages Q and the output.
  };
  static_assert(sizeof(Scratch) == P::kScratchBytes);

  HVM_INLINE Attention(const P& problem, Scratch& scratch, i64 batch, i64 head, i64 query,
                       int queries)
      : problem_(problem),
        scratch_(scratch),
        batch_(batch),
        head_(head),
        query_(query),
        queries_(queries) {}

  // The last key that the block's query `i` sees under a causal mask.
  HVM_INLINE i64 LastKey(int i) const { return query_ + i + problem_.Keys() - problem_.Queries(); }

  HVM_INLINE void Start() {
    // Padding is multiplied too, and what was left there might be slow to multiply.
    __builtin_memset(&scratch_, 0, sizeof(Scratch));
    HVM_LANES(kQueries) scratch_.max[l] = -Infinity();
    f32* const row = scratch_.rows[0];
    for (int i = 0; i < queries_; ++i) {
      HVM_RUNS(P, Q)::Read(problem_, row, 0, P::kHeadSize, batch_, head_, query_ + i);
      HVM_LANES(P::kHeadSize) scratch_.q[l][i] = row[l];
    }
  }

  HVM_INLINE void Score(i64 key, int keys) {
    for (int j = 0; j < keys; ++j) {
      HVM_RUNS(P, K)::Read(problem_, scratch_.rows[j], 0, P::kHeadSize, batch_, head_, key + j);
    }
    ScoreProduct::Run(scratch_.rows[0], scratch_.q[0], scratch_.scores[0], keys, P::kHeadSize,
                      false, scratch_.q[0]);

    f32 bias[kQueries] = {};
    for (int j = 0; j < keys; ++j) {
      if constexpr (P::kBiased) {
        HVM_RUNS(P, Bias)::Read(problem_, bias, query_, queries_, batch_, head_, key + j);
      }
      f32* const scores = scratch_.scores[j];
      const int blind = P::kCausal ? int(Max<i64>(key + j - LastKey(0), 0)) : 0;
      HVM_LANES(kQueries) {
        scores[l] = Select(l < blind, -Infinity(), scores[l] * f32(P::kScale) + bias[l]);
      }
    }
  }

  // Turns the scores into weights, and rescales what came before to the new maxima.
  HVM_INLINE void Weigh(int keys) {
    auto max = LoadPack<kQueries>(scratch_.max);
    for (int j = 0; j < keys; ++j) HVM_LANES(kQueries) max[l] = Max(scratch_.scores[j][l], max[l]);

    Pack<f32, kQueries> shift;
    Pack<f32, kQueries> decay;
    Pack<f32, kQueries> sum;
    HVM_LANES(kQueries) {
      shift[l] = Select(max[l] == -Infinity(), 0.0F, max[l]);
      decay[l] = Exp(scratch_.max[l] - shift[l]);
      sum[l] = scratch_.sum[l] * decay[l];
    }
    for (int j = 0; j < keys; ++j) {
      f32* const scores = scratch_.scores[j];
      HVM_LANES(kQueries) {
        scores[l] = Exp(scores[l] - shift[l]);
        sum[l] += scores[l];
      }
    }
    for (int d = 0; d < P::kValueSize; ++d) HVM_LANES(kQueries) scratch_.out[d][l] *= decay[l];
    StorePack(scratch_.max, max);
    StorePack(scratch_.sum, sum);
  }

  HVM_INLINE void AddValues(i64 key, int keys) {
    for (int j = 0; j < keys; ++j) {
      HVM_RUNS(P, V)::Read(problem_, scratch_.rows[j], 0, P::kValueSize, batch_, head_, key + j);
    }
    ValueProduct::Run(scratch_.rows[0], scratch_.scores[0], scratch_.out[0], P::kValueSize, keys,
                      true, scratch_.scores[0]);
  }

  HVM_INLINE void Finish() {
    f32* const row = scratch_.rows[0];
    for (int i = 0; i < queries_; ++i) {
      const f32 scale = scratch_.sum[i] == 0 ? 0 : 1 / scratch_.sum[i];
      HVM_LANES(P::kValueSize) row[l] = scratch_.out[l][i] * scale;
      HVM_RUNS(P, Out)::Write(problem_, row, 0, P::kValueSize, batch_, head_, query_ + i);
    }
  }

  const P& problem_;
  Scratch& scratch_;
  i64 batch_;
  i64 head_;
  i64 query_;
  int queries_;
};

}  // namespace hvm::kernel
