// Where chunked_scan.cuh keeps things in shared memory, for the kernel and its schedule alike.
#pragma once

#include "compiler/kernels/cuda/matmul/layouts.hpp"

namespace hvm::kernel::layout {

inline constexpr int kScanChunk = 16;  // Tokens. A warp has as many rows of the state.
inline constexpr int kScanPitch = TransposedSumPitch(kScanChunk);
inline constexpr int kScanSquareBytes = kScanChunk * RowBytes(2 * kScanChunk);

// What a warp works out for its chunk, and its scratch.
struct alignas(16) ScanChunk {
  char solve[kScanSquareBytes];  // Tiles of two-byte floats.
  char scores[kScanSquareBytes];
  float scratch[kScanChunk][kScanPitch];
  // For each token.
  float log_decay[kScanChunk], rate[kScanChunk], query_factor[kScanChunk], key_factor[kScanChunk];
  float reads[kScanChunk], recalls[kScanChunk], writes[kScanChunk];
};

// Each of two stages has the queries, keys and values of a chunk for each warp.
struct Scan {
  int keys, values, stage_bytes, chunks, end;
};
constexpr Scan OfScan(int warps, int key_size) {
  const int tokens = warps * kScanChunk;
  const int keys = tokens * RowBytes(2 * key_size);
  const int stage_bytes = 2 * keys + tokens * RowBytes(2 * warps * kScanChunk);
  return {keys, 2 * keys, stage_bytes, 2 * stage_bytes,
          2 * stage_bytes + warps * int(sizeof(ScanChunk))};
}

}  // namespace hvm::kernel::layout
