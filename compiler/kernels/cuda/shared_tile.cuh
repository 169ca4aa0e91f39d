// A tile of an operand in shared memory, and how a block fills one.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

namespace hvm::kernel {

// Rows of 16-byte chunks, laid out so that one chunk of eight successive rows touches every bank:
// rows of 128 bytes are swizzled, as Hopper's tensor cores expect, and others are padded.
// With kPanels, longer rows are cut into swizzled panels of 128 bytes, one after another.
template <typename T, int Rows, int Columns, bool kPanels = false>
struct SharedTile {
  using Element = T;
  static constexpr int kRows = Rows;
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kChunks = Columns / kChunk;
  static constexpr bool kSwizzled = kChunks == 8 || kPanels;
  static constexpr int kPitch = kSwizzled ? CeilDiv(kChunks, 8) * 8 : kChunks | 1;
  static constexpr int kBytes = Rows * kPitch * 16;

  char* base;

  HVM_INLINE T* Chunk(int row, int chunk) const {
    if constexpr (kPanels) row += chunk / 8 * Rows, chunk %= 8;
    const int index = kSwizzled ? row * 8 + (chunk ^ (row & 7)) : row * kPitch + chunk;
    return reinterpret_cast<T*>(base + index * 16);
  }
};

template <typename T>
inline constexpr bool kIsAddress = false;
template <typename T>
inline constexpr bool kIsAddress<Address<T>> = true;

// Fills `tile` from the corner of a matrix that has `rows` and `columns` left, and with zeros
// beyond them. `read(row, column)` gives either a chunk's Address, which is copied in the
// background, or a Pack of values, which are converted now. With `kDown`, neighbouring threads take
// neighbouring rows, which suits a matrix that is stored by columns.
template <int kThreads, bool kDown = false, typename Tile, typename Index, typename Read>
HVM_INLINE void Fill(Tile tile, Index rows, Index columns, Read read) {
  using T = typename Tile::Element;
  using Result = decltype(read(0, 0));
  const auto fill_chunk = [&](int row, int chunk) {
    const int column = chunk * Tile::kChunk;
    if constexpr (kIsAddress<Result>) {
      const Address<T> from = read(row, column);
      CopyAsync(tile.Chunk(row, chunk), from.pointer,
                from.present & (row < rows) & (column < columns));
    } else {
      constexpr int kLanes = sizeof(Result) / sizeof(f32);
      Pack<T, Tile::kChunk> values;
      HVM_UNROLL
      for (int i = 0; i < Tile::kChunk; i += kLanes) {
        const Result part = row < rows && column + i < columns ? read(row, column + i) : Result{};
        HVM_LANES(kLanes) values[i + l] = Narrow<T>(part[l]);
      }
      StorePack(tile.Chunk(row, chunk), values);
    }
  };
  if constexpr (kDown) {
    ForEachTask(cover<Tile::kChunks, Tile::kRows, kThreads>(), Worker<kThreads>(),
                [&](int, int chunk, int row) { fill_chunk(row, chunk); });
  } else {
    ForEachTask(cover<Tile::kRows, Tile::kChunks, kThreads>(), Worker<kThreads>(),
                [&](int, int row, int chunk) { fill_chunk(row, chunk); });
  }
}

}  // namespace hvm::kernel
