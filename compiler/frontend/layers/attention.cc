#include "compiler/frontend/layers/attention.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/layers/linear.h"
#include "compiler/frontend/layers/rope.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/heads.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/ops/views.h"

namespace hvm::hf {

using ir::Value;

namespace {

Value* AttendGatedHeads(const Module& self, Value* all, Step& step,
                        const AttentionOptions& options) {
  const Heads heads = Heads::FromConfig(self.config());
  const int64_t count = heads.queries + (2 * heads.keys);
  Value* by_head = ops::Reshape(all, {all->dim(0), heads.queries + count, heads.size});
  Value* qkv = ops::View("skip_gates", by_head, {all->dim(0), count, heads.size},
                         [&](const ir::Position& at) {
                           return ir::Position{at[0], at[1] + ir::Min(at[1], heads.queries), at[2]};
                         });
  Value* y = AttendHeads(self, ops::Flatten(qkv, 1), step, options);
  return ops::Mul(y, ops::Sigmoid(ops::Flatten(ops::Slice(by_head, 1, 1, heads.queries, 2), 1)));
}

}  // namespace

Heads Heads::FromConfig(const Json& config) {
  constexpr int64_t kMaxHeads = 1024;
  const Json queries = config["num_attention_heads"];
  const Json keys = config["num_key_value_heads"].Or(queries);
  const int64_t size = config["head_dim"] ? config["head_dim"].Size()
                                          : config["hidden_size"].Size() / queries.Size();
  if (queries.Size() > kMaxHeads) {
    throw ir::GraphError(absl::StrCat("there are ", queries.Size(),
                                      " attention heads, but the limit is ", kMaxHeads));
  }
  if (queries.Size() % keys.Size() != 0) keys.Fail("which does not divide the number of heads");
  if (size == 0 || size % 8 != 0 || size > ops::kMaxPagedHeadSize) {
    throw ir::GraphError(absl::StrCat("the head size is ", size, "; only multiples of 8 up to ",
                                      ops::kMaxPagedHeadSize, " are supported"));
  }
  return {queries.Size(), keys.Size(), size};
}

Value* SelfAttention(const Module& self, Value* x, Step& step, const AttentionOptions& options) {
  const Heads heads = Heads::FromConfig(self.config());
  const int64_t width = heads.queries * heads.size;
  Value* qkv = MergedLinear({{self["q_proj"], options.gated ? 2 * width : width},
                             {self["k_proj"], heads.keys * heads.size},
                             {self["v_proj"], heads.keys * heads.size}},
                            x, options.qkv_bias);
  Value* y = (options.gated ? AttendGatedHeads : AttendHeads)(self, qkv, step, options);
  return Linear(self[options.names.output], y, x->dim(-1).offset(), options.output_bias);
}

Value* AttendHeads(const Module& self, Value* qkv, Step& step, const AttentionOptions& options) {
  const Heads heads = Heads::FromConfig(self.config());
  self.Enter(*qkv->graph);
  const auto split = [&](int64_t first, int64_t count) {
    return ops::Reshape(ops::Slice(qkv, 1, first * heads.size, count * heads.size),
                        {qkv->dim(0), count, heads.size});
  };
  // Queries and keys stay together, so that one kernel normalises both.
  Value* qk = split(0, heads.queries + heads.keys);
  if (options.head_norms) {
    qk = RmsNormOfHeads({{self[options.names.query_norm], heads.queries},
                         {self[options.names.key_norm], heads.keys}},
                        qk, *options.head_norms);
  }
  self.Enter(*qkv->graph);
  const auto prepare = [&](int64_t first, int64_t count, const char* norm) {
    Value* part = ops::Slice(qk, 1, first, count);
    if (options.projection_norms) {
      Value* whole = ops::Slice(qkv, 1, first * heads.size, count * heads.size);
      part = ops::Reshape(RmsNorm(self[norm], whole), part->type.shape);
      self.Enter(*qkv->graph);
    }
    return options.rope != nullptr ? Rotate(part, options.rope) : part;
  };
  Value* q = prepare(0, heads.queries, options.names.query_norm);
  if (options.query_scale != nullptr) q = ops::Mul(q, ops::Cast(options.query_scale, q->dtype()));
  Value* k = prepare(heads.queries, heads.keys, options.names.key_norm);
  Value* v = split(heads.queries + heads.keys, heads.keys);
  Value* sinks =
      options.sinks ? self.WideParameter(*qkv->graph, "sinks", {heads.queries}) : nullptr;
  Value* y = step.Attend(q, k, v,
                         {.scale = options.scale.value_or(1 / std::sqrt(heads.size)),
                          .window = options.window,
                          .causal = options.causal,
                          .soft_cap = options.soft_cap,
                          .sinks = sinks});
  return ops::Reshape(y, {qkv->dim(0), heads.queries * heads.size});
}

Value* BidirectionalAttention(const Module& query, const Module& key, const Module& value, Value* x,
                              Value* bias) {
  const int64_t hidden = x->dim(-1).offset();
  const Json heads = query.config()["num_attention_heads"];
  if (hidden % heads.Size() != 0) heads.Fail("which does not divide the hidden size");
  const int64_t head_size = hidden / heads.Size();
  Value* qkv = MergedLinear({{query, hidden}, {key, hidden}, {value, hidden}}, x, true);
  const auto part = [&](int64_t i) {
    return ops::SplitHeads(ops::Slice(qkv, 2, i * hidden, hidden), heads.Size());
  };
  Value* q = part(0);
  Value* k = part(1);
  Value* v = part(2);
  return ops::MergeHeads(ops::Attend(q, k, v, bias, 1 / std::sqrt(head_size), /*causal=*/false));
}

bool Slides(const Module& layer, bool by_rule) {
  const Json types = layer.config()["layer_types"];
  if (!types) return by_rule;
  const std::vector<Json> items = types.Items();
  if (std::ssize(items) != layer.config()["num_hidden_layers"].Size())
    types.Fail("not one for each layer");
  const Json& type = items[layer.layer()];
  if (type.Text() != "sliding_attention" && type.Text() != "full_attention") type.Refuse();
  return type.Text() == "sliding_attention";
}

int64_t Window(const Module& layer, bool slides) {
  return Slides(layer, slides) ? layer.config()["sliding_window"].Size() : 0;
}

}  // namespace hvm::hf
