// The running maximum and sum of a warp's 16 rows of scores, at four instructions for each score. A
// lane has two of the rows, as in Sums, and sums only its own columns until the end.
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

class OnlineSoftmax {
 public:
  // Turns `scores` into exp(scale * (score - maximum so far)), for a positive scale. Gives the
  // factors by which each row's earlier weights must shrink.
  template <int kKeys>
  HVM_INLINE Pack<f32, 2> Exponentiate(Sums<16, kKeys>& scores, f32 scale) {
    const f32 rate = scale * 1.44269504F;
    Pack<f32, 2> top = maximum_;
    scores.ForEachPair([&](int half, int, int, f32 first, f32 second) {
      top[half] = MaxNumber(top[half], MaxNumber(first, second));
    });
    Pack<f32, 2> rescale, shift;
    HVM_LANES(2) {
      top[l] = AcrossRow(top[l], [](f32 a, f32 b) { return MaxNumber(a, b); });
      // A row with nothing but -inf so far must not give NaN.
      shift[l] = top[l] == -Infinity() ? 0.0F : top[l];
      rescale[l] = Exp2((maximum_[l] - shift[l]) * rate);
      sum_[l] *= rescale[l];
    }
    maximum_ = top;
    if (MaxNumber(Abs(shift[0]), Abs(shift[1])) * rate > kFusedShiftLimit) {
      scores.ForEachPair([&](int half, int, int, f32& first, f32& second) {
        first -= shift[half], second -= shift[half];
      });
      shift = {};
    }
    scores.ForEachPair([&](int half, int, int, f32& first, f32& second) {
      first = Exp2(first * rate - shift[half] * rate);
      second = Exp2(second * rate - shift[half] * rate);
      sum_[half] += first + second;
    });
    return rescale;
  }

  // 0 for a row that saw no key.
  HVM_INLINE Pack<f32, 2> InverseSums() const {
    Pack<f32, 2> inverse;
    HVM_LANES(2) {
      const f32 sum = AcrossRow(sum_[l], [](f32 a, f32 b) { return a + b; });
      inverse[l] = sum == 0 ? 0.0F : FastDiv(1.0F, sum);
    }
    return inverse;
  }

 private:
  // One FMA both scales and shifts a score, but it takes the scaled shift rounded. Up to this
  // exponent, that moves a weight by under a tenth of f16's rounding.
  static constexpr f32 kFusedShiftLimit = 1024;

  Pack<f32, 2> maximum_ = {-Infinity(), -Infinity()};
  Pack<f32, 2> sum_ = {};
};

}  // namespace hvm::kernel
