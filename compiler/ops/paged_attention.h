// Causal attention over a KV cache that lies in pages, for a ragged batch of sequences.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::ops {

inline constexpr int kMaxPagedHeadSize = 512;

struct KvCacheLayout {
  DType dtype;  // f32, f16 or bf16. A GPU multiplies in this type.
  int64_t layers;
  int64_t kv_heads;
  int64_t head_size;       // A multiple of 8, and at most kMaxPagedHeadSize.
  int64_t page_size = 16;  // A power of two, and at least 16.
};

// [pages, layers, key or value, kv_heads, page_size, head_size]
ir::TensorType KvCacheType(const ir::Dim& pages, const KvCacheLayout& layout);

// Where a step's T tokens, of B sequences, belong. schema/step.h says what each holds.
// All are inputs of the graph.
struct PagedBatch {
  ir::Value* cache;       // Of a KvCacheType. It is written in place.
  ir::Value* slots;       // i32[T]
  ir::Value* page_table;  // i32[B, W]
  ir::Value* lengths;     // i32[B]
  ir::Value* starts;      // i32[B + 1], or null if each sequence has one token.
};

struct PagedAttentionOptions {
  int64_t layer = 0;    // Its part of the cache.
  double scale = 1;     // Of the scores.
  int64_t window = 0;   // The most keys that a token sees, its own included. 0 is no limit.
  double soft_cap = 0;  // Unless 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  // f32[H], or null: each head's score of one more key, whose value is zero.
  ir::Value* sinks = nullptr;
};

// "paged_attention" stores k and v, rounded to the cache's type, and then attends from each token
// to those of its sequence up to itself. H is a multiple of the cache's kv_heads, and query head h
// uses the keys and values of head h / (H / kv_heads).
//   q [T, H, D]   k [T, kv_heads, D]   v [T, kv_heads, D]   ->   [T, H, D], of q's type
// What computes q, k and v, such as slices and a rotary embedding, is fused into it. A slot or a
// page that is out of range gives a meaningless result, but never an access outside the cache.
ir::Value* PagedAttention(ir::Value* q, ir::Value* k, ir::Value* v, const PagedBatch& batch,
                          const PagedAttentionOptions& options);

// The node's operands. Its attributes are the options, by their names. If it has "sinks", they are
// one more operand, the last.
enum PagedOperand : uint8_t {
  kPagedQueries,
  kPagedKeys,
  kPagedValues,
  kPagedCache,
  kPagedSlots,
  kPagedTable,
  kPagedLengths,
  kPagedStarts,  // May be missing.
};

}  // namespace hvm::ops
