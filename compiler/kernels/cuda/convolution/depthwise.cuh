// Depthwise convolution in two dimensions, channels last. A thread makes kPixels neighbours of one
// row, for kLanes channels. It holds their filters in registers, which it fills before the kernel
// ahead of it ends, and reads each input once for all the pixels that share it.
//
// Problem: the constants that this reads, Tasks(), Rows(), Columns(), ReadX(image, row, tap row,
// padded column, channel), Write(image, row, column, channel), and `weight`: [tap][channel].
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Depthwise(const P& problem) {
  using Index = typename P::Index;
  using Vector = Pack<f32, P::kLanes>;
  constexpr int kVectors = P::kChannels / P::kLanes;
  constexpr int kSpan = (P::kPixels - 1) * P::kStride + (P::kWidth - 1) * P::kDilation + 1;

  const Index task = Index(BlockIndex()) * P::kThreads + ThreadIndex();
  const Index strips = CeilDiv(problem.Columns(), P::kPixels);
  const Index strip = Quotient<Index>(task, kVectors);
  const Index line = Quotient(strip, strips);
  const Index channel = Remainder<Index>(task, kVectors) * P::kLanes;
  const Index first = Remainder(strip, strips) * P::kPixels;
  const Index row = Remainder(line, problem.Rows());
  const Index image = Quotient(line, problem.Rows());

  const auto filters = MakeArray<P::kHeight * P::kWidth>(
      [&](int tap) { return LoadPack<P::kLanes>(problem.weight + tap * P::kChannels + channel); });
  LaunchDependents();
  WaitForPredecessor();
  if (task >= problem.Tasks()) return;

  // A pixel beyond the edge reads for the last one inside it, and is never finished.
  const Index last = problem.Columns() - 1;
  const auto stores = MakeArray<P::kPixels>(
      [&](int pixel) { return problem.Write(image, row, Min(first + pixel, last), channel); });
  Vector sums[P::kPixels] = {};
  ForEachTask(repeat<P::kHeight, kSpan>(), 0, [&](int, int down, int across) {
    const Index column =
        Min(first * P::kStride + across, last * P::kStride + (P::kWidth - 1) * P::kDilation);
    const Vector x = problem.ReadX(image, row, down, column, channel);
    ForEachTask(repeat<P::kPixels, P::kWidth>(), 0, [&](int, int pixel, int tap) {
      if (pixel * P::kStride + tap * P::kDilation != across) return;
      HVM_LANES(P::kLanes) sums[pixel][l] += x[l] * Widen(filters[down * P::kWidth + tap][l]);
    });
  });
  HVM_LANES(P::kPixels) if (first + l <= last) stores[l](sums[l]);
}

}  // namespace hvm::kernel
