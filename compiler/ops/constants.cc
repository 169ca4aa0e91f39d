#include "compiler/ops/constants.h"

#include <utility>
#include <vector>

namespace hvm::ops {

using ir::Value;

Value* Scalar(ir::Graph& graph, double value, DType dtype) {
  return graph.AddConstant(
      ir::MakeConstant({dtype, {}}, {ir::Literal(value, ir::ComputeType(dtype))}));
}

Value* ScalarLike(const Value* like, double value) {
  return Scalar(*like->graph, value, like->dtype());
}

std::optional<double> AsScalar(const Value* value) {
  if (!value->constant || value->constant->count() != 1) return std::nullopt;
  return ir::AsNumber(value->constant->Elements().front());
}

Value* FromDim(ir::Graph& graph, const ir::Dim& dim) {
  return graph.AddElements({DType::kI64, {}}, {ir::Index(dim)});
}

Value* FromDims(ir::Graph& graph, const ir::Shape& dims) {
  std::vector<ir::Expr> elements;
  for (const ir::Dim& dim : dims) elements.push_back(ir::Index(dim));
  return graph.AddElements({DType::kI64, {std::ssize(dims)}}, std::move(elements));
}

Value* Iota(ir::Graph& graph, const ir::Dim& count, const ir::Dim& start, const ir::Dim& step) {
  return graph.Define("iota", {}, {DType::kI64, {count}}, [&](const auto&, const ir::Position& at) {
    return ir::Index(start + at[0] * step);
  });
}

Value* Range(Value* start, Value* step, const ir::Dim& count) {
  const auto element = [&](const auto& in, const ir::Position& at) {
    const ir::Expr first = in[0](ir::Position(start->rank(), 0));
    return first + ir::Cast(ir::Index(at[0]), first->dtype) * in[1](ir::Position(step->rank(), 0));
  };
  return start->graph->Define("range", {start, step}, {start->dtype(), {count}}, element);
}

}  // namespace hvm::ops
