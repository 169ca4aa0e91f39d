#include "compiler/frontend/decoder/decoder.h"

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/decoder/pools.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/ops/sample.h"
#include "schema/step.h"

namespace hvm::hf {
namespace {

using ir::Dim;
using ir::Value;
namespace names = schema::decoder;

constexpr int kPageSize = 16;

// Runs the body on a graph that is thrown away, to learn what the real steps must declare.
class Survey : public Step {
 public:
  Survey(const Body& body, int64_t context)
      : context_(context), vocabulary_(body(*this)->dim(-1).offset()) {}

  const std::vector<LayerState>& layers() const { return layers_; }
  const std::vector<ops::StateSize>& recurrent() const { return recurrent_; }
  int64_t vocabulary() const { return vocabulary_; }

  Value* tokens() const override { return integers_; }
  Value* positions() const override { return integers_; }
  Value* Attend(Value* q, Value* k, Value* /*v*/, const Attending& how) override {
    const int64_t window = how.window < context_ ? how.window : 0;
    if (keys_.insert(k).second) layers_.push_back({k->dim(1).offset(), k->dim(2).offset(), window});
    return q;
  }
  Value* Convolve(Value* x, Value* taps) override {
    recurrent_.push_back(ops::StateOfShortConv(x, taps));
    return x;
  }
  Value* Scan(const ops::Scanned& x, const ops::ScanOptions& /*how*/) override {
    recurrent_.push_back(ops::StateOfGatedScan(x));
    return x.v;
  }
  Value* OutputRows(Value* x) override { return x; }

 private:
  ir::Graph graph_{"survey"};
  Value* integers_ = graph_.AddInput("tokens", {DType::kI32, {Dim::Symbol("tokens", {1, 2})}});
  std::set<const Value*> keys_;
  std::vector<LayerState> layers_;
  std::vector<ops::StateSize> recurrent_;
  int64_t context_;
  int64_t vocabulary_;
};

// Declares a function's tensors as schema/step.h has them.
class Contract {
 public:
  Contract(const PoolPlan& plan, int64_t vocabulary, ir::Graph& graph)
      : plan_(plan), vocabulary_(vocabulary), graph_(graph) {}

  Value* Declare(const names::Input& input, size_t pool = 0, int64_t columns = 0) {
    ir::Shape shape = {SizeOf(input.rows, pool)};
    if (input.columns != names::Extent::kNone) {
      shape.push_back(input.columns == names::Extent::kColumns ? columns
                                                               : SizeOf(input.columns, pool));
    }
    return graph_.AddInput(names::NameInPool(input.name, pool), {input.dtype, shape});
  }

  void Sample(Value* logits, Value* positions, Value* mask_rows = nullptr, Value* masks = nullptr) {
    const ir::Shape counts = {Dim::Symbol("count_rows", {1, names::kMaxSequences}), vocabulary_};
    const ops::Sampled sampled = ops::Sample(
        logits, {.reals = Declare(names::kSamplingReals, 0, names::kRealColumns),
                 .integers = Declare(names::kSamplingIntegers, 0, names::kIntegerColumns),
                 .lengths = positions,
                 .counts = graph_.AddInput(names::kTokenCounts, {DType::kI32, counts}),
                 .bias_tokens = Declare(names::kBiasTokens),
                 .bias_values = Declare(names::kBiasValues),
                 .mask_rows = mask_rows,
                 .masks = masks});
    graph_.AddOutput(names::kNextTokens, sampled.tokens);
    graph_.AddOutput(names::kLogProbabilities, sampled.log_probabilities);
  }

  // The whole of the function "sample".
  void SampleUnderMasks() {
    const ir::Shape shape = {SizeOf(names::Extent::kLogitRows, 0), vocabulary_};
    Value* logits = graph_.AddInput(names::kLogits, {DType::kF32, shape});
    Value* positions = Declare(names::kNextPositions);
    Value* mask_rows = Declare(names::kMaskRows);
    Sample(logits, positions, mask_rows, Declare(names::kTokenMasks));
  }

 private:
  Dim SizeOf(names::Extent extent, size_t pool) const {
    using enum names::Extent;
    const Dim sequences = Dim::Symbol("sequences", {1, names::kMaxSequences});
    switch (extent) {
      case kTokens:
        return is_prefill_ ? Dim::Symbol("tokens", {1, names::kMaxTokens}, 128) : sequences;
      case kLogitRows:
        return is_prefill_ ? Dim::Symbol("logit_rows", {1, names::kMaxSequences}) : sequences;
      case kBoundaries:
        return sequences + 1;
      case kBiases:
        return Dim::Symbol("biases", {1, ir::kUnbounded});
      case kMasks:
        return Dim::Symbol("masks", {1, names::kMaxSequences});
      case kMaskWords:
        return names::MaskWords(vocabulary_);
      case kSnapshots:
        return names::kMaxSnapshots;
      case kSlotPages:
        return names::kSlots * plan_.slot_pages;
      case kTableWidth: {
        const int64_t window = plan_.pools[pool].state.window;
        const std::string name = window == 0 ? "table_width" : absl::StrCat("table_width_", window);
        return Dim::Symbol(name, {1, ir::kUnbounded}, 16);
      }
      default:
        return sequences;
    }
  }

  const PoolPlan& plan_;
  int64_t vocabulary_;
  ir::Graph& graph_;
  bool is_prefill_ = graph_.name() == names::kPrefill;
};

class Shell : public Step {
 public:
  Shell(const PoolPlan& plan, int64_t vocabulary, DType stored, ir::Graph& graph)
      : plan_(plan), graph_(graph), contract_(plan, vocabulary, graph) {
    tokens_ = Tokens(contract_.Declare(names::kTokens));
    positions_ = contract_.Declare(names::kPositions);
    lengths_ = contract_.Declare(names::kLengths);
    if (is_prefill_) {
      starts_ = contract_.Declare(names::kStarts);
      logit_rows_ = contract_.Declare(names::kLogitRows);
    }
    for (size_t pool = 0; pool < plan.pools.size(); ++pool) DeclarePool(pool, stored);
    if (plan.slot_pages > 0) DeclareSlots();
  }

  Value* tokens() const override { return tokens_; }
  Value* positions() const override { return positions_; }
  Value* Attend(Value* q, Value* k, Value* v, const Attending& how) override {
    // A layer that shares a cache stores the same keys and values there again.
    const auto [pool, layer] = plan_.places.at(layers_.emplace(k, layers_.size()).first->second);
    return ops::PagedAttention(q, k, v, pools_[pool],
                               {layer, how.scale, how.window, how.soft_cap, how.sinks});
  }
  Value* Convolve(Value* x, Value* taps) override {
    return ops::ShortConv(x, taps, slots_, plan_.slot_offsets.at(recurrent_++));
  }
  Value* Scan(const ops::Scanned& x, const ops::ScanOptions& how) override {
    return ops::GatedScan(x, how, slots_, plan_.slot_offsets.at(recurrent_++));
  }
  Value* OutputRows(Value* x) override { return is_prefill_ ? ops::Gather(x, logit_rows_, 0) : x; }

  void Sample(Value* logits) {
    contract_.Sample(logits, is_prefill_ ? NextPositions(OutputRows(positions_)) : lengths_);
    graph_.AddOutput(names::kLogits, logits);
  }

 private:
  static Dim Pages() { return Dim::Symbol("pages", {1, ir::kUnbounded}); }

  void DeclareSlots() {
    slots_ = {graph_.AddInput(names::NameInPool(names::kKvCache, plan_.pools.size()),
                              {DType::kF32, {Pages(), plan_.page_floats}}),
              contract_.Declare(names::kStatePages), contract_.Declare(names::kSnapshotTokens),
              starts_};
  }

  void DeclarePool(size_t pool, DType stored) {
    const auto& [state, layers] = plan_.pools[pool];
    const ir::TensorType cache =
        ops::KvCacheType(Pages(), {stored, layers, state.kv_heads, state.head_size, kPageSize});
    // Attention depends only on the distances between positions, so a windowed pool's may count
    // from its first page. Its table then stays narrow however long the sequence grows.
    pools_.push_back(
        {graph_.AddInput(names::NameInPool(names::kKvCache, pool), cache),
         contract_.Declare(names::kCacheSlots, pool), contract_.Declare(names::kPageTable, pool),
         state.window > 0 ? contract_.Declare(names::kCacheLengths, pool) : lengths_, starts_});
  }

  // A negative token stands for one that the step before left on the device.
  Value* Tokens(Value* given) {
    Value* previous =
        graph_.AddInput(names::kPreviousTokens, {DType::kI32, {names::kMaxSequences}});
    return graph_.Define(
        "resolve_tokens", {given, previous}, given->type,
        [](const auto& in, const ir::Position& at) {
          const ir::Expr token = in[0](at);
          const ir::Expr earlier =
              ir::Bind(!token, names::kMaxSequences, "", [&](const Dim& i) { return in[1]({i}); });
          return ir::Select(ir::Less(token, ir::Integer(0, DType::kI32)), earlier, token);
        });
  }

  Value* NextPositions(Value* positions) {
    return graph_.Define("next_positions", {positions}, positions->type,
                         [](const auto& in, const ir::Position& at) {
                           return in[0](at) + ir::Integer(1, DType::kI32);
                         });
  }

  const PoolPlan& plan_;
  ir::Graph& graph_;
  Contract contract_;
  bool is_prefill_ = graph_.name() == names::kPrefill;
  Value* tokens_ = nullptr;
  Value* positions_ = nullptr;
  Value* lengths_ = nullptr;
  Value* starts_ = nullptr;  // These two are null in "decode".
  Value* logit_rows_ = nullptr;
  std::vector<ops::PagedBatch> pools_;
  std::map<const Value*, size_t> layers_;  // Those that have attended, by their keys.
  ops::SlotBatch slots_ = {};
  size_t recurrent_ = 0;  // The next to keep a state.
};

}  // namespace

Decoder BuildDecoder(const Body& body, int64_t context, DType stored) {
  const Survey survey(body, context);
  const PoolPlan plan =
      PlanPools(survey.layers(), survey.recurrent(), int64_t{2} * kPageSize * ByteSize(stored));
  if (plan.pools.empty() && plan.slot_pages == 0) {
    throw ir::GraphError("the decoder has no layer of attention, nor a recurrent one");
  }
  if (plan.slot_pages > schema::StatePool::kMaxSlotPages) {
    throw ir::GraphError(absl::StrCat("a sequence's recurrent state takes ", plan.slot_pages,
                                      " pages, but the limit is ",
                                      schema::StatePool::kMaxSlotPages));
  }
  Decoder decoder = {.model = {.context_length = static_cast<int32_t>(context),
                               .vocabulary = static_cast<int32_t>(survey.vocabulary()),
                               .page_size = kPageSize,
                               .pools = {}}};
  for (const PoolPlan::Pool& pool : plan.pools) {
    using enum schema::StatePool::Kind;
    const auto window = static_cast<int32_t>(pool.state.window);
    decoder.model.pools.push_back({window > 0 ? kWindowed : kPaged, window});
  }
  if (plan.slot_pages > 0) {
    decoder.model.pools.push_back({.kind = schema::StatePool::Kind::kRecurrent,
                                   .slot_pages = static_cast<int32_t>(plan.slot_pages)});
  }
  const auto add_function = [&](const char* name) -> ir::Graph& {
    return *decoder.module.functions.emplace_back(std::make_unique<ir::Graph>(name));
  };
  for (const char* name : {names::kPrefill, names::kDecode}) {
    ir::Graph& graph = add_function(name);
    Shell shell(plan, survey.vocabulary(), stored, graph);
    shell.Sample(body(shell));
    graph.Prune();
  }
  Contract(plan, survey.vocabulary(), add_function(names::kSample)).SampleUnderMasks();
  return decoder;
}

}  // namespace hvm::hf
