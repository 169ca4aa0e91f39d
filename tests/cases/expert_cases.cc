#include "tests/cases/expert_cases.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/experts.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"
#include "compiler/weights/quantize.h"
#include "compiler/weights/stack.h"
#include "tests/cases/quantized_cases.h"

namespace hvm::cases {
namespace {

struct Mixture {
  ir::Dim tokens;
  int64_t routed, hidden, size;
  ops::Router router;
  std::optional<weights::Format> format;
  // Whether a norm and a matmul make the logits. Rounding would then decide near ties, so such a
  // router must choose every expert.
  bool is_whole_layer = false;
};

enum MixtureOperand : uint8_t { kTokens, kLogits, kScoreBias, kUp, kUpBias, kDown, kDownBias };

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<int64_t> BestFirst(const std::vector<double>& merits) {
  std::vector<int64_t> order(merits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return merits[i]; });
  return order;
}

// Each expert's weight for one token.
std::vector<double> ExpertWeights(const Mixture& mixture, const double* logits,
                                  const oracle::Array& bias) {
  const ops::Router& router = mixture.router;
  std::vector<double> scores;
  std::vector<double> merits;
  for (int64_t e = 0; e < mixture.routed; ++e) {
    scores.push_back(router.sigmoid ? Logistic(logits[e]) : std::exp(logits[e]));
    merits.push_back(scores[e] + (router.sigmoid ? bias.values[e] : 0));
  }
  const int64_t width = mixture.routed / router.groups;
  std::vector<double> groups;
  for (auto first = merits.begin(); first != merits.end(); first += width) {
    const std::vector<int64_t> best = BestFirst({first, first + width});
    groups.push_back(first[best[0]] + first[best[1]]);
  }
  for (int64_t i = router.chosen_groups; i < router.groups; ++i) {
    std::fill_n(&merits[BestFirst(groups)[i] * width], width, -INFINITY);
  }
  std::vector<double> weights(mixture.routed);
  for (int64_t i = 0; i < router.chosen; ++i) {
    weights[BestFirst(merits)[i]] = scores[BestFirst(merits)[i]];
  }
  const std::vector<double>& terms = router.normalizes ? weights : scores;
  const double total =
      router.sigmoid && !router.normalizes ? 1 : std::reduce(terms.begin(), terms.end());
  for (double& weight : weights) weight *= router.scale / total;
  if (router.shared == ops::SharedExpert::kWhole) weights.push_back(1);
  if (router.shared == ops::SharedExpert::kGated)
    weights.push_back(Logistic(logits[mixture.routed]));
  return weights;
}

// Every expert takes every token, and most have a weight of 0.
oracle::Array ExpectMixture(const Mixture& mixture, const Arrays& in) {
  const oracle::Array x =
      mixture.is_whole_layer ? Normalize(in[kTokens], 1e-5, false) : in[kTokens];
  const oracle::Array logits = mixture.is_whole_layer ? Matmul(x, in[kLogits]) : in[kLogits];
  std::vector<std::vector<double>> weights;
  for (int64_t token = 0; token < x.dim(0); ++token) {
    weights.push_back(
        ExpertWeights(mixture, &logits.values[token * logits.dim(1)], in[kScoreBias]));
  }
  oracle::Array y = in[kTokens];
  for (int64_t e = 0; e < in[kUp].dim(0); ++e) {
    const auto linear = [&](const oracle::Array& a, const auto& stack, const auto& biases) {
      const oracle::Array matrix =
          oracle::Tabulate({stack.dim(1), stack.dim(2)},
                           [&](const oracle::Index& at) { return stack[{e, at[0], at[1]}]; });
      return Matmul(a, mixture.format ? Dequantized(matrix, *mixture.format) : matrix) +
             Gather(biases, {{1}, {static_cast<double>(e)}});
    };
    const oracle::Array pairs = linear(x, in[kUp], in[kUpBias]);
    const oracle::Array gated =
        oracle::Tabulate({x.dim(0), mixture.size}, [&](const oracle::Index& at) {
          return Logistic(pairs[{at[0], 2 * at[1]}]) * pairs[{at[0], 2 * at[1] + 1}];
        });
    const oracle::Array weight =
        oracle::Tabulate({x.dim(0), 1}, [&](const oracle::Index& at) { return weights[at[0]][e]; });
    y = y + weight * linear(gated, in[kDown], in[kDownBias]);
  }
  return y;
}

ir::Value* BuildMixture(const Mixture& mixture, const Values& in) {
  ir::Value* x = mixture.is_whole_layer ? ops::Normalize(in[kTokens], 1e-5, false) : in[kTokens];
  ir::Value* logits =
      mixture.is_whole_layer ? ops::Cast(ops::Matmul(x, in[kLogits]), DType::kF32) : in[kLogits];
  const ops::Routing routing =
      ops::Route(logits, mixture.router.sigmoid ? in[kScoreBias] : nullptr, mixture.router);
  const auto linear = [&](ir::Value* a, ir::Value* stack, ir::Value* biases) {
    std::vector<ir::ConstantPtr> matrices;
    for (int64_t e = 0; e < stack->dim(0).offset(); ++e) {
      const ir::ConstantPtr matrix = ops::Squeeze(ops::Slice(stack, 0, e, 1), {0})->constant;
      matrices.push_back(mixture.format ? weights::Quantize(matrix, *mixture.format) : matrix);
    }
    return ops::Add(
        ops::GatheredMatmul(a, a->graph->AddConstant(weights::Stack(matrices)), routing),
        ops::Gather(biases, routing.experts, 0));
  };
  ir::Value* pairs = linear(x, in[kUp], in[kUpBias]);
  ir::Value* gates = ops::Sigmoid(ops::Slice(pairs, -1, 0, mixture.size, 2));
  ir::Value* gated = ops::Mul(gates, ops::Slice(pairs, -1, 1, mixture.size, 2));
  return ops::Add(in[kTokens], ops::MixExperts(linear(gated, in[kDown], in[kDownBias]), routing));
}

Case MixtureCase(std::string name, DType dtype, const Mixture& mixture, std::vector<Sizes> sizes) {
  const auto [tokens, routed, hidden, size, router, format, is_whole_layer] = mixture;
  const int64_t experts = routed + (router.shared == ops::SharedExpert::kNone ? 0 : 1);
  const int64_t logits = routed + (router.shared == ops::SharedExpert::kGated ? 1 : 0);
  // Some experts get several tiles of rows and some get none, and there are ties.
  const Fill uneven = [](const oracle::Index& at, std::mt19937& random) {
    return static_cast<double>(random() % 9) / 2 - static_cast<double>(at[1] % 7);
  };
  const Fill of_tokens = Normal(0, 1 / std::sqrt(hidden));
  return {std::move(name),
          {dtype},
          {{{tokens, hidden}},
           is_whole_layer ? Operand{{hidden, logits}, of_tokens, true}
                          : Operand{{tokens, logits}, uneven, false, DType::kF32},
           {{routed}, Normal(0, 0.1), true, DType::kF32},
           {{experts, hidden, 2 * size}, of_tokens, true},
           {{experts, 2 * size}, Normal(0, 0.5), true},
           {{experts, size, hidden}, Normal(0, 1 / std::sqrt(size)), true},
           {{experts, hidden}, Normal(0, 0.5), true}},
          std::move(sizes),
          std::bind_front(BuildMixture, mixture),
          std::bind_front(ExpectMixture, mixture)};
}

}  // namespace

std::vector<Case> ExpertCases() {
  using enum ops::SharedExpert;
  const ops::Router grouped = {.chosen = 3,
                               .sigmoid = true,
                               .scale = 1.5,
                               .groups = 4,
                               .chosen_groups = 2,
                               .shared = kWhole};
  const ir::Dim pair = ir::Dim::Symbol("m", {0, 2}, 1);
  return {
      MixtureCase("expert_layer", DType::kBF16,
                  {1, 2, 200, 136, {.chosen = 2, .shared = kGated}, {}, true}, {{}}),
      MixtureCase("int4_experts", DType::kF16, {pair, 36, 72, 136, grouped, weights::kInt4},
                  {{{"m", 1}}, {{"m", 0}}, {{"m", 2}}}),
      MixtureCase("grouped_experts", DType::kF16,
                  {60, 35, 72, 20, {.chosen = 2, .normalizes = false}}, {{}}),
      MixtureCase("grouped_int8_experts", DType::kBF16,
                  {100, 7, 72, 24, {.chosen = 3}, weights::kInt8}, {{}}),
  };
}

}  // namespace hvm::cases
