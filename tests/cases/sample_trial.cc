#include "tests/cases/sample_trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "compiler/ops/sample.h"
#include "schema/step.h"
#include "tests/cases/trial.h"

namespace hvm::cases {
namespace {

namespace decoder = schema::decoder;
using oracle::Array;
using Row = std::vector<double>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

constexpr std::array<schema::Sampling, 9> kSettings = {{
    {},
    {.repetition_penalty = 1.5, .presence_penalty = 2, .frequency_penalty = 1},
    {.temperature = 1},
    {.temperature = 2, .top_k = 7},
    {.temperature = 5, .top_k = 1},
    {.temperature = 0.7, .top_p = 0.8},
    {.temperature = 3, .top_p = 0},
    {.temperature = 1.5, .min_p = 0.2},
    {.temperature = 3,
     .top_k = 12,
     .top_p = 0.6,
     .min_p = 0.05,
     .repetition_penalty = 1.25,
     .presence_penalty = -0.5,
     .frequency_penalty = 0.25},
}};

double Sum(const Row& row) { return std::accumulate(row.begin(), row.end(), 0.0); }

Row Probabilities(Row logits, const Row& counts, const schema::Sampling& sampling) {
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    logits[i] *= logits[i] > 0 ? 1.0 / sampling.repetition_penalty : sampling.repetition_penalty;
    const double times = std::floor(counts[i] / 2);
    if (times > 0) logits[i] -= sampling.presence_penalty + (times * sampling.frequency_penalty);
  }
  const auto best = std::ranges::max_element(logits);
  Row weights(logits.size());
  if (sampling.temperature == 0) {
    weights[best - logits.begin()] = 1;
    return weights;
  }
  std::ranges::transform(logits, weights.begin(),
                         [&](double x) { return std::exp((x - *best) / sampling.temperature); });
  Row kept = weights;
  std::ranges::sort(kept, std::greater());
  if (sampling.top_k > 0) {
    std::erase_if(kept, [floor = kept[sampling.top_k - 1]](double x) { return x < floor; });
  }
  size_t last = 0;
  const double share = sampling.top_p * Sum(kept);
  for (double held = kept[0]; held < share && last + 1 < kept.size();) held += kept[++last];
  const double floor = std::max<double>(kept[last], sampling.min_p);
  for (double& weight : weights) weight = weight < floor ? 0 : weight;
  const double total = Sum(weights);
  for (double& weight : weights) weight /= total;
  return weights;
}

void Append(Array& array, const Row& row) {
  array.values.insert(array.values.end(), row.begin(), row.end());
  ++array.shape[0];
}

}  // namespace

struct SampleTrial::Request {
  schema::Sampling sampling;
  Row logits;
  Row counts;  // Empty if it has no row.
  int32_t seed_low = 0, seed_high = 0;
  int32_t length = 1;
  std::map<int, double> biases;

  Row Biased() const {
    Row biased = logits;
    for (const auto& [token, bias] : biases) biased[token] += bias;
    return biased;
  }
};

struct SampleTrial::Outcome {
  Row tokens, log_probabilities;
  Row counts;  // A row for each request.
};

SampleTrial::SampleTrial(int vocabulary, const CompileOptions& options)
    : vocabulary_(vocabulary),
      folder_(toolchain::TemporaryFolder::Create().value()),
      path_(folder_.path() + "/case.hvm") {
  ir::Module module;
  ir::Graph& graph = *module.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  const ir::Dim b = ir::Dim::Symbol("b");
  const ir::Dim n = ir::Dim::Symbol("n");
  ir::Value* logits = graph.AddInput("logits", {DType::kF32, {b, vocabulary}});
  const auto [tokens, log_probabilities] =
      ops::Sample(logits, {graph.AddInput("reals", {DType::kF32, {b, decoder::kRealColumns}}),
                           graph.AddInput("integers", {DType::kI32, {b, decoder::kIntegerColumns}}),
                           graph.AddInput("lengths", {DType::kI32, {b}}),
                           graph.AddInput("counts", {DType::kI32, {b, vocabulary}}),
                           graph.AddInput("bias_tokens", {DType::kI32, {n}}),
                           graph.AddInput("bias_values", {DType::kF32, {n}})});
  graph.AddOutput("tokens", tokens);
  graph.AddOutput("log_probabilities", log_probabilities);
  const absl::Status status = Compile(module, path_, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// The logits are coarse, so that there are ties, and the largest is there twice.
SampleTrial::Request SampleTrial::Draw(const schema::Sampling& sampling) {
  Request request = {sampling, Row(vocabulary_)};
  for (double& logit : request.logits) {
    logit = std::round(std::normal_distribution()(random_) * 8) / 4;
  }
  request.logits.back() = std::ranges::max(request.logits);
  request.logits[1] = -kInfinity;
  if (sampling.repetition_penalty != 1) {
    request.counts.resize(vocabulary_);
    for (double& count : request.counts) count = static_cast<double>(random_() % 6);
  }
  if (sampling.temperature == 0 || sampling.top_k > 0) {
    request.biases = {{0, 1.5}, {1, 50}, {vocabulary_ - 1, -kInfinity}};
    for (int i = 0; i < vocabulary_ / 3; ++i) {
      request.biases.emplace(random_() % vocabulary_, static_cast<double>(random_() % 17) - 8);
    }
  }
  request.seed_low = static_cast<int32_t>(random_());
  return request;
}

SampleTrial::Outcome SampleTrial::Run(const std::vector<Request>& requests) const {
  Array logits = {{0, vocabulary_}};
  Array counts = logits;
  Array reals = {{0, decoder::kRealColumns}};
  Array integers = {{0, decoder::kIntegerColumns}};
  Array lengths = {{0}};
  Array bias_tokens = {{1}, {0}};  // No row has the first.
  Array bias_values = {{1}, {1000}};
  for (const Request& request : requests) {
    const schema::Sampling& s = request.sampling;
    const double count_row = request.counts.empty() ? -1 : static_cast<double>(counts.dim(0));
    Append(logits, request.logits);
    Append(counts, request.counts.empty() ? Row(vocabulary_, 8) : request.counts);
    Append(reals, {s.temperature, s.top_p, s.min_p, s.repetition_penalty, s.presence_penalty,
                   s.frequency_penalty});
    const auto first_bias = static_cast<double>(bias_tokens.dim(0));
    for (const auto& [token, bias] : request.biases) {
      Append(bias_tokens, {1.0 * token});
      Append(bias_values, {bias});
    }
    Append(integers, {1.0 * s.top_k, 1.0 * request.seed_low, 1.0 * request.seed_high, count_row,
                      first_bias, static_cast<double>(bias_tokens.dim(0))});
    Append(lengths, {1.0 * request.length});
  }
  const Model model(path_);
  DeviceArrays inputs(model);
  inputs.Add("logits", logits, DType::kF32);
  inputs.Add("reals", reals, DType::kF32);
  inputs.Add("integers", integers, DType::kI32);
  inputs.Add("lengths", lengths, DType::kI32);
  inputs.Add("bias_tokens", bias_tokens, DType::kI32);
  inputs.Add("bias_values", bias_values, DType::kF32);
  const Tensor state = inputs.Add("counts", counts, DType::kI32);
  const Tensors outputs = StatefulExecutor(model).Run(inputs.tensors());
  return {Fetch(model, outputs[0]), Fetch(model, outputs[1]), Fetch(model, state)};
}

std::string SampleTrial::CheckSettings() {
  std::vector<Request> requests;
  requests.reserve(kSettings.size());
  for (const schema::Sampling& sampling : kSettings) requests.push_back(Draw(sampling));
  const Outcome outcome = Run(requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    const Request& request = requests[i];
    const auto token = static_cast<size_t>(outcome.tokens[i]);
    const std::string where = absl::StrCat("setting ", i, ", token ", token, ": ");
    if (Probabilities(request.Biased(), request.counts, request.sampling).at(token) == 0) {
      return where + "it cannot be drawn";
    }
    const double exact = std::log(Probabilities(request.logits, {}, {.temperature = 1})[token]);
    if (!(std::abs(outcome.log_probabilities[i] - exact) < 2e-5)) {
      return absl::StrCat(where, "log-probability ", outcome.log_probabilities[i], ", not ", exact);
    }
    Row counts = request.counts.empty() ? Row(vocabulary_, 8) : request.counts;
    if (!request.counts.empty()) counts[token] += 2;
    if (!std::equal(counts.begin(), counts.end(), &outcome.counts[i * vocabulary_])) {
      return where + "the counts are wrong";
    }
  }
  const bool same =
      Run({requests.back(), requests[2]}).tokens == Row{outcome.tokens.back(), outcome.tokens[2]};
  return same ? "" : "the tokens depend on the batch";
}

std::string SampleTrial::CheckDistributions() {
  constexpr int kDraws = 1000;
  for (size_t setting = 0; setting < kSettings.size(); ++setting) {
    // Neighbours differ in just one of the three.
    std::vector<Request> requests(kDraws, Draw(kSettings[setting]));
    for (int i = 0; i < kDraws; ++i) {
      requests[i].seed_low = i % 10;
      requests[i].seed_high = i / 10 % 10;
      requests[i].length = i / 100;
    }
    const Row tokens = Run(requests).tokens;
    const Row shares = Probabilities(requests[0].Biased(), requests[0].counts, kSettings[setting]);
    for (int token = 0; token < vocabulary_; ++token) {
      const auto drawn = static_cast<double>(std::ranges::count(tokens, token));
      const double mean = kDraws * shares[token];
      const double slack = mean == 0 ? 0 : 1 + (4 * std::sqrt(mean * (1 - shares[token])));
      if (std::abs(drawn - mean) <= slack) continue;
      return absl::StrCat("setting ", setting, ": token ", token, " was drawn ", drawn,
                          " times, not about ", mean);
    }
  }
  return "";
}

std::string SampleTrial::CheckExtremes() {
  const std::vector<schema::Sampling> settings = {
      {},
      {.temperature = 1, .top_k = 3, .top_p = 0.5},
      {.temperature = 1e-40, .top_k = -1},
      {.temperature = kInfinity, .top_k = std::numeric_limits<int32_t>::max(), .top_p = -1},
      {kNan, 0, kNan, kNan, kNan, kNan, kNan},
      {1, 2, kNan, 2, 0, kInfinity, -kInfinity}};
  std::vector<Request> requests;
  for (const schema::Sampling& sampling : settings) {
    for (const float logit : {kNan, kInfinity, -kInfinity, -0.0F}) {
      requests.push_back(Draw(sampling));
      std::ranges::fill(requests.back().logits, logit);
    }
  }
  for (const double token : Run(requests).tokens) {
    if (token < 0 || token >= vocabulary_) return absl::StrCat("there is no token ", token);
  }

  requests.clear();
  for (const float logit : {kNan, kInfinity}) {
    for (const int token : {0, vocabulary_ / 2, vocabulary_ - 1}) {
      requests.emplace_back(Draw(settings[token % 2])).logits[token] = logit;
    }
  }
  for (const double log_probability : Run(requests).log_probabilities) {
    if (!std::isnan(log_probability)) return "a logit that is NaN or +inf went unreported";
  }
  return "";
}

}  // namespace hvm::cases
