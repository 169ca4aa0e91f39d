#include "compiler/ops/random.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace hvm::ops {
namespace {

using ir::Expr;
using ir::Fn;

Expr Word(uint64_t bits) { return ir::Integer(static_cast<int64_t>(bits), DType::kU64); }

// Word `index` of the SplitMix64 stream that starts at `key`.
Expr SplitMix(const Expr& key, const Expr& index) {
  const auto fold = [](const Expr& x, uint64_t bits) {
    return ir::Call(Fn::kXor, {x, ir::Call(Fn::kShiftRight, {x, Word(bits)})});
  };
  const Expr state = key + (index + Word(1)) * Word(0x9e3779b97f4a7c15);
  return fold(fold(fold(state, 30) * Word(0xbf58476d1ce4e5b9), 27) * Word(0x94d049bb133111eb), 31);
}

Expr Fraction(const Expr& key, const ir::Dim& index, DType dtype) {
  const int digits = dtype == DType::kF64 ? 53 : 24;
  const Expr word = SplitMix(key, ir::Cast(ir::Index(index), DType::kU64));
  const Expr kept = ir::Call(Fn::kShiftRight, {word, Word(64 - digits)});
  return ir::Cast(kept, dtype) * ir::Float(std::ldexp(1, -digits), dtype);
}

}  // namespace

ir::Value* DrawKey(ir::Graph& graph, std::optional<uint64_t> seed) {
  const Expr drawn = ir::Call(Fn::kDraw, {Word(seed ? 0 : ~uint64_t{0})});
  // The attribute keeps two draws from being taken for one subexpression.
  ir::Node node = {.op = "draw",
                   .attributes = {{"place", std::ssize(graph.nodes())}},
                   .compute = ir::Compute{{}, SplitMix(drawn + Word(seed.value_or(0)), Word(0))}};
  return graph.AddNode(std::move(node), {{DType::kU64, {}}})->result();
}

ir::Value* Uniform(ir::Value* key, const ir::TensorType& type) {
  return key->graph->Define("uniform", {key}, type, [&](const auto& in, const ir::Position& at) {
    return Fraction(in[0]({}), ir::Flatten(at, type.shape), type.dtype);
  });
}

// The Box-Muller transform.
ir::Value* Normal(ir::Value* key, const ir::TensorType& type) {
  return key->graph->Define("normal", {key}, type, [&](const auto& in, const ir::Position& at) {
    const auto number = [&](double value) { return ir::Float(value, type.dtype); };
    const ir::Dim first = 2 * ir::Flatten(at, type.shape);
    const Expr share = number(1) - Fraction(in[0]({}), first, type.dtype);
    const Expr angle = number(2 * std::numbers::pi) * Fraction(in[0]({}), first + 1, type.dtype);
    return ir::Call(Fn::kSqrt, {number(-2) * ir::Call(Fn::kLog, {share})}) *
           ir::Call(Fn::kCos, {angle});
  });
}

}  // namespace hvm::ops
