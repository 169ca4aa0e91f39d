#include "tests/cases/scan_trial.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>

#include "compiler/ops/views.h"
#include "schema/step.h"
#include "tests/cases/trial.h"

namespace hvm::cases {
namespace {

namespace contract = schema::decoder;
using Reals = std::vector<double>;

// A token's input is its queries, keys and values. A slot has a row that belongs to no one, the
// scan's state and the convolution's, in pages that end inside heads.
struct ScanSizes {
  explicit ScanSizes(const ScanCase& c)
      : keys(c.groups * c.key_size),
        channels((2 * keys) + (c.heads * c.value_size)),
        scan(c.key_size),
        conv(scan + (c.heads * c.value_size * c.key_size)),
        end(conv + (std::max<int64_t>(c.taps - 1, 0) * channels)),
        page(5 * c.key_size),
        slot_pages((end + page - 1) / page),
        sequences(std::ssize(c.step)) {
    for (const ScanRun& run : c.step) tokens += run.tokens;
  }

  bool ragged() const { return tokens > sequences; }

  int64_t keys, channels;
  int64_t scan, conv, end;  // Offsets in a slot.
  int64_t page, slot_pages;
  int64_t sequences, tokens = 0;
};

double Tap(int64_t tap, int64_t channel) {
  return static_cast<double>((5 * tap + channel) % 7 - 3) / 4;
}

void BuildScanGraph(const ScanCase& c, ir::Graph& graph) {
  const ScanSizes sizes(c);
  const ir::Dim b = ir::Dim::Symbol("b", {1, contract::kMaxSequences});
  const ir::Dim t = sizes.ragged() ? ir::Dim::Symbol("t", {1, contract::kMaxTokens}) : b;
  const ops::SlotBatch batch = {
      graph.AddInput("cache", {DType::kF32, {ir::Dim::Symbol("p"), sizes.page}}),
      graph.AddInput("pages", {DType::kI32, {b, contract::kSlots * sizes.slot_pages}}),
      graph.AddInput("snapshots", {DType::kI32, {b, contract::kMaxSnapshots}}),
      sizes.ragged() ? graph.AddInput("starts", {DType::kI32, {b + 1}}) : nullptr};
  ir::Value* x = graph.AddInput("x", {c.dtype, {t, sizes.channels}});
  const auto heads = [&](int64_t first, int64_t count, int64_t size) {
    return ops::Reshape(ops::Slice(x, 1, first, count * size), {t, count, size});
  };
  const ops::Scanned scanned = {heads(0, c.groups, c.key_size),
                                heads(sizes.keys, c.groups, c.key_size),
                                heads(2 * sizes.keys, c.heads, c.value_size),
                                graph.AddInput("log_decay", {DType::kF32, {t, c.heads}}),
                                graph.AddInput("rate", {DType::kF32, {t, c.heads}})};
  graph.AddOutput("y", ops::GatedScan(scanned, c.options, batch, sizes.scan));
  if (c.taps == 0) return;
  std::vector<ir::Expr> taps;
  for (int64_t i = 0; i < c.taps * sizes.channels; ++i) {
    taps.push_back(ir::Float(Tap(i / sizes.channels, i % sizes.channels)));
  }
  ir::Value* weight =
      graph.AddConstant(ir::MakeConstant({c.dtype, {c.taps, sizes.channels}}, taps));
  graph.AddOutput("convolved", ops::ShortConv(x, weight, batch, sizes.conv));
}

double Dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Reals DividedByRoot(std::span<const double> x, double count, double epsilon) {
  Reals y(x.begin(), x.end());
  if (epsilon < 0) return y;
  const double root = std::sqrt((Dot(x, x) / count) + epsilon);
  for (double& each : y) each /= root;
  return y;
}

// Inputs, and what the operators' definitions make of them.
class ScanOracle {
  const ScanCase& case_;
  ScanSizes sizes_;

 public:
  explicit ScanOracle(const ScanCase& c) : case_(c), sizes_(c) {
    const int64_t page_count = sizes_.sequences * contract::kSlots * sizes_.slot_pages;
    free_.resize(page_count);
    std::iota(free_.begin(), free_.end(), 0);
    std::ranges::shuffle(free_, random_);
    cache = {{page_count, sizes_.page}, Reals(page_count * sizes_.page, NAN)};
    cache_after = cache;
    for (const ScanRun& run : c.step) Add(run);
  }

  oracle::Array x = {{sizes_.tokens, sizes_.channels}};
  oracle::Array log_decay = {{sizes_.tokens, case_.heads}};
  oracle::Array rate = log_decay;
  oracle::Array pages = {{sizes_.sequences, contract::kSlots * sizes_.slot_pages}};
  oracle::Array snapshots = {{sizes_.sequences, contract::kMaxSnapshots}};
  oracle::Array starts = {{sizes_.sequences + 1}, {0}};
  oracle::Array y = {{sizes_.tokens, case_.heads, case_.value_size}};
  oracle::Array convolved = x;
  oracle::Array cache, cache_after;

 private:
  double Normal() { return std::round(std::normal_distribution()(random_) * 16) / 16; }
  double Share() { return static_cast<double>(random_() % 64) / 64; }

  // Adds a slot to the table.
  Reals NextSlot(bool exists) {
    Reals slot(sizes_.slot_pages, -1);
    if (exists) {
      std::copy(free_.end() - sizes_.slot_pages, free_.end(), slot.begin());
      free_.resize(free_.size() - sizes_.slot_pages);
    }
    pages.values.insert(pages.values.end(), slot.begin(), slot.end());
    return slot;
  }

  void Store(const Reals& state, const Reals& slot, oracle::Array& to) const {
    for (int64_t i = sizes_.scan; i < sizes_.end && slot.front() >= 0; ++i) {
      to.values[(static_cast<int64_t>(slot[i / sizes_.page]) * sizes_.page) + (i % sizes_.page)] =
          state[i];
    }
  }

  void Add(const ScanRun& run) {
    const bool resumes = run.origin == ScanRun::kOwnSlot || run.origin == ScanRun::kAnotherSlot;
    Reals state(sizes_.end);
    if (resumes) std::ranges::generate(state, [&] { return Normal() / 4; });
    const Reals origin = NextSlot(resumes);
    Store(state, origin, cache);
    Store(state, origin, cache_after);
    Reals destination = NextSlot(run.origin != ScanRun::kPadding);
    if (run.origin == ScanRun::kOwnSlot) {
      destination = origin;
      std::ranges::copy(origin, pages.values.end() - sizes_.slot_pages);
    }
    std::vector<std::pair<int, Reals>> stops = {{run.tokens, destination}};
    for (size_t i = 0; i < contract::kMaxSnapshots; ++i) {
      const int after = i < run.snapshots.size() ? run.snapshots[i] : 0;
      snapshots.values.push_back(after);
      stops.emplace_back(after, NextSlot(after > 0));
    }
    starts.values.push_back(starts.values.back() + run.tokens);

    for (int done = 1; done <= run.tokens; ++done) {
      for (int64_t i = 0; i < sizes_.channels; ++i) x.values.push_back(Normal());
      const auto token = std::span<const double>(x.values).last(sizes_.channels);
      for (int64_t head = 0; head < case_.heads; ++head) ScanHead(token, head, state);
      if (case_.taps > 0) Convolve(token, state);
      for (const auto& [after, slot] : stops) {
        if (after == done) Store(state, slot, cache_after);
      }
    }
  }

  // The first head forgets at once now and then, and the others remember for long.
  void ScanHead(std::span<const double> token, int64_t head, Reals& state) {
    const ops::ScanOptions& options = case_.options;
    const int64_t size = case_.key_size;
    const int64_t first = head / (case_.heads / case_.groups) * size;
    const Reals q = DividedByRoot(token.subspan(first, size), 1, options.key_epsilon);
    const Reals k = DividedByRoot(token.subspan(sizes_.keys + first, size), 1, options.key_epsilon);
    const bool forgets = head == 0 && random_() % 16 == 0;
    const double decay = std::exp(log_decay.values.emplace_back(forgets ? -100 : -Share() / 16));
    const double share = rate.values.emplace_back(options.delta_rule ? Share() : Share() / 16);
    Reals results;
    for (int64_t row = head * case_.value_size; row < (head + 1) * case_.value_size; ++row) {
      const std::span s = std::span(state).subspan(sizes_.scan + (row * size), size);
      for (double& each : s) each *= decay;
      const double value = token[(2 * sizes_.keys) + row] - (options.delta_rule ? Dot(s, k) : 0);
      for (int64_t i = 0; i < size; ++i) s[i] += share * value * k[i];
      results.push_back(options.scale * Dot(s, q));
    }
    results = DividedByRoot(results, static_cast<double>(case_.value_size), options.head_epsilon);
    y.values.insert(y.values.end(), results.begin(), results.end());
  }

  void Convolve(std::span<const double> token, Reals& state) {
    state.insert(state.end(), token.begin(), token.end());
    for (int64_t channel = 0; channel < sizes_.channels; ++channel) {
      double& sum = convolved.values.emplace_back();
      for (int64_t tap = 0; tap < case_.taps; ++tap) {
        sum += Tap(tap, channel) * state[sizes_.conv + (tap * sizes_.channels) + channel];
      }
    }
    state.erase(state.begin() + sizes_.conv, state.begin() + sizes_.conv + sizes_.channels);
  }

  std::mt19937 random_;
  std::vector<int64_t> free_;
};

constexpr ops::ScanOptions kDeltaNet = {.delta_rule = true, .key_epsilon = 1e-6};
constexpr ops::ScanOptions kNormedDeltaNet = {true, 0.5, 1e-6, 0.25};
constexpr ops::ScanOptions kMamba = {.scale = 0.25};

std::vector<ScanRun> Prompts(int longest) {
  using enum ScanRun::Origin;
  return {{kZeros, 2}, {kOwnSlot, longest, {1, 70}}, {kOwnSlot}, {kAnotherSlot, 19, {19}}};
}

std::vector<ScanRun> SingleTokens() {
  using enum ScanRun::Origin;
  return {{kOwnSlot}, {kZeros}, {kAnotherSlot, 1, {1}}, {kPadding}};
}

}  // namespace

std::vector<ScanCase> ScanCases() {
  return {{"delta_prefill", DType::kBF16, 1, 2, 32, 96, kDeltaNet, 4, Prompts(107)},
          {"delta_decode", DType::kBF16, 2, 4, 64, 24, kNormedDeltaNet, 0, SingleTokens()},
          {"mamba_prefill", DType::kF16, 1, 2, 16, 64, kMamba, 0, Prompts(140)},
          {"mamba_decode", DType::kF32, 1, 3, 24, 8, kMamba, 2, SingleTokens()},
          {"exact_prefill", DType::kF32, 1, 2, 32, 40, kDeltaNet, 0, Prompts(75)}};
}

std::vector<ScanCase> LargeScanCases() {
  return {{"qwen_prefill", DType::kBF16, 2, 4, 128, 128, kDeltaNet, 4, Prompts(700)},
          {"qwen_decode", DType::kBF16, 16, 32, 128, 128, kNormedDeltaNet, 4, SingleTokens()},
          {"nemotron_prefill", DType::kBF16, 2, 8, 128, 80, kMamba, 4, Prompts(300)},
          {"granite_prefill", DType::kBF16, 1, 4, 256, 64, kMamba, 0, Prompts(300)},
          {"granite_decode", DType::kBF16, 1, 4, 256, 64, kMamba, 0, SingleTokens()}};
}

ScanTrial::ScanTrial(ScanCase subject, const CompileOptions& options)
    : case_(std::move(subject)),
      folder_(toolchain::TemporaryFolder::Create().value()),
      path_(folder_.path() + "/case.hvm") {
  ir::Module module;
  BuildScanGraph(case_, *module.functions.emplace_back(std::make_unique<ir::Graph>("main")));
  const absl::Status status = Compile(module, path_, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

std::string ScanTrial::Run() {
  const Model model(path_);
  StatefulExecutor executor(model);
  ScanOracle want(case_);
  const auto run = [&] {
    DeviceArrays inputs(model);
    const Tensor cache = inputs.Add("cache", want.cache, DType::kF32);
    inputs.Add("pages", want.pages, DType::kI32);
    inputs.Add("snapshots", want.snapshots, DType::kI32);
    if (ScanSizes(case_).ragged()) inputs.Add("starts", want.starts, DType::kI32);
    inputs.Add("x", want.x, case_.dtype);
    inputs.Add("log_decay", want.log_decay, DType::kF32);
    inputs.Add("rate", want.rate, DType::kF32);
    const Tensors outputs = executor.Run(inputs.tensors());
    const double tolerance = Tolerance(case_.dtype, false);
    std::string wrong = FirstDifference(Fetch(model, outputs[0]), want.y, tolerance);
    if (wrong.empty() && case_.taps > 0) {
      wrong = FirstDifference(Fetch(model, outputs[1]), want.convolved, tolerance);
    }
    if (!wrong.empty()) return wrong;
    wrong = FirstDifference(Fetch(model, cache), want.cache_after, tolerance);
    return wrong.empty() ? wrong : "in the cache, " + wrong;
  };
  const std::string wrong = run();
  for (oracle::Array* indices : {&want.snapshots, &want.pages, &want.starts}) {
    double wild = std::numeric_limits<int32_t>::max();
    for (double& index : indices->values) index = wild = -1 - wild;
    run();
  }
  return wrong.empty() ? wrong : case_.name + ": " + wrong;
}

}  // namespace hvm::cases
