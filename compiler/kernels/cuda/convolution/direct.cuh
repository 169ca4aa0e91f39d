// Direct convolution on tensor cores, channels last, for groups too narrow to fill a matmul's tile.
//
// A block takes a slab of groups and a few strips of pixels along the last spatial axis; the other
// spatial axes count as one, of rows. For each row of the filter, it copies the inputs under each
// strip to shared memory once, and every tap across reads them there at its own offset.
//
// A warp multiplies one bundle: a group, or those that share a 16-byte chunk. Each group of a
// bundle has a product of its own with the others' channels masked. Zero weights would not do,
// since they would spread a NaN.
//
// Problem: Element, the constants that this reads, Strips(), Rows(), Columns(), ReadX(image, row,
// tap row, padded column, channel) with kInputs channels to a group, Write(image, row, column,
// channel), and `weight`: [slab][tap row][bundle][slice][column block] of mma's B fragments.
#pragma once

#include "compiler/kernels/cuda/convolution/layouts.hpp"
#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

template <typename P>
class DirectConvolution {
 public:
  HVM_INLINE explicit DirectConvolution(const P& problem) : problem_(problem) {}

  HVM_INLINE void Run() const {
    HVM_LANES(P::kStages) LoadFilterRow(l, l);
    const auto strips = MakeArray<P::kWarpStrips>([&](int i) { return FindStrip(i); });
    LaunchDependents();
    WaitForPredecessor();
    HVM_LANES(P::kStages) {
      LoadInputs(strips, l, l);
      CommitCopies();
    }

    WarpSums sums;
    HVM_NO_UNROLL
    for (int down = 0, stage = 0; down < P::kHeight; ++down) {
      WaitForCopies<P::kStages - 1>();
      SyncBlock();
      Multiply(sums, stage);
      if (down + P::kStages < P::kHeight) {
        SyncBlock();
        LoadFilterRow(stage, down + P::kStages);
        LoadInputs(strips, stage, down + P::kStages);
      }
      CommitCopies();
      if (++stage == P::kStages) stage = 0;
    }

    SyncBlock();
    ShareSums(sums);
    SyncBlock();
    HVM_LANES(P::kWarpStrips) Store(strips[l]);
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  static_assert(sizeof(T) == 2);
  static constexpr layout::Bundle kBundle = layout::OfBundle(P::kInputs, P::kOutputs, P::kWidth);
  static constexpr int kWarps = P::kWarpsM * P::kWarpsN;
  static constexpr int kStrips = kWarps * P::kWarpStrips;
  static constexpr int kWarpPixels = kStrips * P::kPixels / P::kWarpsM;
  static constexpr int kSpan = (P::kPixels - 1) * P::kStride + (P::kWidth - 1) * P::kDilation + 1;
  static constexpr layout::Direct kLayout =
      layout::OfDirect(kBundle, P::kWarpsN, kStrips, P::kPixels, kSpan, P::kStages);
  static constexpr int kSlabInputs = P::kWarpsN * kBundle.groups * P::kInputs;
  static constexpr int kSlabOutputs = P::kWarpsN * kBundle.groups * P::kOutputs;
  static constexpr int kSlabs = CeilDiv(P::kGroups, P::kWarpsN* kBundle.groups);
  using WarpSums = Sums<kWarpPixels, 8 * kBundle.groups * kBundle.blocks>;

  // Each warp loads and stores kWarpStrips of the block's strips.
  struct Strip {
    int place;  // Among the block's.
    Index image, row, first;
    Index pixels;  // That are left in its row. None, if it lies beyond the last strip.
  };

  // The inputs under a strip, as a tile. It is padded rather than swizzled, so that a tap is a
  // constant offset.
  struct Patch {
    using Element = T;
    static constexpr int kRows = kSpan;
    static constexpr int kChunk = 8;
    static constexpr int kChunks = kSlabInputs / kChunk;

    char* base;

    HVM_INLINE T* Chunk(int row, int chunk) const {
      return reinterpret_cast<T*>(base + row * kLayout.pixel_bytes + 16 * chunk);
    }
  };

  HVM_INLINE Strip FindStrip(int turn) const {
    const int place = turn * kWarps + warp_;
    const Index index = Index(BlockIndex() / kSlabs) * kStrips + place;
    const Index inside = Min(index, problem_.Strips() - 1);
    const Index across = CeilDiv(problem_.Columns(), P::kPixels);
    const Index line = Quotient(inside, across);
    const Index first = Remainder(inside, across) * P::kPixels;
    return {place, Quotient(line, problem_.Rows()), Remainder(line, problem_.Rows()), first,
            index == inside ? problem_.Columns() - first : 0};
  }

  HVM_INLINE static char* Stage(int stage) { return SharedMemory() + stage * kLayout.stage_bytes; }

  HVM_INLINE void LoadFilterRow(int stage, int down) const {
    constexpr int kChunks = P::kWarpsN * kBundle.filter_bytes / 16;
    const T* const row = problem_.weight + Index(slab_ * P::kHeight + down) * kChunks * 8;
    ForEachTask(cover<kChunks, 1, 32 * kWarps>(), Worker<32 * kWarps>(), [&](int, int chunk, int) {
      CopyAsync(Stage(stage) + kLayout.filter + 16 * chunk, row + 8 * chunk, true);
    });
  }

  HVM_INLINE void LoadInputs(const Array<Strip, P::kWarpStrips>& strips, int stage,
                             int down) const {
    const int first = slab_ * kSlabInputs;
    constexpr int kChannels = P::kGroups * P::kInputs;
    const int channels = kChannels % kSlabInputs == 0 ? kSlabInputs : kChannels - first;
    HVM_LANES(P::kWarpStrips) {
      const Strip& strip = strips[l];
      const Patch patch = {Stage(stage) + strip.place * kSpan * kLayout.pixel_bytes};
      Fill<32>(patch, kSpan, channels, [&](int column, int channel) {
        return problem_.ReadX(strip.image, strip.row, down, strip.first * P::kStride + column,
                              first + channel);
      });
    }
  }

  // Where a pixel's first tap is among the patches. It is linear in the bits of `pixel`.
  HVM_INLINE static int PixelOffset(u32 pixel) {
    return (pixel / P::kPixels * kSpan + pixel % P::kPixels * P::kStride) * kLayout.pixel_bytes;
  }

  // K runs over a row's taps, and then over the bundle's chunks.
  HVM_INLINE static int ChunkOffset(int chunk) {
    return chunk / kBundle.chunks * P::kDilation * kLayout.pixel_bytes +
           chunk % kBundle.chunks * 16;
  }

  HVM_INLINE int Bundle() const { return u32(warp_) % P::kWarpsN; }
  HVM_INLINE int FirstPixel() const { return u32(warp_) / P::kWarpsN * kWarpPixels; }

  HVM_INLINE void Multiply(WarpSums& sums, int stage) const {
    const char* const inputs =
        Stage(stage) + PixelOffset(FirstPixel() + Lane() % 16) + Bundle() * kBundle.chunks * 16;
    const u32* const filter = reinterpret_cast<const u32*>(Stage(stage) + kLayout.filter +
                                                           Bundle() * kBundle.filter_bytes);
    const int lane_group = Lane() % 4 * 2 / P::kInputs;
    HVM_UNROLL
    for (int slice = 0; slice < kBundle.slices; ++slice) {
      const auto right = MakeArray<WarpSums::kAcross>([&](int block) {
        return LoadPack<2>(filter + ((slice * WarpSums::kAcross + block) * 32 + Lane()) * 2);
      });
      const bool whole = 2 * slice + 1 < P::kWidth * kBundle.chunks;
      const int offset =
          whole && Lane() >= 16 ? ChunkOffset(2 * slice + 1) : ChunkOffset(2 * slice);
      HVM_UNROLL
      for (int i = 0; i < WarpSums::kDown; ++i) {
        const Pack<u32, 4> shared = LoadMatrices<false>(inputs + offset + PixelOffset(16 * i));
        HVM_UNROLL
        for (int block = 0; block < WarpSums::kAcross; ++block) {
          const bool own = kBundle.groups == 1 || lane_group == block / kBundle.blocks;
          Pack<u32, 4> left;
          HVM_LANES(4) left[l] = own && (whole || l < 2) ? shared[l] : 0;
          Mma<T>(sums.blocks[i][block], left, right[block][0], right[block][1]);
        }
      }
    }
  }

  HVM_INLINE static f32* Sum(int pixel, int channel) {
    return reinterpret_cast<f32*>(SharedMemory()) + pixel * kLayout.sum_pitch + channel;
  }

  HVM_INLINE void ShareSums(WarpSums sums) const {
    sums.ForEachPair([&](int, int row, int column, f32 first, f32 second) {
      const int group = Bundle() * kBundle.groups + u32(column) / (8 * kBundle.blocks);
      const int output = u32(column) % (8 * kBundle.blocks);
      f32* const to = Sum(FirstPixel() + row, group * P::kOutputs + output);
      if constexpr (P::kOutputs % 2 == 0) {
        if (output < P::kOutputs) StorePack(to, Pack<f32, 2>{first, second});
      } else {
        if (output < P::kOutputs) to[0] = first;
        if (output + 1 < P::kOutputs) to[1] = second;
      }
    });
  }

  // A task beyond an edge reads for the last one inside it, and is never finished.
  HVM_INLINE void Store(const Strip& strip) const {
    using Tasks = cover<P::kPixels, kSlabOutputs / P::kLanes, 32>;
    constexpr int kBatch = Tasks::kTurns < 4 ? Tasks::kTurns : 4;
    constexpr int kLast = P::kGroups * P::kOutputs - P::kLanes;
    const auto channel = [&](Task task) { return slab_ * kSlabOutputs + task.column * P::kLanes; };
    HVM_NO_UNROLL
    for (int turn = 0; turn < Tasks::kTurns; turn += kBatch) {
      const auto stores = MakeArray<kBatch>([&](int i) {
        const Task task = Tasks::At(Lane(), turn + i);
        const Index column = Min<Index>(strip.first + task.row, problem_.Columns() - 1);
        return problem_.Write(strip.image, strip.row, column, Min(channel(task), kLast));
      });
      HVM_LANES(kBatch) {
        const Task task = Tasks::At(Lane(), turn + l);
        if (task.row >= Min<Index>(P::kPixels, strip.pixels) || channel(task) > kLast) continue;
        const int pixel = strip.place * P::kPixels + task.row;
        stores[l](LoadPack<P::kLanes>(Sum(pixel, task.column * P::kLanes)));
      }
    }
  }

  const P& problem_;
  const int warp_ = WarpIndex();
  const int slab_ = BlockIndex() % kSlabs;
};

}  // namespace hvm::kernel
