// Depthwise convolution, channels last. A thread makes a strip of kPixels neighbours along the last
// spatial axis, for kLanes channels, and reads each input once for all the pixels that share it.
// The other spatial axes count as one, of rows. A block's threads take the same strip of
// neighbouring rows, so most of their loads hit in L1.
//
// With kHeld, a thread keeps its whole filter in registers, which it fills before the kernel ahead
// of it ends. Otherwise it loops over the filter's rows, and so has the registers for a long strip.
//
// Problem: the constants that this reads, Tasks(), Rows(), Columns(), ReadX(image, row, tap row,
// padded column, channel), Write(image, row, column, channel), and `weight`: [tap][channel].
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

template <typename P>
class Depthwise {
 public:
  HVM_INLINE explicit Depthwise(const P& problem) : problem_(problem) {
    Index rest = task_;
    const auto digit = [&](Index base) {
      const Index value = Remainder(rest, base);
      rest = Quotient(rest, base);
      return value;
    };
    channel_ = digit(P::kSlab / P::kLanes) * P::kLanes;
    row_ = digit(problem.Rows());
    channel_ += digit(P::kChannels / P::kSlab) * P::kSlab;
    first_ = digit(CeilDiv(problem.Columns(), P::kPixels)) * P::kPixels;
    image_ = rest;
  }

  HVM_INLINE void Run() {
    if constexpr (P::kHeld) {
      const auto filter = MakeArray<P::kHeight>([&](int down) { return FilterRow(down); });
      if (!Start()) return;
      const auto stores = MakeArray<P::kPixels>([&](int pixel) { return StartStore(pixel); });
      HVM_LANES(P::kHeight) AddRow(l, filter[l]);
      HVM_LANES(P::kPixels) if (Inside(l)) stores[l](sums_[l]);
    } else {
      if (!Start()) return;
      HVM_NO_UNROLL
      for (int down = 0; down < P::kHeight; ++down) AddRow(down, FilterRow(down));
      HVM_LANES(P::kPixels) if (Inside(l)) StartStore(l)(sums_[l]);
    }
  }

 private:
  using Index = typename P::Index;
  using Vector = Pack<f32, P::kLanes>;
  static constexpr int kReach = (P::kWidth - 1) * P::kDilation;
  static constexpr int kSpan = (P::kPixels - 1) * P::kStride + kReach + 1;

  // Says whether this thread has a strip.
  HVM_INLINE bool Start() const {
    LaunchDependents();
    WaitForPredecessor();
    return task_ < problem_.Tasks();
  }

  HVM_INLINE Index Last() const { return problem_.Columns() - 1; }
  HVM_INLINE bool Inside(int pixel) const { return P::kWhole || first_ + pixel <= Last(); }

  HVM_INLINE auto FilterRow(int down) const {
    return MakeArray<P::kWidth>([&](int tap) {
      const int place = down * P::kWidth + tap;
      return LoadPack<P::kLanes>(problem_.weight + place * P::kChannels + channel_);
    });
  }

  // A pixel beyond the edge reads for the last one inside it, and is never finished.
  HVM_INLINE auto StartStore(int pixel) const {
    return problem_.Write(image_, row_, Inside(pixel) ? first_ + pixel : Last(), channel_);
  }

  template <typename Taps>
  HVM_INLINE void AddRow(int down, const Taps& taps) {
    HVM_UNROLL
    for (int across = 0; across < kSpan; ++across) {
      const Index column = first_ * P::kStride + across;
      const Vector x = problem_.ReadX(image_, row_, down, column, channel_);
      HVM_UNROLL
      for (int tap = 0; tap < P::kWidth; ++tap) {
        const int start = across - tap * P::kDilation;
        const int pixel = start / P::kStride;
        if (start < 0 || start % P::kStride != 0 || pixel >= P::kPixels) continue;
        HVM_LANES(P::kLanes) sums_[pixel][l] += x[l] * Widen(taps[tap][l]);
      }
    }
  }

  const P& problem_;
  const Index task_ = Index(BlockIndex()) * P::kThreads + ThreadIndex();
  Index image_, row_, first_, channel_;
  Vector sums_[P::kPixels] = {};
};

}  // namespace hvm::kernel
