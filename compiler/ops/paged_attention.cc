#include "compiler/ops/paged_attention.h"

#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"

namespace hvm::ops {

ir::TensorType KvCacheType(const ir::Dim& pages, const KvCacheLayout& layout) {
  if (ir::ComputeType(layout.dtype) != DType::kF32) {
    throw ir::GraphError(
        absl::StrCat("a KV cache holds f32, f16 or bf16, not ", Name(layout.dtype)));
  }
  if (layout.head_size <= 0 || layout.head_size % 8 != 0 || layout.head_size > kMaxPagedHeadSize) {
    throw ir::GraphError(absl::StrCat("the head size is ", layout.head_size,
                                      ", but must be a multiple of 8 and at most ",
                                      kMaxPagedHeadSize));
  }
  if (layout.page_size < 16 || !std::has_single_bit(static_cast<uint64_t>(layout.page_size))) {
    throw ir::GraphError(absl::StrCat("the page size is ", layout.page_size,
                                      ", but must be a power of two from 16 up"));
  }
  return {layout.dtype,
          {pages, layout.layers, 2, layout.kv_heads, layout.page_size, layout.head_size}};
}

ir::Value* PagedAttention(ir::Value* q, ir::Value* k, ir::Value* v, const PagedBatch& batch,
                          const PagedAttentionOptions& options) {
  const ir::Value& cache = *batch.cache;
  if (cache.rank() != 6) {
    throw ir::GraphError("the KV cache must be of a KvCacheType");
  }
  const ir::Dim& kv_heads = cache.dim(3);
  if (q->rank() != 3 || ir::ComputeType(q->dtype()) != DType::kF32 || !q->dim(1).constant() ||
      q->dim(1) % kv_heads != 0) {
    throw ir::GraphError(absl::StrCat("the queries are ", ir::ToString(q->type),
                                      ", but must be floats with a multiple of ",
                                      ir::ToString(kv_heads), " heads"));
  }
  if (options.layer < 0 || options.layer >= cache.dim(1).offset()) {
    throw ir::GraphError(absl::StrCat("there is no layer ", options.layer, " in a KV cache of ",
                                      ir::ToString(cache.dim(1))));
  }
  if (options.window < 0 || options.soft_cap < 0) {
    throw ir::GraphError("attention's window and soft cap must not be negative");
  }
  const ir::Dim& tokens = q->dim(0);
  const ir::Dim sequences = batch.starts ? batch.page_table->dim(0) : tokens;
  RequireType(q, {q->dtype(), {tokens, q->dim(1), cache.dim(5)}}, "the queries");
  RequireType(k, {q->dtype(), {tokens, kv_heads, cache.dim(5)}}, "the keys");
  RequireType(v, {q->dtype(), {tokens, kv_heads, cache.dim(5)}}, "the values");
  RequireType(batch.slots, {DType::kI32, {tokens}}, "the cache slots");
  RequireType(batch.page_table, {DType::kI32, {sequences, batch.page_table->dim(-1)}},
              "the page table");
  RequireType(batch.lengths, {DType::kI32, {sequences}}, "the lengths");
  q->graph->RequireLessEqual(1, cache.dim(0), "the KV cache must have a page");
  q->graph->RequireLessEqual(1, batch.page_table->dim(1), "the page table must have a column");

  ir::Node node = {
      .op = "paged_attention",
      .attributes = {{"layer", options.layer},
                     {"scale", options.scale},
                     {"window", options.window},
                     {"soft_cap", options.soft_cap}},
      .operands = {q, k, v, batch.cache, batch.slots, batch.page_table, batch.lengths}};
  if (batch.starts) {
    RequireType(batch.starts, {DType::kI32, {sequences + 1}}, "the starts");
    node.operands.push_back(batch.starts);
  }
  if (options.sinks != nullptr) {
    RequireType(options.sinks, {DType::kF32, {q->dim(1)}}, "the sinks");
    node.operands.push_back(options.sinks);
    node.attributes["sinks"] = int64_t{1};
  }
  return q->graph->AddNode(std::move(node), {q->type})->result();
}

}  // namespace hvm::ops
