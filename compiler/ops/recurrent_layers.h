// The operators of a decoder's recurrent layers, for a ragged batch of sequences. Each carries a
// state of a fixed size from token to token, in f32, and from step to step in a slot of pages.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// Where the state of a step's B sequences is. schema/step.h says what each holds. All are inputs of
// the graph. A page that is out of range gives a meaningless result, but no access outside `cache`.
struct SlotBatch {
  ir::Value* cache;            // f32[pages, floats in a page]. It is written in place.
  ir::Value* pages;            // i32[B, slots * pages in a slot]
  ir::Value* snapshot_tokens;  // i32[B, snapshots]
  ir::Value* starts;           // i32[B + 1], or null if each sequence has one token.
};

// The floats that an operator keeps in a slot. They come in rows, which must not straddle pages.
struct StateSize {
  int64_t rows;
  int64_t row;
};

// "short_conv": a causal depthwise convolution along each sequence, whose last tap multiplies the
// token's own input. It keeps the latest K - 1 inputs, from the float `offset` of a slot on.
//   x [T, C]   taps [K, C]   ->   [T, C], of x's type
ir::Value* ShortConv(ir::Value* x, ir::Value* taps, const SlotBatch& batch, int64_t offset);
// These throw GraphError for operands that the operator does not take.
StateSize StateOfShortConv(const ir::Value* x, const ir::Value* taps);

// H is a multiple of G, and head h uses the queries and keys of group h / (H / G).
struct Scanned {
  ir::Value* q;          // [T, G, Dk]
  ir::Value* k;          // [T, G, Dk]
  ir::Value* v;          // [T, H, Dv]
  ir::Value* log_decay;  // f32[T, H], at most 0.
  ir::Value* rate;       // f32[T, H]
};

struct ScanOptions {
  bool delta_rule = false;
  double scale = 1;
  double key_epsilon = -1;   // Unless negative, q and k are each divided by sqrt(|x|^2 + this).
  double head_epsilon = -1;  // Unless negative, that of an RMS norm of each head of the result.
};

// "gated_scan": linear attention with a decay. Each head has a matrix S [Dv, Dk], and for each
// token
//   S = exp(log_decay) S
//   S = S + rate (v - S k) k'   with the delta rule, as in Gated DeltaNet, and otherwise
//   S = S + rate v k'           as in Mamba-2, where q is C and k is B
//   y = scale S q               [T, H, Dv], of v's type
ir::Value* GatedScan(const Scanned& x, const ScanOptions& options, const SlotBatch& batch,
                     int64_t offset);
StateSize StateOfGatedScan(const Scanned& x);

// Both nodes' operands are the cache, those above, and the rest of the SlotBatch. Their attributes
// are "offset" and the options, by their names.
inline constexpr int kSlotCache = 0;
enum ShortConvOperand : uint8_t { kConvInputs = 1, kConvTaps, kConvEnd };
enum ScanOperand : uint8_t {
  kScanQueries = 1,
  kScanKeys,
  kScanValues,
  kScanLogDecay,
  kScanRate,
  kScanEnd,
};

}  // namespace hvm::ops
