// A warp's part of a matrix product. Every core leaves its sums in the tensor cores' layout, so
// what comes after a product is written once.
#pragma once

#include "compiler/kernels/cuda/shared_tile.cuh"

namespace hvm::kernel {

enum class Core { kFma, kMma, kWarpgroupMma };

HVM_INLINE int Lane() { return ThreadIndex() & 31; }

// In each 16 x 8 block, a lane holds two adjacent columns of two rows that are 8 apart. Four
// lanes share the rows: neighbours, as tensor cores have it, or with kSpread every other lane. Then
// each lane reads the same row or column as one of its nearest, and shared memory, which merges
// only such reads, serves a warp's vectors in half the time.
template <int Rows, int Columns, bool kSpread = false>
struct Sums {
  static constexpr int kDown = Rows / 16;
  static constexpr int kAcross = Columns / 8;

  f32 blocks[kDown][kAcross][4] = {};

  // Calls visit(half, row, column, first, second) for each of this lane's pairs of columns. `half`
  // is a constant that tells the two rows of a block apart.
  template <typename Visit>
  HVM_INLINE void ForEachPair(Visit visit) {
    const auto pairs = repeat<kDown, kAcross>() * repeat<2, 1>() * spatial<8, 4>();
    const int lane = kSpread ? (Lane() & 24) | (Lane() & 1) << 2 | (Lane() & 6) >> 1 : Lane();
    ForEachTask(pairs, lane, [&](int turn, int row, int pair) {
      f32* values = blocks[turn / 2 / kAcross][turn / 2 % kAcross] + turn % 2 * 2;
      visit(turn % 2, row, 2 * pair, values[0], values[1]);
    });
  }

  // Waits for the warpgroup's products that are adding to these.
  HVM_INLINE void Await() {
    WaitForWarpgroupMmas<0>();
    Hold();
  }

  // Keeps the compiler from moving any use of these past a warpgroup's fence or wait.
  HVM_INLINE void Hold() {
    ForEachPair([](int, int, int, f32& first, f32& second) { Pin(first), Pin(second); });
  }
};

// `x` of the four lanes that share a row of Sums, combined.
template <typename Combine>
HVM_INLINE f32 AcrossRow(f32 x, Combine combine) {
  x = combine(x, BitCast<f32>(ShuffleXor(BitCast<u32>(x), 1)));
  return combine(x, BitCast<f32>(ShuffleXor(BitCast<u32>(x), 2)));
}

// sums += a[a_row...][slice] * b[b_row...][slice]', where a slice is two chunks of each row.
template <Core kCore, int Rows, int Columns, bool kSpread, typename A, typename B>
HVM_INLINE void MultiplySlice(Sums<Rows, Columns, kSpread>& sums, A a, int a_row, B b, int b_row,
                              int slice) {
  const int lane = Lane();
  if constexpr (kCore == Core::kMma) {
    const auto left = MakeArray<Rows / 16>([&](int i) {
      return LoadMatrices<false>(a.Chunk(a_row + 16 * i + lane % 16, 2 * slice + lane / 16));
    });
    const auto right = MakeArray<Columns / 16>([&](int j) {
      const int row = b_row + 16 * j + lane / 16 * 8 + lane % 8;
      return LoadMatrices<false>(b.Chunk(row, 2 * slice + lane / 8 % 2));
    });
    ForEachTask(repeat<Rows / 16, Columns / 8>(), 0, [&](int, int i, int j) {
      Mma<typename A::Element>(sums.blocks[i][j], left[i], right[j / 2][j % 2 * 2],
                               right[j / 2][j % 2 * 2 + 1]);
    });
  } else {
    HVM_UNROLL
    for (int chunk = 2 * slice; chunk < 2 * slice + 2; ++chunk) {
      sums.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
        const auto left = LoadPack<4>(a.Chunk(a_row + row, chunk));
        const auto right = LoadPack<4>(b.Chunk(b_row + column, chunk));
        const auto next = LoadPack<4>(b.Chunk(b_row + column + 1, chunk));
        HVM_LANES(4) first += left[l] * right[l];
        HVM_LANES(4) second += left[l] * next[l];
      });
    }
  }
}

// a[a_row...] * b[b_row...]', over the whole of their rows.
template <Core kCore, int Columns, typename A, typename B>
HVM_INLINE Sums<16, Columns> MultiplyRows(A a, int a_row, B b, int b_row) {
  Sums<16, Columns> sums;
  if constexpr (kCore == Core::kWarpgroupMma) {
    sums.Hold();
    BeginWarpgroupMmas();
    HVM_LANES(A::kChunks / 2) {
      WarpgroupMma<typename A::Element, Columns>(sums.blocks[0], a.Chunk(a_row / 64 * 64, 2 * l),
                                                 b.Chunk(b_row, 2 * l));
    }
    CommitWarpgroupMmas();
    sums.Await();
  } else {
    HVM_LANES(A::kChunks / 2) MultiplySlice<kCore>(sums, a, a_row, b, b_row, l);
  }
  return sums;
}

template <typename T>
inline constexpr int kSliceColumns = 32 / sizeof(T);

// Slice k of an earlier product, rounded to be the left operand of an Mma. In f32 its even columns
// come first and then its odd ones, which spares a shuffle.
template <typename T, int Inner>
HVM_INLINE Pack<u32, 4> HeldOperand(const Sums<16, Inner>& p, int k) {
  Pack<T, kSliceColumns<T> / 2> left;
  if constexpr (kSame<T, f32>) {
    HVM_LANES(4) left[l] = p.blocks[0][k][l % 2 * 2 + l / 2];
  } else {
    HVM_LANES(8) left[l] = Narrow<T>(p.blocks[0][2 * k + l / 4][l % 4]);
  }
  return BitCast<Pack<u32, 4>>(left);
}

// Starts sums += left * b[b_row...] on a warpgroup, a panel of `b` at a time.
template <int Columns, int kSlices, typename B>
HVM_INLINE void StartMultiplyingHeld(Sums<16, Columns>& sums, const Pack<u32, 4> (&left)[kSlices],
                                     B b, int b_row) {
  constexpr int kWhole = Columns / 64;
  HVM_UNROLL
  for (int k = 0; k < kSlices; ++k) {
    const auto panel = [&](int index) { return b.Chunk(b_row + 16 * k, 8 * index); };
    HVM_LANES(kWhole) WarpgroupMmaDown<64>(sums.blocks[0] + 8 * l, left[k], panel(l));
    if constexpr (Columns % 64 != 0) {
      WarpgroupMmaDown<Columns % 64>(sums.blocks[0] + 8 * kWhole, left[k], panel(kWhole));
    }
  }
  CommitWarpgroupMmas();
}

// sums += p * b[b_row...], where p is an earlier product, still in registers.
template <Core kCore, int Inner, int Columns, typename B>
HVM_INLINE void MultiplyHeld(Sums<16, Columns>& sums, const Sums<16, Inner>& p, B b, int b_row) {
  using T = typename B::Element;
  const int lane = Lane();
  if constexpr (kCore == Core::kWarpgroupMma) {
    auto left = MakeArray<Inner / 16>([&](int k) { return HeldOperand<T>(p, k); });
    HVM_LANES(Inner / 4) Pin(left.items[l / 4][l % 4]);
    sums.Hold();
    BeginWarpgroupMmas();
    StartMultiplyingHeld(sums, left.items, b, b_row);
    sums.Await();
  } else if constexpr (kCore == Core::kMma && kSame<T, f32>) {
    ForEachTask(repeat<Inner / 8, Columns / 8>(), 0, [&](int, int k, int j) {
      const auto right = MakeArray<2>([&](int odd) {
        const int row = b_row + 8 * k + lane % 4 * 2 + odd;
        return BitCast<u32>(b.Chunk(row, 2 * j + lane / 16)[lane / 4 % 4]);
      });
      Mma<T>(sums.blocks[0][j], HeldOperand<T>(p, k), right[0], right[1]);
    });
  } else if constexpr (kCore == Core::kMma) {
    HVM_UNROLL
    for (int k = 0; k < Inner / 16; ++k) {
      const auto left = HeldOperand<T>(p, k);
      HVM_UNROLL
      for (int j = 0; j < Columns / 8; j += 2) {
        const auto right = LoadMatrices<true>(b.Chunk(b_row + 16 * k + lane % 16, j + lane / 16));
        Mma<T>(sums.blocks[0][j], left, right[0], right[1]);
        Mma<T>(sums.blocks[0][j + 1], left, right[2], right[3]);
      }
    }
  } else {
    HVM_UNROLL
    for (int k = 0; k < Inner; ++k) {
      const auto left = MakeArray<2>([&](int half) {
        const u32 mine = BitCast<u32>(p.blocks[0][k / 8][2 * half + k % 2]);
        return BitCast<f32>(Shuffle(mine, lane / 4 * 4 + k % 8 / 2));
      });
      sums.ForEachPair([&](int half, int, int column, f32& first, f32& second) {
        const auto right = LoadPack<2>(b.Chunk(b_row + k, column / 4) + column % 4);
        first += left[half] * right[0];
        second += left[half] * right[1];
      });
    }
  }
}

}  // namespace hvm::kernel
