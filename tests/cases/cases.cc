#include "tests/cases/cases.h"

#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/scatter.h"
#include "compiler/ops/sort.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"
#include "tests/cases/expert_cases.h"
#include "tests/cases/quantized_cases.h"

namespace hvm::cases {

namespace {

using enum DType;
using ir::Dim;
using oracle::Index;

constexpr double kEpsilon = 1e-5;
constexpr double kHidden = -std::numeric_limits<double>::infinity();

Dim Symbol(const char* name, int64_t typical = 64) { return Dim::Symbol(name, {}, typical); }

// Scaled so that a sum of `terms` products keeps the spread of the other factor.
Operand Weight(ir::Shape shape, double terms = 1) {
  return {std::move(shape), Normal(0, 1 / std::sqrt(terms)), true};
}

// From [low, high].
Fill Whole(int low, int high) {
  return [=](const Index&, std::mt19937& random) {
    return std::uniform_int_distribution(low, high)(random);
  };
}

Fill Masked(double fraction) {
  return [=](const Index& at, std::mt19937& random) {
    return std::bernoulli_distribution(fraction)(random) ? kHidden : Normal(0, 1)(at, random);
  };
}

ops::Window Square(const oracle::Window& window) {
  return {{window.size, window.size},
          {window.stride, window.stride},
          {window.dilation, window.dilation},
          {window.padding, window.padding},
          {window.padding, window.padding}};
}

// Each even column, activated, times the odd one after it.
ir::Value* Gate(ir::Value* pairs) {
  const auto side = [&](int first) { return ops::Slice(pairs, 1, first, pairs->dim(1) / 2, 2); };
  return ops::Mul(ops::Gelu(side(0)), side(1));
}

oracle::Array Gate(const oracle::Array& pairs) {
  const auto side = [&](int first) {
    return oracle::Tabulate({pairs.dim(0), pairs.dim(1) / 2},
                            [&](const Index& at) { return pairs[{at[0], 2 * at[1] + first}]; });
  };
  return Gelu(side(0)) * side(1);
}

// clang-format off
std::vector<Case> ElementwiseCases() {
  const Dim m = Symbol("m");
  const Dim n = Symbol("n");
  const oracle::Window pool = {.size = 3, .stride = 2, .padding = 1};
  return {
      {"broadcast_gelu", {kF32, kF16}, {{{m, n}, Normal(0, 2)}, {{n}}},
       {{{"m", 5}, {"n", 37}}, {{"m", 1}, {"n", 1}}, {{"m", 0}, {"n", 3}}, {{"m", 2}, {"n", 16500}}},
       [](const Values& x) { return ops::Gelu(ops::Add(x[0], x[1])); },
       [](const Arrays& x) { return Gelu(x[0] + x[1]); }},
      {"aligned_tanh", {kBF16, kF64}, {{{m, 64}}, {{m, 1}}}, {{{"m", 3}}, {{"m", 300}}},
       [](const Values& x) { return ops::Tanh(ops::Mul(x[0], x[1])); },
       [](const Arrays& x) { return Map(x[0] * x[1], [](double v) { return std::tanh(v); }); }},
      {"transpose", {kI8}, {{{m, 3, n}, Whole(-128, 127)}},
       {{{"m", 19}, {"n", 35}}, {{"m", 1}, {"n", 1}}},
       [](const Values& x) { return ops::Transpose(x[0], {2, 0, 1}); },
       [](const Arrays& x) { return Transpose(x[0], {2, 0, 1}); }},
      {"concat", {kF16}, {{{3, m}}, {{3, n}}}, {{{"m", 21}, {"n", 18}}, {{"m", 0}, {"n", 1}}},
       [](const Values& x) { return ops::Concat(x, 1); },
       [](const Arrays& x) {
         const int64_t seam = x[0].dim(1);
         return oracle::Tabulate({3, seam + x[1].dim(1)}, [&](const Index& at) {
           return at[1] < seam ? x[0][at] : x[1][{at[0], at[1] - seam}];
         });
       }},
      {"gather", {kF32}, {Weight({50, 24}), {.shape = {m}, .fill = Whole(-50, 49), .dtype = kI64}},
       {{{"m", 33}}, {{"m", 1}}, {{"m", 0}}},
       [](const Values& x) { return ops::Gather(x[0], x[1], 0); },
       [](const Arrays& x) { return Gather(x[0], x[1]); }},
      {"max_pool", {kF16}, {{{m, 16, 11, 9}}}, {{{"m", 2}}, {{"m", 0}}},
       [=](const Values& x) { return ops::MaxPool(x[0], Square(pool)); },
       [=](const Arrays& x) { return MaxPool(x[0], pool); }},
      {"average_pool", {kF32}, {{{2, 3, m, n}}}, {{{"m", 8}, {"n", 41}}, {{"m", 1}, {"n", 1}}},
       [=](const Values& x) { return ops::AveragePool(x[0], Square(pool), false); },
       [=](const Arrays& x) { return AveragePool(x[0], pool); }},
  };
}

std::vector<Case> RowCases() {
  const Dim m = Symbol("m");
  const Dim n = Symbol("n", 128);
  const std::vector<Sizes> any = {{{"m", 7}, {"n", 77}}, {{"m", 1}, {"n", 1}}, {{"m", 0}, {"n", 5}},
                                  {{"m", 3}, {"n", 0}}, {{"m", 2}, {"n", 40001}}};
  const std::vector<Sizes> rows = {{{"m", 13}}, {{"m", 1}}};
  return {
      {"softmax", {kF32, kF16}, {{{m, n}, Normal(100, 3)}}, any,
       [](const Values& x) { return ops::Softmax(x[0]); },
       [](const Arrays& x) { return Softmax(x[0]); }},
      {"masked_softmax", {kF32}, {{{m, 4}, Masked(0.7)}}, {{{"m", 200}}},
       [](const Values& x) { return ops::Softmax(x[0]); },
       [](const Arrays& x) { return Softmax(x[0]); }},
      {"log_softmax", {kBF16, kF64}, {{{m, 1000}, Normal(0, 4)}}, rows,
       [](const Values& x) { return ops::LogSoftmax(x[0]); },
       [](const Arrays& x) { return LogSoftmax(x[0]); }},
      {"residual_layer_norm", {kF32, kF16}, {{{m, 768}}, {{m, 768}}, Weight({768}), Weight({768})},
       rows,
       [](const Values& x) {
         return ops::Add(ops::Mul(ops::Normalize(ops::Add(x[0], x[1]), kEpsilon, true), x[2]), x[3]);
       },
       [](const Arrays& x) { return Normalize(x[0] + x[1], kEpsilon, true) * x[2] + x[3]; }},
      {"layer_norm_far_mean", {kF32}, {{{m, n}, Normal(10000, 1)}}, any,
       [](const Values& x) { return ops::Normalize(x[0], kEpsilon, true); },
       [](const Arrays& x) { return Normalize(x[0], kEpsilon, true); }},
      {"rms_norm", {kBF16}, {{{m, 100}, Normal(1, 300)}}, rows,
       [](const Values& x) { return ops::Normalize(x[0], kEpsilon, false); },
       [](const Arrays& x) { return Normalize(x[0], kEpsilon, false); }},
      {"sum_of_squares", {kF32, kI32}, {{{m, n}, Whole(-9, 9)}}, any,
       [](const Values& x) { return ops::Reduce(ir::Fn::kAdd, ops::Mul(x[0], x[0]), {1}, true); },
       [](const Arrays& x) { return Sum(x[0] * x[0], 1); }},
      {"row_max", {kF16}, {{{m, n}, Normal(-20, 1)}}, any,
       [](const Values& x) { return ops::Reduce(ir::Fn::kMax, x[0], {1}, true); },
       [](const Arrays& x) { return Max(x[0], 1); }},
      {"column_sum", {kF32}, {{{m, 40}}}, {{{"m", 150}}, {{"m", 1}}, {{"m", 0}}},
       [](const Values& x) { return ops::Reduce(ir::Fn::kAdd, x[0], {0}, true); },
       [](const Arrays& x) { return Sum(x[0], 0); }},
  };
}

Case SortCase(std::string name, DType keys, const Operand& x, std::optional<int64_t> count,
              bool descending, std::vector<Sizes> sizes) {
  return {std::move(name), {kI64}, {{.shape = x.shape, .fill = x.fill, .dtype = keys}},
          std::move(sizes),
          [=](const Values& y) {
            return ops::ArgSort(y[0], 1, count ? *count : y[0]->dim(1), descending);
          },
          [=](const Arrays& y) { return ArgSort(y[0], count.value_or(y[0].dim(1)), descending); }};
}

Case ScatterCase(std::string name, bool add) {
  const Dim m = Symbol("m");
  const Dim n = Symbol("n");
  return {std::move(name), {kF32},
          {{{300, n}}, {.shape = {m, n}, .fill = Whole(-300, 299), .dtype = kI64}, {{m, n}}},
          {{{"m", 90}, {"n", 5}}, {{"m", 1100}, {"n", 2}}, {{"m", 0}, {"n", 2}}, {{"m", 4}, {"n", 0}}},
          [=](const Values& x) {
            return ops::ScatterElements(x[0], x[1], x[2], 0, add ? ir::Fn::kAdd : ops::Combine());
          },
          [=](const Arrays& x) { return Scatter(x[0], x[1], x[2], add); }};
}

std::vector<Case> OrderCases() {
  const Dim m = Symbol("m");
  const Dim n = Symbol("n");
  const Fill awkward = [](const Index& at, std::mt19937& random) {
    constexpr std::array kSpecial = {0.0, -0.0, kHidden, -kHidden, double{NAN}, -double{NAN}, 1.0};
    const size_t choice = random() % (4 * kSpecial.size());
    return choice < kSpecial.size() ? kSpecial[choice] : Normal(0, 1)(at, random);
  };
  return {
      SortCase("sort", kF32, {{m, n}, awkward}, std::nullopt, false,
               {{{"m", 11}, {"n", 37}}, {{"m", 2}, {"n", 65}}, {{"m", 2}, {"n", 1025}},
                {{"m", 1}, {"n", 9300}}, {{"m", 3}, {"n", 1}}, {{"m", 0}, {"n", 4}}, {{"m", 4}, {"n", 0}}}),
      SortCase("top_few_of_many", kI64, {{m, 8200}, Whole(-3000, 3000)}, 5, true, {{{"m", 1}}}),
      SortCase("top_two_experts", kF16, {{m, 6}, awkward}, 2, true, {{{"m", 150}}}),
      ScatterCase("scatter", false),
      ScatterCase("scatter_add", true),
  };
}

std::vector<Case> MatmulCases() {
  const Dim b = Symbol("b", 2);
  const Dim m = Symbol("m", 128);
  const Dim n = Symbol("n");
  const Dim k = Symbol("k");
  const Dim t = Symbol("t", 1);
  const auto product = [](const Values& x) { return ops::Matmul(x[0], x[1]); };
  const auto expected = [](const Arrays& x) { return Matmul(x[0], x[1]); };
  return {
      {"linear_gelu", {kF32, kF16}, {{{m, 320}}, Weight({320, 136}, 320), Weight({136})},
       {{{"m", 77}}, {{"m", 1}}, {{"m", 2}}, {{"m", 3}}, {{"m", 0}}, {{"m", 600}}},
       [](const Values& x) { return ops::Gelu(ops::Add(ops::Matmul(x[0], x[1]), x[2])); },
       [](const Arrays& x) { return Gelu(Matmul(x[0], x[1]) + x[2]); }},
      {"deep_linear_residual", {kBF16}, {{{b, 9, 2048}}, Weight({2048, 64}, 2048), {{b, 9, 64}}},
       {{{"b", 2}}, {{"b", 9}}},
       [](const Values& x) { return ops::Add(ops::Matmul(x[0], x[1]), x[2]); },
       [](const Arrays& x) { return Matmul(x[0], x[1]) + x[2]; }},
      {"gated_linear", {kF32, kBF16}, {{{m, 192}}, Weight({192, 152}, 192), Weight({152})},
       {{{"m", 77}}, {{"m", 1}}},
       [](const Values& x) { return Gate(ops::Add(ops::Matmul(x[0], x[1]), x[2])); },
       [](const Arrays& x) { return Gate(Matmul(x[0], x[1]) + x[2]); }},
      // Few rows, as in decoding, and then more than a thin matmul takes.
      {"normed_gate", {kBF16}, {{{t, 576}, Normal(1, 300)}, Weight({576}), Weight({576, 88}, 576)},
       {{{"t", 1}}, {{"t", 3}}, {{"t", 8}}, {{"t", 9}}, {{"t", 65}}, {{"t", 0}}},
       [](const Values& x) {
         return Gate(ops::Matmul(ops::Mul(ops::Normalize(x[0], kEpsilon, false), x[1]), x[2]));
       },
       [](const Arrays& x) { return Gate(Matmul(Normalize(x[0], kEpsilon, false) * x[1], x[2])); }},
      {"layer_normed_linear", {kF16},
       {{{t, 1, 200}, Normal(50, 1)}, Weight({200}), Weight({200}), Weight({200, 4301}, 200)},
       {{{"t", 1}}, {{"t", 2}}},
       [](const Values& x) {
         ir::Value* y = ops::Add(ops::Mul(ops::Normalize(x[0], kEpsilon, true), x[1]), x[2]);
         return ops::Matmul(y, x[3]);
       },
       [](const Arrays& x) { return Matmul(Normalize(x[0], kEpsilon, true) * x[1] + x[2], x[3]); }},
      {"odd_linear", {kF32, kF16}, {{{m, 45}}, Weight({45, 7}, 45)}, {{{"m", 35}}, {{"m", 1}}},
       product, expected},
      {"matrix_vector", {kF32, kBF16}, {{{1, 1000}}, Weight({1000, 96}, 1000)}, {{}},
       product, expected},
      {"batched_matmul", {kF32, kF16}, {{{b, m, k}}, {{b, k, n}}},
       {{{"b", 2}, {"m", 37}, {"k", 291}, {"n", 70}}, {{"b", 1}, {"m", 1}, {"k", 1}, {"n", 1}},
        {{"b", 2}, {"m", 3}, {"k", 0}, {"n", 5}}, {{"b", 1}, {"m", 3}, {"k", 4}, {"n", 0}}},
       product, expected},
      {"batched_weight", {kF32}, {{{3, m, 32}}, Weight({3, 32, 48}, 32)}, {{{"m", 20}}},
       product, expected},
      {"transposed_matmul", {kF16}, {{{64, m}}, {{n, 64}}},
       {{{"m", 40}, {"n", 72}}, {{"m", 3}, {"n", 1}}},
       [](const Values& x) {
         ir::Value* c = ops::Matmul(ops::SwapAxes(x[0], 0, 1), ops::SwapAxes(x[1], 0, 1));
         return ops::SwapAxes(c, 0, 1);
       },
       [](const Arrays& x) { return Matmul(x[1], x[0]); }},
      {"integer_matmul", {kI32}, {{{m, 17}, Whole(-99, 99)}, {{17, 5}, Whole(-99, 99)}},
       {{{"m", 6}}}, product, expected},
      // The first kernel stores both the residual sum and its activation.
      {"preactivation", {kF32, kF16}, {{{m, 40}}, Weight({40, 40}, 40), Weight({40})},
       {{{"m", 37}}, {{"m", 1}}},
       [](const Values& x) {
         ir::Value* sum = ops::Add(ops::Matmul(x[0], x[1]), x[0]);
         return ops::Add(ops::Matmul(ops::Relu(ops::Mul(sum, x[2])), x[1]), sum);
       },
       [](const Arrays& x) {
         const oracle::Array sum = Matmul(x[0], x[1]) + x[0];
         return Matmul(Relu(sum * x[2]), x[1]) + sum;
       }},
      // Several launches, whose buffers share the arena.
      {"two_blocks", {kF32, kF16}, {{{m, 64}}, Weight({64, 128}, 64), Weight({128, 64}, 128)},
       {{{"m", 24}}, {{"m", 130}}, {{"m", 1}}},
       [](const Values& x) {
         ir::Value* state = x[0];
         for (int block = 0; block < 2; ++block) {
           ir::Value* update = ops::Matmul(ops::Relu(ops::Matmul(state, x[1])), x[2]);
           state = ops::Normalize(ops::Add(state, update), kEpsilon, true);
         }
         return state;
       },
       [](const Arrays& x) {
         oracle::Array state = x[0];
         for (int block = 0; block < 2; ++block) {
           state = Normalize(state + Matmul(Relu(Matmul(state, x[1])), x[2]), kEpsilon, true);
         }
         return state;
       }},
  };
}

// Operands: an image, filters and a bias.
Case ConvCase(std::string name, std::vector<DType> dtypes, const ir::Shape& image, int64_t filters,
              int64_t groups, const oracle::Window& window, std::vector<Sizes> sizes) {
  const int64_t inputs = *image[1].constant() / groups;
  const auto terms = static_cast<double>(inputs * window.size * window.size);
  return {std::move(name), std::move(dtypes),
          {{image}, Weight({filters, inputs, window.size, window.size}, terms),
           Weight({filters, 1, 1})},
          std::move(sizes),
          [=](const Values& x) {
            return ops::Relu(ops::Add(ops::Conv(x[0], x[1], Square(window), groups), x[2]));
          },
          [=](const Arrays& x) { return Relu(Conv(x[0], x[1], window) + x[2]); }};
}

// Between two pointwise convolutions, and so with its channels last.
Case DepthwiseCase(std::string name, std::vector<DType> dtypes, const oracle::Window& window) {
  const oracle::Window point = {.size = 1};
  return {std::move(name), std::move(dtypes),
          {{{Symbol("b", 8), 8, Symbol("h", 64), Symbol("w", 64)}}, Weight({24, 8, 1, 1}, 8),
           Weight({24, 1, window.size, window.size}, window.size * window.size), Weight({8, 24, 1, 1}, 24)},
          {{{"b", 2}, {"h", 9}, {"w", 13}}, {{"b", 1}, {"h", 1}, {"w", 1}}, {{"b", 0}, {"h", 2}, {"w", 2}}},
          [=](const Values& x) {
            ir::Value* wide = ops::Conv(x[0], x[1], Square(point), 1);
            return ops::Conv(ops::Relu(ops::Conv(wide, x[2], Square(window), 24)), x[3], Square(point), 1);
          },
          [=](const Arrays& x) {
            return Conv(Relu(Conv(Conv(x[0], x[1], point), x[2], window)), x[3], point);
          }};
}

std::vector<Case> ConvCases() {
  const Dim b = Symbol("b", 1);
  const Dim h = Symbol("h", 16);
  const Dim w = Symbol("w", 16);
  const std::vector<Sizes> batches = {{{"b", 2}}, {{"b", 1}}, {{"b", 0}}};
  const oracle::Window same = {.size = 3, .padding = 1};
  const oracle::Window halving = {.size = 1, .stride = 2};
  return {
      ConvCase("stem_conv", {kF32, kF16}, {b, 3, 20, 22}, 64, 1,
               {.size = 7, .stride = 2, .padding = 3}, batches),
      ConvCase("dilated_conv", {kBF16}, {1, 24, h, w}, 10, 1,
               {.size = 3, .padding = 2, .dilation = 2}, {{{"h", 9}, {"w", 6}}, {{"h", 1}, {"w", 1}}}),
      ConvCase("grouped_conv", {kF32}, {b, 16, 6, 7}, 32, 2, same, batches),
      ConvCase("narrow_groups", {kF16, kBF16}, {b, 40, 6, 11}, 40, 10, same, batches),
      ConvCase("depthwise_conv", {kF16}, {b, 24, 6, 7}, 24, 24, same, batches),
      ConvCase("thin_conv", {kF16}, {1, 3, h, w}, 8, 1, {.size = 3, .padding = 1, .dilation = 2},
               {{{"h", 9}, {"w", 6}}, {{"h", 3}, {"w", 3}}}),
      DepthwiseCase("inverted_bottleneck", {kF16, kF32}, {.size = 3, .stride = 2, .padding = 1}),
      DepthwiseCase("dilated_depthwise", {kBF16}, {.size = 5, .padding = 4, .dilation = 2}),
      {"residual_convs", {kF32, kF16},
       {{{b, 8, 13, 11}}, Weight({32, 8, 1, 1}, 8), Weight({32, 32, 3, 3}, 288)}, batches,
       [=](const Values& x) {
         ir::Value* inner = ops::Relu(ops::Conv(x[0], x[1], Square(halving), 1));
         return ops::Add(ops::Conv(inner, x[2], Square(same), 1), inner);
       },
       [=](const Arrays& x) {
         const oracle::Array inner = Relu(Conv(x[0], x[1], halving));
         return Conv(inner, x[2], same) + inner;
       }},
  };
}

// Two heads. The bias, if there is one, is broadcast.
Case AttentionCase(std::string name, std::vector<DType> dtypes, int64_t head, int64_t value,
                   bool causal, const std::optional<Operand>& bias) {
  const Dim b = Symbol("b", 1);
  const Dim q = Symbol("q", 128);
  const Dim k = Symbol("k", 128);
  const double scale = 1 / std::sqrt(head);
  std::vector<Operand> operands = {{{b, 2, q, head}}, {{b, 2, k, head}}, {{b, 2, k, value}}};
  if (bias) operands.push_back(*bias);
  return {std::move(name), std::move(dtypes), operands,
          {{{"b", 2}, {"q", 19}, {"k", 77}}, {{"b", 1}, {"q", 1}, {"k", 1}},
           {{"b", 1}, {"q", 140}, {"k", 131}}, {{"b", 1}, {"q", 2}, {"k", 0}},
           {{"b", 0}, {"q", 3}, {"k", 3}}},
          [=](const Values& x) {
            const ir::Shape scores = {x[0]->dim(0), x[0]->dim(1), x[0]->dim(2), x[1]->dim(2)};
            ir::Value* expanded = bias ? ops::Expand(x[3], scores) : nullptr;
            return ops::Attention(x[0], x[1], x[2], expanded, scale, causal);
          },
          [=](const Arrays& x) {
            return Attention(x[0], x[1], x[2], bias ? x[3] : oracle::Array{{}, {0}}, scale, causal);
          }};
}

std::vector<Case> AttentionCases() {
  const Dim b = Symbol("b", 1);
  const Dim q = Symbol("q", 128);
  const Dim k = Symbol("k", 128);
  // Every third query sees nothing, and the next one nothing in the first block of keys.
  const Fill blinding = [](const Index& at, std::mt19937& random) {
    const bool hidden = at[0] % 3 == 0 || (at[0] % 3 == 1 && at[1] < 70);
    return hidden ? kHidden : Masked(0.2)(at, random);
  };
  return {
      AttentionCase("padded_attention", {kF32, kF16}, 64, 64, false, {{{b, 1, 1, k}, Masked(0.3)}}),
      AttentionCase("causal_attention", {kF32, kBF16}, 32, 32, true, std::nullopt),
      AttentionCase("blinded_attention", {kF32, kF16}, 20, 7, true, {{{q, k}, blinding}}),
  };
}
// clang-format on

}  // namespace

Fill Normal(double mean, double deviation) {
  return [=](const Index&, std::mt19937& random) {
    return std::normal_distribution(mean, deviation)(random);
  };
}

std::vector<Case> AllCases() {
  std::vector<Case> all;
  for (const auto family : {ElementwiseCases, RowCases, OrderCases, MatmulCases, QuantizedCases,
                            ExpertCases, ConvCases, AttentionCases}) {
    for (Case& one : family()) all.push_back(std::move(one));
  }
  return all;
}

Case FindCase(const std::string& name) {
  for (Case& one : AllCases()) {
    if (one.name == name) return std::move(one);
  }
  throw std::invalid_argument("there is no case named " + name);
}

}  // namespace hvm::cases
