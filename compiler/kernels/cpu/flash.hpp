// A block of queries on its way through the keys, with an online softmax. It lives in scratch.
//
// Everything is transposed, so that each query keeps to one vector lane: the softmax then needs no
// reduction across lanes, and K and V are multiplied in the order in which they are read.
//
// Problem: kLanes, kVectors, kTileRows, kKeys, kHeadSize, kValueSize, and kFeatures, which is even
// and holds a head of either size.
#pragma once

#include "compiler/kernels/cpu/tile_product.hpp"

namespace hvm::kernel {

template <typename P>
class Flash {
 public:
  static constexpr int kQueries = P::kLanes * P::kVectors;

  // read(i, to) gives query i.
  HVM_INLINE void Start(int queries, const auto& read) {
    // Padding is multiplied too, and what was left there might be slow to multiply.
    __builtin_memset(this, 0, sizeof(*this));
    HVM_LANES(kQueries) max_[l] = -Infinity();
    for (int i = 0; i < queries; ++i) {
      read(i, rows_[0]);
      HVM_LANES(P::kHeadSize) q_[l][i] = rows_[0][l];
    }
  }

  // Takes in up to kKeys more. adjust(j, products) turns key j's product with each query into a
  // score.
  HVM_INLINE void Attend(int keys, const auto& read_key, const auto& adjust,
                         const auto& read_value) {
    for (int j = 0; j < keys; ++j) read_key(j, rows_[j]);
    Product::Run(Keys{rows_[0], P::kHeadSize}, q_[0], scores_[0], keys, false, q_[0]);
    for (int j = 0; j < keys; ++j) adjust(j, scores_[j]);
    Weigh(keys);
    for (int j = 0; j < keys; ++j) read_value(j, rows_[j]);
    Product::Run(TransposedValues{rows_[0], keys}, scores_[0], out_[0], P::kValueSize, true,
                 scores_[0]);
  }

  // term(i, maximum) is a further term of query i's sum, which has no value.
  HVM_INLINE void AddToSums(int queries, const auto& term) {
    for (int i = 0; i < queries; ++i) sum_[i] += term(i, max_[i]);
  }

  // write(i, from) takes the result of query i.
  HVM_INLINE void Finish(int queries, const auto& write) {
    for (int i = 0; i < queries; ++i) {
      const f32 scale = sum_[i] == 0 ? 0 : 1 / sum_[i];
      HVM_LANES(P::kValueSize) rows_[0][l] = out_[l][i] * scale;
      write(i, rows_[0]);
    }
  }

 private:
  using Product = TileProduct<FloatDot, P::kLanes, P::kVectors, P::kTileRows>;
  using Keys = StridedRows<f32, P::kFeatures>;
  using TransposedValues = StridedRows<f32, 1, P::kFeatures>;

  // Turns the scores into weights, and rescales what came before to the new maxima.
  HVM_INLINE void Weigh(int keys) {
    auto max = LoadPack<kQueries>(max_);
    for (int j = 0; j < keys; ++j) HVM_LANES(kQueries) max[l] = Max(scores_[j][l], max[l]);

    Pack<f32, kQueries> shift;
    Pack<f32, kQueries> decay;
    Pack<f32, kQueries> sum;
    HVM_LANES(kQueries) {
      shift[l] = Select(max[l] == -Infinity(), 0.0F, max[l]);
      decay[l] = Exp(max_[l] - shift[l]);
      sum[l] = sum_[l] * decay[l];
    }
    for (int j = 0; j < keys; ++j) {
      f32* const scores = scores_[j];
      HVM_LANES(kQueries) {
        scores[l] = Exp(scores[l] - shift[l]);
        sum[l] += scores[l];
      }
    }
    for (int d = 0; d < P::kValueSize; ++d) HVM_LANES(kQueries) out_[d][l] *= decay[l];
    StorePack(max_, max);
    StorePack(sum_, sum);
  }

  f32 q_[P::kFeatures][kQueries];
  f32 out_[P::kFeatures][kQueries];
  f32 scores_[P::kKeys][kQueries];
  f32 max_[kQueries];
  f32 sum_[kQueries];
  f32 rows_[P::kKeys][P::kFeatures];  // Of K, then of V. The first also stages Q and the output.
};

}  // namespace hvm::kernel
