// Depthwise convolution, channels last. A strip of kPixels neighbours along the last spatial axis
// keeps its sums in registers, for kLanes channels, and reads each input once for all the pixels
// that share it. The other spatial axes count as one, of rows. A task takes some strips of a row.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"

namespace hvm::kernel {

template <typename P>
class Depthwise {
 public:
  static HVM_INLINE void Run(const P& problem, i64 block, i64 row, i64 image) {
    const i64 begin = block * P::kBlockPixels;
    const i64 end = Min<i64>(begin + P::kBlockPixels, problem.Columns());
    for (i64 first = begin; first < end; first += P::kPixels) {
#pragma GCC unroll 1
      for (i64 channel = 0; channel < P::kChannels; channel += P::kLanes) {
        // The last vector overlaps the one before it, and writes the same values again.
        Strip(problem, image, row, first, Min<i64>(channel, P::kChannels - P::kLanes));
      }
    }
  }

 private:
  using Lanes = Vector<f32, P::kLanes>;
  static constexpr int kSpan = (P::kPixels - 1) * P::kStride + (P::kWidth - 1) * P::kDilation + 1;

  static HVM_INLINE void Strip(const P& problem, i64 image, i64 row, i64 first, i64 channel) {
    Lanes sums[P::kPixels] = {};
#pragma GCC unroll 1
    for (int down = 0; down < P::kHeight; ++down) {
      const f32* const taps = problem.weight + down * P::kWidth * P::kChannels + channel;
#pragma GCC unroll 256
      for (int across = 0; across < kSpan; ++across) {
        const auto x = problem.X(image, row, down, first * P::kStride + across, channel, 0);
#pragma GCC unroll 16
        for (int pixel = 0; pixel < P::kPixels; ++pixel) {
          const int reach = across - pixel * P::kStride;
          const int tap = reach / P::kDilation;
          if (reach < 0 || reach % P::kDilation != 0 || tap >= P::kWidth) continue;
          sums[pixel] +=
              LoadVector<P::kLanes>(x.lanes) * LoadVector<P::kLanes>(taps + tap * P::kChannels);
        }
      }
    }

    Pack<f32, P::kLanes> results[P::kPixels];
#pragma GCC unroll 16
    for (int pixel = 0; pixel < P::kPixels; ++pixel) StoreVector(results[pixel].lanes, sums[pixel]);
#pragma GCC unroll 1
    for (int pixel = 0; pixel < StepSize(first, P::kPixels, problem.Columns()); ++pixel) {
      problem.Y(image, row, first + pixel, channel, 0)(results[pixel]);
    }
  }
};

}  // namespace hvm::kernel
