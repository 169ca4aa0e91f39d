#include "compiler/frontend/decoder/decoder.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/ops/sample.h"
#include "compiler/ops/views.h"
#include "schema/language_model.h"

namespace hvm::hf {
namespace {

using ir::Dim;
using ir::Value;
namespace names = schema::decoder;

// The factor is not rounded to x's type.
Value* Scale(Value* x, const ir::Expr& factor) {
  return ops::Map("scale", {x}, x->dtype(),
                  [&](const std::vector<ir::Expr>& e) { return e[0] * factor; });
}

class Step {
 public:
  Step(const DecoderSpec& spec, Layers& layers, DType stored, ir::Graph& graph)
      : spec_(spec), layers_(layers), stored_(stored), graph_(graph) {}

  void Build() {
    const bool prefill = graph_.name() == names::kPrefill;
    const Dim sequences = Dim::Symbol("sequences", {1, names::kMaxSequences});
    const Dim tokens = prefill ? Dim::Symbol("tokens", {1, names::kMaxTokens}, 128) : sequences;
    const Dim width = Dim::Symbol("table_width", {1, ir::kUnbounded}, 16);
    const ops::KvCacheLayout layout{stored_, std::ssize(spec_.layers), spec_.kv_heads,
                                    spec_.head_size, kPageSize};
    Value* ids = Tokens(Integers(names::kTokens, {tokens}));
    Value* positions = Integers(names::kPositions, {tokens});
    Value* starts = Integers(names::kStarts, {sequences + 1});
    batch_ = {graph_.AddInput(names::kKvCache,
                              ops::KvCacheType(Dim::Symbol("pages", {1, ir::kUnbounded}), layout)),
              Integers(names::kCacheSlots, {tokens}),
              Integers(names::kPageTable, {sequences, width}),
              Integers(names::kLengths, {sequences}), prefill ? starts : nullptr};

    Value* x = spec_.gpt2 ? Gpt2(ids, positions) : Llama(ids, positions);
    if (prefill) x = ops::Gather(x, LastTokens(starts, sequences), 0);
    Value* logits = Logits(x);

    const ops::Sampled sampled = ops::Sample(
        logits,
        {graph_.AddInput(names::kSamplingReals,
                         {DType::kF32, {sequences, int64_t{names::kRealColumns}}}),
         Integers(names::kSamplingIntegers, {sequences, int64_t{names::kIntegerColumns}}),
         batch_.lengths,
         Integers(names::kTokenCounts,
                  {Dim::Symbol("count_rows", {1, names::kMaxSequences}), spec_.vocabulary})});
    graph_.AddOutput(names::kNextTokens, sampled.tokens);
    graph_.AddOutput(names::kLogProbabilities, sampled.log_probabilities);
    graph_.AddOutput(names::kLogits, logits);
  }

 private:
  Value* Integers(const char* name, const ir::Shape& shape) {
    return graph_.AddInput(name, {DType::kI32, shape});
  }

  // A negative token stands for one that the step before left on the device.
  Value* Tokens(Value* given) {
    Value* previous = Integers(names::kPreviousTokens, {names::kMaxSequences});
    return graph_.Define(
        "resolve_tokens", {given, previous}, given->type,
        [](const auto& in, const ir::Position& at) {
          const ir::Expr token = in[0](at);
          const ir::Expr earlier =
              ir::Bind(!token, names::kMaxSequences, "", [&](const Dim& i) { return in[1]({i}); });
          return ir::Select(ir::Less(token, ir::Integer(0, DType::kI32)), earlier, token);
        });
  }

  Value* LastTokens(Value* starts, const Dim& sequences) {
    return graph_.Define("last_tokens", {starts}, {DType::kI32, {sequences}},
                         [](const auto& in, const ir::Position& at) {
                           return in[0]({at[0] + 1}) - ir::Integer(1, DType::kI32);
                         });
  }

  Value* Normalize(Value* x, const std::string& name) {
    return layers_.Normalize(x, name, spec_.norm, spec_.epsilon);
  }

  // `count` heads of the merged projection, from head `first`.
  Value* Heads(Value* qkv, int64_t first, int64_t count) const {
    Value* part = ops::Slice(qkv, 1, first * spec_.head_size, count * spec_.head_size);
    return ops::Reshape(part, {qkv->dim(0), count, spec_.head_size});
  }

  // The heads of the queries and then those of the keys.
  Value* QueriesAndKeys(Value* qkv) const { return Heads(qkv, 0, spec_.heads + spec_.kv_heads); }

  // `turns` is null if there is no rotary embedding.
  Value* Attend(Value* qk, Value* qkv, int64_t layer, Value* turns) {
    const auto turned = [&](int64_t first, int64_t count) {
      Value* heads = ops::Slice(qk, 1, first, count);
      return turns != nullptr ? Rotate(heads, turns) : heads;
    };
    Value* q = turned(0, spec_.heads);
    Value* k = turned(spec_.heads, spec_.kv_heads);
    Value* v = Heads(qkv, spec_.heads + spec_.kv_heads, spec_.kv_heads);
    const DecoderSpec::Layer& own = spec_.layers[layer];
    Value* y =
        ops::PagedAttention(q, k, v, batch_, {layer, own.scale, own.window, spec_.score_cap});
    return ops::Reshape(y, {qkv->dim(0), spec_.heads * spec_.head_size});
  }

  Value* LlamaAttention(Value* x, const std::string& name, int64_t layer, Value* turns) {
    const int64_t kv_size = spec_.kv_heads * spec_.head_size;
    Value* qkv = layers_.Linear(x,
                                {{name + "q_proj", spec_.heads * spec_.head_size},
                                 {name + "k_proj", kv_size},
                                 {name + "v_proj", kv_size}},
                                spec_.qkv_bias);
    Value* qk = QueriesAndKeys(qkv);
    if (spec_.head_norms) {
      qk = layers_.NormalizeHeads(
          qk, {{name + "q_norm", spec_.heads}, {name + "k_norm", spec_.kv_heads}}, spec_.norm,
          spec_.epsilon);
    }
    graph_.SetSources({name.substr(0, name.size() - 1)});
    Value* y = Attend(qk, qkv, layer, turns);
    return layers_.Linear(y, {{name + "o_proj", spec_.hidden}}, spec_.output_bias);
  }

  Value* GatedMlp(Value* x, const std::string& name) {
    const int64_t size = spec_.intermediate;
    Value* y = layers_.GatedLinear(x, {name + "gate_proj", size}, {name + "up_proj", size},
                                   spec_.mlp_bias, spec_.activation);
    return layers_.Linear(y, {{name + "down_proj", spec_.hidden}}, spec_.mlp_bias);
  }

  Value* Llama(Value* ids, Value* positions) {
    Value* global_turns = spec_.global_rotary.Turns(positions);
    Value* local_turns = spec_.local_rotary.Turns(positions);
    Value* x = layers_.Embed(ids, "embed_tokens", spec_.vocabulary, spec_.hidden);
    // Gemma was trained with the factor in the model's own type.
    if (spec_.scales_embedding) x = Scale(x, ir::Cast(ir::Float(std::sqrt(spec_.hidden)), stored_));
    for (int64_t i = 0; i < std::ssize(spec_.layers); ++i) {
      const std::string name = absl::StrCat("layers.", i, ".");
      Value* y = LlamaAttention(Normalize(x, name + "input_layernorm"), name + "self_attn.", i,
                                spec_.layers[i].window > 0 ? local_turns : global_turns);
      x = ops::Add(x, spec_.post_norms ? Normalize(y, name + "post_attention_layernorm") : y);
      y = Normalize(
          x, name + (spec_.post_norms ? "pre_feedforward" : "post_attention") + "_layernorm");
      y = GatedMlp(y, name + "mlp.");
      x = ops::Add(x, spec_.post_norms ? Normalize(y, name + "post_feedforward_layernorm") : y);
    }
    return x;
  }

  Value* Gpt2(Value* ids, Value* positions) {
    Value* x = layers_.Embed(ids, "wte", spec_.vocabulary, spec_.hidden);
    x = ops::Add(x, layers_.Embed(positions, "wpe", spec_.context, spec_.hidden));
    for (int64_t i = 0; i < std::ssize(spec_.layers); ++i) {
      const std::string name = absl::StrCat("h.", i, ".");
      Value* y = layers_.TransposedLinear(Normalize(x, name + "ln_1"),
                                          {name + "attn.c_attn", 3 * spec_.hidden});
      graph_.SetSources({name + "attn"});
      y = Attend(QueriesAndKeys(y), y, i, nullptr);
      x = ops::Add(x, layers_.TransposedLinear(y, {name + "attn.c_proj", spec_.hidden}));
      y = layers_.TransposedLinear(Normalize(x, name + "ln_2"),
                                   {name + "mlp.c_fc", spec_.intermediate});
      x = ops::Add(
          x, layers_.TransposedLinear(spec_.activation(y), {name + "mlp.c_proj", spec_.hidden}));
    }
    return x;
  }

  Value* Logits(Value* x) {
    const char* embedding = spec_.gpt2 ? "wte" : "embed_tokens";
    const bool tied =
        (spec_.tied && !layers_.weights().Has("lm_head.weight")) ||
        layers_.weights().AreEqual("lm_head.weight", embedding + std::string(".weight"));
    const char* head = tied ? embedding : "lm_head";
    x = layers_.Linear(Normalize(x, spec_.gpt2 ? "ln_f" : "norm"), {{head, spec_.vocabulary}},
                       false);
    x = ops::Cast(x, DType::kF32);
    if (spec_.logit_cap == 0) return x;
    return Scale(ops::Tanh(Scale(x, ir::Float(1 / spec_.logit_cap))), ir::Float(spec_.logit_cap));
  }

  const DecoderSpec& spec_;
  Layers& layers_;
  DType stored_;
  ir::Graph& graph_;
  ops::PagedBatch batch_ = {};
};

}  // namespace

ir::Module BuildDecoder(const DecoderSpec& spec, Layers& layers, DType stored) {
  ir::Module module;
  for (const char* name : {names::kPrefill, names::kDecode}) {
    ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>(name));
    Step(spec, layers, stored, graph).Build();
    graph.Prune();
  }
  return module;
}

}  // namespace hvm::hf
