#include "compiler/frontend/decoder/decoder.h"

#include <algorithm>

#include "compiler/ops/gather.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/ops/sample.h"

namespace hvm::hf {
namespace {

using ir::Dim;
using ir::Value;
namespace names = schema::decoder;

constexpr int kPageSize = 16;

// What a layer keeps of each token.
struct LayerState {
  int64_t kv_heads;
  int64_t head_size;
  int64_t window;  // 0 keeps every token.
};

// Runs the body on a graph that is thrown away, to learn what the real steps must declare.
class Survey : public Step {
 public:
  explicit Survey(const Body& body) : vocabulary_(body(*this)->dim(-1).offset()) {}

  const std::vector<LayerState>& layers() const { return layers_; }
  int64_t vocabulary() const { return vocabulary_; }

  Value* tokens() const override { return integers_; }
  Value* positions() const override { return integers_; }
  Value* Attend(Value* q, Value* k, Value* /*v*/, const Attending& how) override {
    layers_.push_back({k->dim(1).offset(), k->dim(2).offset(), how.window});
    return q;
  }
  Value* OutputRows(Value* x) override { return x; }

 private:
  ir::Graph graph_{"survey"};
  Value* integers_ = graph_.AddInput("tokens", {DType::kI32, {Dim::Symbol("tokens", {1, 2})}});
  std::vector<LayerState> layers_;
  int64_t vocabulary_;
};

class Shell : public Step {
 public:
  Shell(const Survey& survey, DType stored, ir::Graph& graph)
      : survey_(survey), stored_(stored), graph_(graph) {}

  void Build(const Body& body) {
    const bool prefill = graph_.name() == names::kPrefill;
    const Dim sequences = Dim::Symbol("sequences", {1, names::kMaxSequences});
    const Dim tokens = prefill ? Dim::Symbol("tokens", {1, names::kMaxTokens}, 128) : sequences;
    const Dim width = Dim::Symbol("table_width", {1, ir::kUnbounded}, 16);
    const LayerState& first = survey_.layers().front();
    const ops::KvCacheLayout layout{stored_, std::ssize(survey_.layers()), first.kv_heads,
                                    first.head_size, kPageSize};
    tokens_ = Tokens(Integers(names::kTokens, {tokens}));
    positions_ = Integers(names::kPositions, {tokens});
    Value* starts = Integers(names::kStarts, {sequences + 1});
    batch_ = {graph_.AddInput(names::kKvCache,
                              ops::KvCacheType(Dim::Symbol("pages", {1, ir::kUnbounded}), layout)),
              Integers(names::kCacheSlots, {tokens}),
              Integers(names::kPageTable, {sequences, width}),
              Integers(names::kLengths, {sequences}), prefill ? starts : nullptr};

    Value* logits = body(*this);

    const ops::Sampled sampled = ops::Sample(
        logits,
        {graph_.AddInput(names::kSamplingReals,
                         {DType::kF32, {sequences, int64_t{names::kRealColumns}}}),
         Integers(names::kSamplingIntegers, {sequences, int64_t{names::kIntegerColumns}}),
         batch_.lengths,
         Integers(names::kTokenCounts,
                  {Dim::Symbol("count_rows", {1, names::kMaxSequences}), survey_.vocabulary()})});
    graph_.AddOutput(names::kNextTokens, sampled.tokens);
    graph_.AddOutput(names::kLogProbabilities, sampled.log_probabilities);
    graph_.AddOutput(names::kLogits, logits);
  }

  Value* tokens() const override { return tokens_; }
  Value* positions() const override { return positions_; }
  Value* Attend(Value* q, Value* k, Value* v, const Attending& how) override {
    return ops::PagedAttention(q, k, v, batch_, {layer_++, how.scale, how.window, how.soft_cap});
  }
  Value* OutputRows(Value* x) override {
    if (batch_.starts == nullptr) return x;
    return ops::Gather(x, LastTokens(batch_.starts, batch_.lengths->dim(0)), 0);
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

  const Survey& survey_;
  DType stored_;
  ir::Graph& graph_;
  Value* tokens_ = nullptr;
  Value* positions_ = nullptr;
  ops::PagedBatch batch_ = {};
  int64_t layer_ = 0;  // The next to attend.
};

}  // namespace

Decoder BuildDecoder(const Body& body, int64_t context, DType stored) {
  const Survey survey(body);
  Decoder decoder{.state = {names::kKvCache, names::kTokenCounts}};
  for (const char* name : {names::kPrefill, names::kDecode}) {
    ir::Graph& graph = *decoder.module.functions.emplace_back(std::make_unique<ir::Graph>(name));
    Shell(survey, stored, graph).Build(body);
    graph.Prune();
  }
  decoder.model.context_length = static_cast<int32_t>(context);
  decoder.model.vocabulary = static_cast<int32_t>(survey.vocabulary());
  decoder.model.page_size = kPageSize;
  const auto [least, most] = std::ranges::minmax(survey.layers(), {}, &LayerState::window);
  decoder.model.window = static_cast<int32_t>(least.window > 0 ? most.window : 0);
  return decoder;
}

}  // namespace hvm::hf
