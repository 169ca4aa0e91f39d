// A warp's 16 queries on their way through the keys, with an online softmax. Where the keys are
// split, each warp or block makes a part of the result, and the parts are merged by their maxima
// and sums.
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

template <typename T, int kValueSize, Core kCore = kSame<T, f32> ? Core::kFma : Core::kMma>
class Flash {
 public:
  static constexpr int kColumns = CeilDiv(kValueSize, 16) * 16;
  // In shared memory, a row of a part is its kColumns values and then its maximum and its sum.
  static constexpr int kPitch = kColumns + 8;

  template <int kLanes>
  struct Part {
    Pack<f32, kLanes> values;
    f32 maximum, sum;

    HVM_INLINE Pack<f32, kLanes> Normalized() const {
      const f32 inverse = sum == 0 ? 0.0F : FastDiv(1.0F, sum);
      Pack<f32, kLanes> result;
      HVM_LANES(kLanes) result[l] = values[l] * inverse;
      return result;
    }
  };

  // q[q_row...] * k[k_row...]'
  template <int kKeys, typename Q, typename K>
  HVM_INLINE static Sums<16, kKeys> Products(Q q, int q_row, K k, int k_row) {
    return MultiplyRows<kCore, kKeys>(q, q_row, k, k_row);
  }

  // Takes in the keys that have these scores, and whose values are v[v_row...].
  template <int kKeys, typename V>
  HVM_INLINE void Attend(Sums<16, kKeys> scores, V v, int v_row) {
    Exponentiate(scores);
    MultiplyHeld<kCore>(output_, scores, v, v_row);
    AddToSums(scores);
  }

  // Stores the first kRows rows of this warp's part.
  template <int kRows = 16>
  HVM_INLINE void Share(f32* part) {
    output_.ForEachPair([&](int, int row, int column, f32 first, f32 second) {
      if (row < kRows) StorePack(part + row * kPitch + column, Pack<f32, 2>{first, second});
    });
    HVM_LANES(2) {
      f32 sum = sum_[2 * l];
      if constexpr (kCore == Core::kFma) sum = AcrossRow(sum, [](f32 a, f32 b) { return a + b; });
      const int row = 8 * l + Lane() / 4;
      if (Lane() % 4 == 0 && row < kRows) {
        StorePack(part + row * kPitch + kColumns, Pack<f32, 2>{maximum_[l], sum});
      }
    }
  }

  // Some columns of one row, from kParts parts of kRows rows each. `row` is in the first.
  template <int kParts, int kRows, int kLanes>
  HVM_INLINE static Part<kLanes> Merge(const f32* row, int column) {
    Part<kLanes> total = {{}, -Infinity(), 0};
    HVM_LANES(kParts) total.maximum = MaxNumber(total.maximum, row[l * kRows * kPitch + kColumns]);
    HVM_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const f32* from = row + part * kRows * kPitch;
      const f32 weight = kParts == 1 ? 1.0F : FastExp(from[kColumns] - Shift(total.maximum));
      const auto values = LoadPack<kLanes>(from + column);
      total.sum += weight * from[kColumns + 1];
      HVM_LANES(kLanes) total.values[l] += weight * values[l];
    }
    return total;
  }

 private:
  // What to subtract before exp. A row with nothing but -inf so far must not give NaN.
  HVM_INLINE static f32 Shift(f32 maximum) { return maximum == -Infinity() ? 0.0F : maximum; }

  // Turns scores into weights relative to the maximum so far, and rescales what went before.
  template <int kKeys>
  HVM_INLINE void Exponentiate(Sums<16, kKeys>& scores) {
    f32 maximum[2] = {maximum_[0], maximum_[1]};
    scores.ForEachPair([&](int half, int, int, f32 first, f32 second) {
      maximum[half] = MaxNumber(maximum[half], MaxNumber(first, second));
    });
    f32 rescale[2];
    HVM_LANES(2) {
      maximum[l] = AcrossRow(maximum[l], [](f32 a, f32 b) { return MaxNumber(a, b); });
      rescale[l] = FastExp(maximum_[l] - Shift(maximum[l]));
      maximum_[l] = maximum[l];
      sum_[2 * l] *= rescale[l];
    }
    scores.ForEachPair([&](int half, int, int, f32& first, f32& second) {
      first = FastExp(first - Shift(maximum[half]));
      second = FastExp(second - Shift(maximum[half]));
    });
    output_.ForEachPair([&](int half, int, int, f32& first, f32& second) {
      first *= rescale[half];
      second *= rescale[half];
    });
  }

  // The sums must be of the weights as they multiplied V, so tensor cores take them too.
  template <int kKeys>
  HVM_INLINE void AddToSums(Sums<16, kKeys>& weights) {
    if constexpr (kCore != Core::kFma) {
      Pack<T, 4 / sizeof(T)> pack;
      HVM_LANES(4 / sizeof(T)) pack[l] = Narrow<T>(1.0F);
      const u32 ones = BitCast<u32>(pack);
      HVM_LANES(kKeys / kSliceColumns<T>) Mma<T>(sum_, HeldOperand<T>(weights, l), ones, ones);
    } else {
      weights.ForEachPair(
          [&](int half, int, int, f32 first, f32 second) { sum_[2 * half] += first + second; });
    }
  }

  Sums<16, kColumns> output_;
  f32 maximum_[2] = {-Infinity(), -Infinity()};
  // A block of Sums, whose even columns count. With FMA, they are of this lane's keys alone.
  f32 sum_[4] = {};
};

}  // namespace hvm::kernel
