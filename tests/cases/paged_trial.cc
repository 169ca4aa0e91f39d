#include "tests/cases/paged_trial.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "tests/cases/trial.h"

namespace hvm::cases {
namespace {

using oracle::Array;
using oracle::Index;

// A symbol whose range is what `size` gives for the steps.
ir::Dim SymbolFor(const char* name, const PagedCase& subject, int64_t (*size)(const Step&)) {
  ir::Bounds bounds = {ir::kUnbounded, 0};
  for (const Step& step : subject.steps) {
    bounds = {std::min(bounds.min, size(step)), std::max(bounds.max, size(step))};
  }
  return ir::Dim::Symbol(name, bounds, bounds.min);
}

int64_t Sequences(const Step& step) { return std::ssize(step); }

int64_t Tokens(const Step& step) {
  int64_t total = 0;
  for (const Advance& advance : step) total += std::max(advance.tokens, 1);
  return total;
}

constexpr double kHeadEpsilon = 0.25;

double Gain(int64_t head, int64_t feature) {
  return 0.5 + static_cast<double>((3 * head + feature) % 7) / 8;
}

double Sink(int64_t head) { return static_cast<double>(head * 5 % 7) * 2 - 3; }

ir::Value* Sinks(ir::Graph& graph, int64_t heads) {
  std::vector<ir::Expr> sinks;
  for (int64_t head = 0; head < heads; ++head) sinks.push_back(ir::Float(Sink(head)));
  return graph.AddConstant(ir::MakeConstant({DType::kF32, {heads}}, sinks));
}

ir::Value* NormalizeHeads(ir::Value* x) {
  const int64_t heads = x->dim(1).offset();
  const int64_t size = x->dim(2).offset();
  std::vector<ir::Expr> gains;
  for (int64_t i = 0; i < heads * size; ++i) gains.push_back(ir::Float(Gain(i / size, i % size)));
  return ops::Mul(ops::Normalize(x, kHeadEpsilon, /*center=*/false),
                  x->graph->AddConstant(ir::MakeConstant({x->dtype(), {heads, size}}, gains)));
}

// The input holds each token's queries, keys and values. The first two are turned: each half of a
// head is added to the other, which is exact and reads as a rotary embedding does.
void BuildGraph(const PagedCase& subject, ir::Graph& graph) {
  const int64_t kv_heads = subject.layout.kv_heads;
  const int64_t heads = kv_heads * subject.group;
  const int64_t size = subject.layout.head_size;
  const ir::Dim b = SymbolFor("b", subject, Sequences);
  const ir::Dim t = subject.ragged ? SymbolFor("t", subject, Tokens) : b;
  const auto integers = [&](const char* name, const ir::Shape& shape) {
    return graph.AddInput(name, {DType::kI32, shape});
  };
  const auto turned = [&](ir::Value* x) {
    return graph.Define("turn", {x}, x->type, [&](const auto& in, const ir::Position& at) {
      return in[0](at) + in[0]({at[0], at[1], (at[2] + size / 2) % size}) * ir::Float(0.5);
    });
  };
  ir::Value* qkv = graph.AddInput("qkv", {subject.layout.dtype, {t, heads + 2 * kv_heads, size}});
  const ops::PagedBatch batch = {
      graph.AddInput("cache", ops::KvCacheType(ir::Dim::Symbol("p"), subject.layout)),
      integers("slots", {t}), integers("table", {b, ir::Dim::Symbol("w")}),
      integers("lengths", {b}), subject.ragged ? integers("starts", {b + 1}) : nullptr};
  ir::Value* qk = subject.normed ? NormalizeHeads(ops::Slice(qkv, 1, 0, heads + kv_heads)) : qkv;
  ops::PagedAttentionOptions options = subject.options;
  if (subject.has_sinks) options.sinks = Sinks(graph, heads);
  ir::Value* y = ops::PagedAttention(
      turned(ops::Slice(qk, 1, 0, heads)), turned(ops::Slice(qk, 1, heads, kv_heads)),
      ops::Slice(qkv, 1, heads + kv_heads, kv_heads), batch, options);
  graph.AddOutput("y", ops::Reshape(y, {t, heads * size}));
}

int64_t CacheOffset(const PagedCase& subject, int64_t slot, int value, int64_t head) {
  const auto& [dtype, layers, heads, size, page] = subject.layout;
  const int64_t part = (slot / page * layers + subject.options.layer) * 2 + value;
  return ((part * heads + head) * page + slot % page) * size;
}

int64_t FirstKey(const PagedCase& subject, int64_t position) {
  const int64_t window = subject.options.window;
  return window == 0 ? 0 : std::max<int64_t>(position - window + 1, 0);
}

// Appends to `out` what the query `q` makes of the keys and values in these slots.
void Attend(const PagedCase& subject, const std::vector<double>& q, const Array& cache,
            const std::vector<int64_t>& slots, int64_t query_head, std::vector<double>& out) {
  const int64_t head = query_head / subject.group;
  const double cap = subject.options.soft_cap;
  std::vector<double> weights;
  for (const int64_t slot : slots) {
    const double* key = &cache.values[CacheOffset(subject, slot, 0, head)];
    const double score =
        subject.options.scale * std::transform_reduce(q.begin(), q.end(), key, 0.0);
    weights.push_back(std::exp(cap == 0 ? score : cap * std::tanh(score / cap)));
  }
  const double total = std::accumulate(weights.begin(), weights.end(),
                                       subject.has_sinks ? std::exp(Sink(query_head)) : 0.0);
  out.resize(out.size() + q.size());
  double* sums = &out[out.size() - q.size()];
  for (size_t j = 0; j < slots.size(); ++j) {
    const double* value = &cache.values[CacheOffset(subject, slots[j], 1, head)];
    for (size_t d = 0; d < q.size(); ++d) sums[d] += weights[j] / total * value[d];
  }
}

Step Repeated(int count, int past, int tokens) {
  Step step;
  for (int i = 0; i < count; ++i) step.push_back({past + (i * 7 % 40), tokens});
  return step;
}

}  // namespace

// clang-format off
std::vector<PagedCase> PagedCases() {
  const ops::KvCacheLayout usual = {DType::kBF16, 2, 2, 64};
  const ops::KvCacheLayout odd = {DType::kF32, 3, 1, 24, 32};
  const ops::KvCacheLayout tiny = {DType::kF16, 1, 1, 8};
  const ops::PagedAttentionOptions plain = {.layer = 1, .scale = 0.125};
  const ops::PagedAttentionOptions local = {.layer = 1, .scale = 0.4, .window = 37, .soft_cap = 3};
  const std::vector<Step> chunks = {{{0, 1}}, {{0, 37}, {15, 1}, {16, 16}, {150, 19}}, {{30, 70}}};
  const std::vector<Step> singles = {{{0}}, {{15}, {16}, {0, 0}}, {{36}, {37}, {52}, {63}}, {{1100}}};
  return {
      {"prefill", usual, 4, plain, true, chunks, false, true},
      {"decode", usual, 4, plain, false, singles},
      {"windowed_prefill", odd, 3, local, true, chunks},
      {"windowed_decode", odd, 3, local, false, singles, false, true},
      {"normed_decode", usual, 3, plain, false, {{{15}, {70}, {0, 0}}}, true},
      {"long_prefill", tiny, 3, {.scale = 0.3, .window = 2100, .soft_cap = 3}, true,
       {{{2500, 23}, {0, 2}}}},
      {"long_decode", tiny, 3, {.scale = 0.3}, false, {{{2200}, {5}, {0, 0}}}, false, true},
      {"crowded_decode", tiny, 20, {}, false, {Repeated(70, 100, 1)}},
  };
}

std::vector<PagedCase> LargePagedCases() {
  const ops::KvCacheLayout llama = {DType::kBF16, 1, 8, 128};
  const ops::KvCacheLayout gemma = {DType::kF16, 1, 1, 256};
  const ops::KvCacheLayout widest = {DType::kBF16, 1, 2, 512};
  const ops::KvCacheLayout exact = {DType::kF32, 1, 2, 256};
  const ops::PagedAttentionOptions plain = {.scale = 0.09};
  const ops::PagedAttentionOptions local = {.scale = 0.06, .window = 512, .soft_cap = 50};
  const std::vector<Step> long_chunk = {{{700, 90}, {0, 3}}};
  const std::vector<Step> long_singles = {{{2500}, {511}, {512}}};
  return {
      {"llama_prefill", llama, 4, plain, true, {{{0, 128}}, Repeated(24, 0, 45)}},
      {"llama_long_prefill", llama, 4, plain, true, {{{4000, 32}}, {{2100, 17}, {0, 40}, {9, 1}}}},
      {"llama_decode", llama, 4, plain, false,
       {{{255}}, Repeated(8, 500, 1), Repeated(16, 250, 1), Repeated(32, 120, 1)}},
      {"llama_long_decode", llama, 4, plain, false,
       {{{4500}}, {{2100}, {9}, {0, 0}}}},
      {"qwen_decode", llama, 4, plain, false, {{{200}}, {{2100}}, Repeated(20, 60, 1)}, true},
      {"sink_prefill", {DType::kBF16, 1, 8, 64}, 8, plain, true, {{{0, 600}, {900, 40}}}, false, true},
      {"widest_prefill", widest, 8, plain, true, long_chunk},
      {"widest_decode", widest, 8, plain, false, long_singles},
      {"gemma_prefill", gemma, 4, local, true, long_chunk},
      {"gemma_decode", gemma, 4, local, false, long_singles, true},
      {"exact_prefill", exact, 1, plain, true, long_chunk},
      {"exact_long_prefill", exact, 1, plain, true, {{{2100, 70}}}},
      {"exact_decode", exact, 1, plain, false, long_singles},
  };
}
// clang-format on

struct PagedTrial::Batch {
  Array qkv, cache, slots, table, lengths, starts;
  Array y, cache_after;
};

PagedTrial::PagedTrial(PagedCase subject, const CompileOptions& options,
                       const std::function<void(const ir::Graph&)>& before_compiling)
    : case_(std::move(subject)),
      folder_(toolchain::TemporaryFolder::Create().value()),
      path_(folder_.path() + "/case.hvm") {
  ir::Module module;
  BuildGraph(case_, *module.functions.emplace_back(std::make_unique<ir::Graph>("main")));
  if (before_compiling) before_compiling(*module.functions.front());
  const absl::Status status = Compile(module, path_, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// The pages are shuffled, and all that the step has no business reading is NaN.
PagedTrial::Batch PagedTrial::Draw(const Step& step) {
  const auto& [dtype, layers, kv_heads, size, page] = case_.layout;
  const int64_t heads = kv_heads * case_.group;
  const auto normal = [&] { return std::round(std::normal_distribution()(random_) * 16) / 16; };
  int64_t width = 1;
  for (const auto& [past, tokens] : step)
    width = std::max(width, (past + tokens + page - 1) / page);
  const int64_t pages = Sequences(step) * width;

  Batch batch = {.qkv = oracle::Tabulate({Tokens(step), heads + 2 * kv_heads, size},
                                         [&](const Index&) { return normal(); }),
                 .cache = {{pages, layers, 2, kv_heads, page, size},
                           std::vector(pages * layers * 2 * kv_heads * page * size,
                                       std::numeric_limits<double>::quiet_NaN())},
                 .slots = {{Tokens(step)}},
                 .table = {{Sequences(step), width}, std::vector<double>(pages)},
                 .lengths = {{Sequences(step)}},
                 .starts = {{Sequences(step) + 1}, {0}},
                 .y = {{Tokens(step), heads * size}}};
  std::iota(batch.table.values.begin(), batch.table.values.end(), 0);
  std::ranges::shuffle(batch.table.values, random_);
  batch.cache_after = batch.cache;
  const auto head_of = [&](int64_t token, int64_t head) {
    const double* x = &batch.qkv.values[(token * batch.qkv.dim(1) + head) * size];
    std::vector<double> features(x, x + size);
    if (head >= heads + kv_heads) return features;
    const double rms = std::sqrt(std::inner_product(x, x + size, x, 0.0) / size + kHeadEpsilon);
    const auto at = [&](int64_t d) { return case_.normed ? x[d] / rms * Gain(head, d) : x[d]; };
    for (int64_t d = 0; d < size; ++d) features[d] = at(d) + at((d + size / 2) % size) / 2;
    return features;
  };

  for (int64_t sequence = 0; sequence < Sequences(step); ++sequence) {
    const auto& [past, tokens] = step[sequence];
    const int64_t first = FirstKey(case_, past);
    std::vector<int64_t> slots;
    for (int64_t position = first; position < past + tokens; ++position) {
      const auto home = static_cast<int64_t>(batch.table[{sequence, position / page}]);
      slots.push_back((home * page) + (position % page));
      const int64_t token = std::ssize(batch.slots.values);
      for (int64_t row = 0; row < 2 * kv_heads; ++row) {
        const int64_t at =
            CacheOffset(case_, slots.back(), row >= kv_heads ? 1 : 0, row % kv_heads);
        if (position < past) {
          std::generate_n(&batch.cache.values[at], size, normal);
          std::copy_n(&batch.cache.values[at], size, &batch.cache_after.values[at]);
        } else {
          std::ranges::copy(head_of(token, heads + row), &batch.cache_after.values[at]);
        }
      }
      if (position < past) continue;
      batch.slots.values.push_back(static_cast<double>(slots.back()));
      const std::vector seen(slots.begin() + (FirstKey(case_, position) - first), slots.end());
      for (int64_t head = 0; head < heads; ++head) {
        Attend(case_, head_of(token, head), batch.cache_after, seen, head, batch.y.values);
      }
    }
    if (tokens == 0) {
      batch.slots.values.push_back(-1);
      batch.y.values.resize(batch.y.values.size() + (heads * size));
    }
    batch.lengths.values.push_back(past + tokens);
    batch.starts.values.push_back(static_cast<double>(batch.slots.values.size()));
  }
  return batch;
}

std::string PagedTrial::Run(const Model& model, StatefulExecutor& executor,
                            const Batch& batch) const {
  const DType dtype = case_.layout.dtype;
  DeviceArrays inputs(model);
  inputs.Add("qkv", batch.qkv, dtype);
  const Tensor cache = inputs.Add("cache", batch.cache, dtype);
  inputs.Add("slots", batch.slots, DType::kI32);
  inputs.Add("table", batch.table, DType::kI32);
  inputs.Add("lengths", batch.lengths, DType::kI32);
  if (case_.ragged) inputs.Add("starts", batch.starts, DType::kI32);
  const Tensors outputs = executor.Run(inputs.tensors());
  const std::string stored = FirstDifference(Fetch(model, cache), batch.cache_after,
                                             case_.normed ? Tolerance(dtype, false) : 0);
  if (!stored.empty()) return "in the cache, " + stored;
  return FirstDifference(Fetch(model, outputs[0]), batch.y, Tolerance(dtype, false));
}

std::string PagedTrial::RunAll() {
  const Model model(path_);
  StatefulExecutor executor(model);
  for (size_t i = 0; i < case_.steps.size(); ++i) {
    const std::string difference = Run(model, executor, Draw(case_.steps[i]));
    if (!difference.empty()) return absl::StrCat(case_.name, ", step ", i, ": ", difference);
  }
  return "";
}

void PagedTrial::RunWithWildIndices() {
  const Model model(path_);
  StatefulExecutor executor(model);
  for (Array Batch::* const indices :
       {&Batch::slots, &Batch::table, &Batch::lengths, &Batch::starts}) {
    Batch batch = Draw(case_.steps.at(1));
    double wild = std::numeric_limits<int32_t>::max();
    for (double& index : (batch.*indices).values) index = wild = -1 - wild;
    Run(model, executor, batch);
  }
}

}  // namespace hvm::cases
