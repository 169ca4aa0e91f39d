// Where each matmul template keeps things in shared memory, in bytes. Kernels take their addresses
// from these functions, and schedules the size of their launches.
#pragma once

namespace hvm::kernel::layout {

// Of K, in one row of an operand's tile: the width of the swizzle.
inline constexpr int kStepBytes = 128;
// The most stages that each kind of ring has barriers for.
inline constexpr int kMaxTileStages = 8;
inline constexpr int kMaxWeightStages = 15;
// Each stage has a full and an empty barrier. A weight ring has one more, for its consumers.
inline constexpr int kBarrierBytes = 8;
inline constexpr int kTileBarrierBytes = 2 * kMaxTileStages * kBarrierBytes;
inline constexpr int kWeightBarrierBytes = 2 * (kMaxWeightStages + 1) * kBarrierBytes;
inline constexpr int kSumBytes = 4;

constexpr int Larger(int a, int b) { return a > b ? a : b; }
constexpr int AlignedForTma(int bytes) { return (bytes + 127) / 128 * 128; }

// A row of a SharedTile: swizzled if it is one step, and else padded to an odd number of chunks.
constexpr int RowBytes(int bytes) { return bytes == kStepBytes ? bytes : (bytes / 16 | 1) * 16; }

// Floats in a row of partial sums. The padding spreads a warp's stores over the banks.
constexpr int SumPitch(int columns) { return columns + 8; }
constexpr int TransposedSumPitch(int columns) { return columns + 4; }

// A slot of a tile ring holds one step of A and of B.
constexpr int SlotBytes(int m, int n) { return (m + n) * kStepBytes; }

// matmul.cuh. The ring comes first, and the sums take its place after the main loop. With split-K
// they lie apart, since another block may send its sums while this one's ring is in use.
struct Tiled {
  int sums, barriers, end;
};
constexpr int TiledSumBytes(int m, int n, int warps_k) {
  return warps_k * m * SumPitch(n) * kSumBytes;
}
constexpr Tiled OfTiled(int m, int n, int slots, int warps_k, int splits, bool has_producers) {
  const int ring = slots * SlotBytes(m, n);
  const int sums = splits > 1 ? ring : 0;
  const int barriers = Larger(ring, sums + TiledSumBytes(m, n, warps_k));
  return {sums, barriers, barriers + (has_producers ? kTileBarrierBytes : 0)};
}

// persistent_matmul.cuh: the ring, a patch of sums for each consumer warp, a barrier for each
// team's turn, and the ring's barriers.
inline constexpr int kPersistentWarps = 8;
inline constexpr int kPatchBytes = 16 * 64 * kSumBytes;
struct Persistent {
  int patches, turns, barriers, end;
};
constexpr Persistent OfPersistent(int m, int n, int slots) {
  const int patches = slots * SlotBytes(m, n);
  const int turns = patches + kPersistentWarps * kPatchBytes;
  const int barriers = turns + 2 * kBarrierBytes;
  return {patches, turns, barriers, barriers + kTileBarrierBytes};
}

// gemv.cuh: the barriers, each warp's sums, a panel of two-byte tokens, and then the weight ring.
struct Gemv {
  int sums, panel, ring;
};
constexpr Gemv OfGemv(int tokens, int n, int warps, int panel_columns) {
  const int panel = kWeightBarrierBytes + warps * tokens * TransposedSumPitch(n) * kSumBytes;
  return {kWeightBarrierBytes, panel, AlignedForTma(panel + tokens * RowBytes(2 * panel_columns))};
}

// normed_matmul.cuh: the barriers, each token's scale, each column's gain, the slots that tokens
// stream through, and then the weight ring. The sums take the slots' place.
inline constexpr int kNormedSlots = 4;
struct Normed {
  int scales, gains, slots, ring;
};
constexpr int NormedSlotBytes(int tokens, int steps) {
  return tokens * RowBytes(steps * kStepBytes);
}
constexpr Normed OfNormed(int tokens, int n, int k, int steps) {
  const int gains = kWeightBarrierBytes + tokens * kSumBytes;
  const int slots = gains + k * kSumBytes;
  const int sums = steps * tokens * TransposedSumPitch(n) * kSumBytes;
  return {kWeightBarrierBytes, gains, slots,
          AlignedForTma(slots + Larger(kNormedSlots * NormedSlotBytes(tokens, steps), sums))};
}

// quantized_matmul.cuh: every stage's rows, which keeps the alignment of their swizzle, and then
// every stage's weights. The sums take the place of both. The last two arguments are the bytes of
// one group of K in a row of A, and in a column of B.
struct Quantized {
  int stage_bytes, weights, end;
};
constexpr Quantized OfQuantized(int m, int n, int warps_k, int stages, int row, int column) {
  const int rows = warps_k * m * RowBytes(row);
  const int stage_bytes = rows + warps_k * n * column;
  return {stage_bytes, stages * rows,
          Larger(stages * stage_bytes, warps_k * m * TransposedSumPitch(n) * kSumBytes)};
}

}  // namespace hvm::kernel::layout
