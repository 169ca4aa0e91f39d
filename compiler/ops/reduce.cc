#include "compiler/ops/reduce.h"

#include <algorithm>
#include <limits>
#include <string>

#include "compiler/ops/anchors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;

constexpr int64_t kAccumulationBlock = 256;

Shape Extents(const Value* x, const std::vector<int64_t>& axes) {
  Shape extents;
  for (const int64_t axis : axes) extents.push_back(x->shape()[axis]);
  return extents;
}

// The elements [begin, end) along `axis`, of which there are at most `most`, combined.
Expr CombineRun(Fn combine, const std::function<Expr(const Position&)>& x, const Position& at,
                int axis, const Dim& begin, const Dim& end, const Dim& most) {
  return ir::Reduce(combine, most, [&](const Dim& i) {
    const Expr element = x(With(at, axis, begin + i));
    return ir::If(ir::Less(ir::Index(begin + i), ir::Index(end)), element,
                  ir::Identity(combine, element->dtype));
  });
}

auto Exponentials(const ir::Operand& x, const Expr& shift) {
  return [=](const Position& at) { return ir::Call(Fn::kExp, {x(at) - shift}); };
}

// The logarithm of the sum of exponentials of each block along `axis`.
Value* LogBlockTotals(Value* x, int axis) {
  const Dim& size = x->dim(axis);
  const ir::TensorType type = {ir::ComputeType(x->dtype()),
                               With(x->shape(), axis, ir::CeilDiv(size, kAccumulationBlock))};
  const auto combine_block = [&](Fn combine, const auto& element, const Position& at) {
    return CombineRun(combine, element, at, axis, at[axis] * kAccumulationBlock, size,
                      ir::Min(size, kAccumulationBlock));
  };
  Value* greatest = x->graph->Define(
      "block_totals", {x}, type,
      [&](const auto& in, const Position& at) { return combine_block(Fn::kMax, in[0], at); });
  return x->graph->Define(
      "block_totals", {x, greatest}, type, [&](const auto& in, const Position& at) {
        const Expr shift = ShiftFor(in[1](at));
        return ir::Call(Fn::kLog, {combine_block(Fn::kAdd, Exponentials(in[0], shift), at)}) +
               shift;
      });
}

Value* AccumulateLogarithms(Value* x, int axis, bool in_blocks) {
  const Dim& size = x->dim(axis);
  std::vector<Value*> operands = {
      x, Accumulate(Fn::kMax, x, axis, /*exclusive=*/false, /*reverse=*/false)};
  if (in_blocks) {
    Value* totals = LogBlockTotals(x, axis);
    operands.push_back(
        AccumulateLogarithms(totals, axis, ir::Typical(totals->dim(axis)) > kAccumulationBlock));
  }
  return x->graph->Define("accumulate", operands, x->type, [&](const auto& in, const Position& at) {
    const Expr shift = ShiftFor(in[1](at));
    const Dim block = in_blocks ? at[axis] / kAccumulationBlock : 0;
    Expr sum =
        CombineRun(Fn::kAdd, Exponentials(in[0], shift), at, axis, block * kAccumulationBlock,
                   at[axis] + 1, in_blocks ? ir::Min(size, kAccumulationBlock) : size);
    if (in_blocks) {
      sum = sum + ir::If(ir::Less(ir::Index(0), ir::Index(block)),
                         Exponentials(in[2], shift)(With(at, axis, block - 1)),
                         ir::Float(0, shift->dtype));
    }
    return ir::Call(Fn::kLog, {sum}) + shift;
  });
}

// No wider type holds their sum, so the quotients and the remainders are summed apart.
Value* MeanOfLongs(Value* x, const std::vector<int64_t>& axes, bool keep, const Dim& count) {
  Value* divisor = Cast(FromDim(*x->graph, count), x->dtype());
  Value* quotients = Reduce(Fn::kAdd, Div(x, divisor), axes, keep);
  Value* remainders = Reduce(Fn::kAdd, Apply(Fn::kRem, {x, divisor}), axes, keep);
  return Map("mean", {quotients, remainders, divisor}, x->dtype(), [&](const auto& e) {
    const Expr zero = ir::Integer(0, x->dtype());
    const Expr whole = e[0] + e[1] / e[2];
    const Expr rest = ir::Call(Fn::kRem, {e[1], e[2]});
    // It is truncated, so a fraction of the other sign takes it one nearer to zero.
    return whole + ir::Cast(ir::Less(whole, zero) & ir::Less(zero, rest), x->dtype()) -
           ir::Cast(ir::Less(zero, whole) & ir::Less(rest, zero), x->dtype());
  });
}

}  // namespace

Value* Reduce(Fn combine, Value* x, const std::vector<int64_t>& axes, bool keep) {
  if (axes.empty()) return x;
  const std::vector<int64_t> reduced = ResolveAxes(axes, x->rank());
  const auto is_reduced = [&](int axis) { return std::ranges::binary_search(reduced, axis); };
  const Shape extents = Extents(x, reduced);
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (keep || !is_reduced(axis)) shape.push_back(is_reduced(axis) ? 1 : x->dim(axis));
  }
  const auto element = [&](const auto& in, const Position& at) {
    return ir::Reduce(combine, ir::ElementCount(extents), [&](const Dim& index) {
      const Position inner = ir::Unflatten(index, extents);
      Position position;
      int passed = 0;
      for (int axis = 0; axis < x->rank(); ++axis) {
        position.push_back(is_reduced(axis) ? inner[passed++] : at[keep ? axis : axis - passed]);
      }
      return in[0](position);
    });
  };
  return x->graph->Define(
      "reduce", {x}, {x->dtype(), shape}, element,
      {{"combine", std::string(ir::Name(combine))}, {"axes", reduced}, {"keep", int64_t{keep}}});
}

Value* Mean(Value* x, const std::vector<int64_t>& axes, bool keep) {
  if (axes.empty()) return x;
  const Dim count = ir::Max(ir::ElementCount(Extents(x, ResolveAxes(axes, x->rank()))), 1);
  const bool is_integer = IsInteger(x->dtype());
  if (is_integer && ByteSize(x->dtype()) == 8) return MeanOfLongs(x, axes, keep, count);
  Value* sum =
      Reduce(Fn::kAdd, Cast(x, is_integer ? DType::kI64 : ir::ComputeType(x->dtype())), axes, keep);
  return Cast(Div(sum, Cast(FromDim(*x->graph, count), sum->dtype())), x->dtype());
}

Value* ArgReduce(Fn combine, Value* x, int axis, bool keep, bool last) {
  axis = ResolveAxis(axis, x->rank());
  x->graph->RequireLessEqual(1, x->dim(axis), "an empty axis has no least or greatest element");
  // Both passes must see the same roundings, which they may not if each computes x for itself.
  if (x->producer && IsFloat(x->dtype())) x = Copy(x);
  Value* extreme = Reduce(combine, x, {axis}, /*keep=*/true);
  const auto candidate = [&](const auto& in, const Position& at) {
    const Expr element = in[0](at);
    const Expr found = ir::Equal(element, in[1](With(at, axis, 0))) | !ir::Equal(element, element);
    return ir::Select(found, ir::Index(at[axis]), ir::Index(last ? 0 : x->dim(axis) - 1));
  };
  Value* indices = x->graph->Define("locate", {x, extreme}, {DType::kI64, x->shape()}, candidate);
  return Reduce(last ? Fn::kMax : Fn::kMin, indices, {axis}, keep);
}

Value* Accumulate(Fn combine, Value* x, int axis, bool exclusive, bool reverse) {
  ir::Graph& graph = *x->graph;
  axis = ResolveAxis(axis, x->rank());
  if (reverse) return Flip(Accumulate(combine, Flip(x, axis), axis, exclusive, false), axis);
  const Dim& size = x->dim(axis);
  const auto each_by_itself = [&](Value* y, int64_t self) {
    return graph.Define("accumulate", {y}, y->type, [&](const auto& in, const Position& at) {
      return CombineRun(combine, in[0], at, axis, 0, at[axis] + self, y->dim(axis));
    });
  };
  const int64_t self = exclusive ? 0 : 1;
  if (ir::ProveLessEqual(size, kAccumulationBlock)) return each_by_itself(x, self);

  const Dim blocks = ir::CeilDiv(size, kAccumulationBlock);
  const Dim block_size = ir::Min(size, kAccumulationBlock);
  const auto total = [&](const auto& in, const Position& at) {
    return CombineRun(combine, in[0], at, axis, at[axis] * kAccumulationBlock, size, block_size);
  };
  Value* totals = graph.Define(
      "block_totals", {x}, {ir::ComputeType(x->dtype()), With(x->shape(), axis, blocks)}, total);
  Value* before = ir::Typical(blocks) > kAccumulationBlock
                      ? Accumulate(combine, totals, axis, /*exclusive=*/true, /*reverse=*/false)
                      : each_by_itself(totals, 0);
  return graph.Define("accumulate", {x, before}, x->type, [&](const auto& in, const Position& at) {
    const Dim block = at[axis] / kAccumulationBlock;
    return ir::Call(combine, {in[1](With(at, axis, block)),
                              CombineRun(combine, in[0], at, axis, block * kAccumulationBlock,
                                         at[axis] + self, block_size)});
  });
}

Value* LogCumSumExp(Value* x, int axis) {
  axis = ResolveAxis(axis, x->rank());
  return AccumulateLogarithms(x, axis, !ir::ProveLessEqual(x->dim(axis), kAccumulationBlock));
}

Expr ShiftFor(const Expr& greatest) {
  const Expr infinity = ir::Float(std::numeric_limits<double>::infinity(), greatest->dtype);
  return ir::Select(ir::Less(ir::Call(Fn::kAbs, {greatest}), infinity), greatest,
                    ir::Float(0, greatest->dtype));
}

Value* CumSum(Value* x, int axis, bool exclusive, bool reverse) {
  return Accumulate(Fn::kAdd, x, axis, exclusive, reverse);
}

}  // namespace hvm::ops
