// What the templates of a decoder's anchors are told on either target. See anchor_views.h.
#pragma once

#include <optional>

#include "compiler/codegen/problem_writer.h"
#include "compiler/fusion/fused.h"

namespace hvm::codegen {

struct PagedAttentionView {
  explicit PagedAttentionView(const fusion::Fused& fused);

  // Adds what compiler/kernels/common/pages.hpp reads.
  void AddPages(ProblemWriter& writer) const;
  // How many QueryTiles of this many rows there are for each head of the cache.
  ir::Dim Tiles(int64_t rows) const;

  ir::Shape query_extents() const { return {tokens, kv_heads * group, head_size}; }
  ir::Shape key_extents() const { return {tokens, kv_heads, head_size}; }

  const fusion::Fused& fused;
  const ir::Value& cache;
  bool has_sinks;
  bool ragged;  // Or else each sequence has one token.
  ir::Dim tokens, sequences;
  int64_t kv_heads, head_size;
  int64_t group;           // The query heads for each head of the cache.
  fusion::Reader q, k, v;  // At {token, head, feature}.
  fusion::Writer out;      // Likewise.
};

// An RMS norm of each head of the queries and of the keys, which paged attention may absorb.
struct HeadNormView {
  // All are at {token, head, feature}.
  struct Operand {
    fusion::Reader x;  // What the norm reads for that head.
    fusion::Reader
        after;  // Attention's operand, in terms of fusion::kAnchorResult: one over the head's RMS.
  };

  // Nothing, unless the group's norm is such a one.
  static std::optional<HeadNormView> Of(const PagedAttentionView& attention);

  double epsilon;
  Operand q, k;
};

struct SampleView {
  explicit SampleView(const fusion::Fused& fused);

  // Adds what compiler/kernels/common/sampler.hpp reads, with logits in vectors of at most
  // `max_lanes`.
  void AddSampler(ProblemWriter& writer, int max_lanes) const;

  const fusion::Fused& fused;
  ir::Dim sequences;
  int64_t vocabulary;
};

}  // namespace hvm::codegen
