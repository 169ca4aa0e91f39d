#include "compiler/passes/recognition/recognize_gelu.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Value;

// The longest chain of arithmetic on either side of the erf or the tanh.
constexpr int kMaxFormulaDepth = 5;

// In two unknowns, x and t: the coefficient of each pair of powers.
using Polynomial = std::map<std::pair<int, int>, double>;

Polynomial Sum(Polynomial a, const Polynomial& b) {
  for (const auto& [powers, coefficient] : b) a[powers] += coefficient;
  return a;
}

Polynomial Product(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [p, x] : a) {
    for (const auto& [q, y] : b) product[{p.first + q.first, p.second + q.second}] += x * y;
  }
  return product;
}

std::optional<Polynomial> AsPolynomial(const Value* value, const Value* x, const Value* t,
                                       int depth = kMaxFormulaDepth) {
  if (value == x) return Polynomial{{{1, 0}, 1}};
  if (value == t) return Polynomial{{{0, 1}, 1}};
  if (const auto number = ops::AsScalar(value)) return Polynomial{{{0, 0}, *number}};
  if (depth == 0 || value->producer == nullptr) return std::nullopt;
  const ir::Node& node = *value->producer;
  if (node.operands.size() != 2) return std::nullopt;
  const auto a = AsPolynomial(node.operands[0], x, t, depth - 1);
  const auto b = a ? AsPolynomial(node.operands[1], x, t, depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  const std::optional<double> number = ops::AsScalar(node.operands[1]);
  if (node.op == "add") return Sum(*a, *b);
  if (node.op == "mul") return Product(*a, *b);
  if (node.op == "div" && number) return Product(*a, {{{0, 0}, 1 / *number}});
  if (node.op == "pow" && number == 3.0) return Product(*a, Product(*a, *a));
  return std::nullopt;
}

// To within the rounding of a few coefficients to `dtype`.
bool IsClose(const std::optional<Polynomial>& found, const Polynomial& expected, DType dtype) {
  double tolerance = dtype == DType::kF64 ? 1e-15 : 1e-6;
  if (IsHalf(dtype)) tolerance = dtype == DType::kF16 ? 1e-3 : 8e-3;
  return found && std::ranges::equal(*found, expected, [=](const auto& a, const auto& b) {
           return a.first == b.first && std::abs(a.second - b.second) <= tolerance * b.second;
         });
}

// What `value` is made of by a few sums and products.
void CollectTerms(const Value* value, int depth, std::vector<Value*>& terms) {
  const bool arithmetic =
      ProducedBy(value, "add") || ProducedBy(value, "mul") || ProducedBy(value, "div");
  if (depth == 0 || !arithmetic) return;
  for (Value* operand : value->producer->operands) {
    terms.push_back(operand);
    CollectTerms(operand, depth - 1, terms);
  }
}

Value* MatchGelu(Value* value) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Polynomial gated = {{{1, 0}, 0.5}, {{1, 1}, 0.5}};
  const Polynomial erf_argument = {{{1, 0}, 1 / std::numbers::sqrt2}};
  const Polynomial tanh_argument = {{{1, 0}, slope}, {{3, 0}, slope * 0.044715}};

  std::vector<Value*> terms;
  CollectTerms(value, kMaxFormulaDepth, terms);
  for (const Value* t : terms) {
    const bool is_erf = ProducedBy(t, "erf") != nullptr;
    if (!is_erf && !ProducedBy(t, "tanh")) continue;
    for (Value* x : terms) {
      if (x->type == value->type && IsClose(AsPolynomial(value, x, t), gated, x->dtype()) &&
          IsClose(AsPolynomial(t->producer->operands[0], x, t),
                  is_erf ? erf_argument : tanh_argument, x->dtype())) {
        return is_erf ? ops::Gelu(x) : ops::GeluTanh(x);
      }
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<ir::Graph> RecognizeGelu(const ir::Graph& graph) {
  return RewriteValues(graph, MatchGelu);
}

}  // namespace hvm::passes
