#include <bit>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/broadcast.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Position;
using ir::Value;

Results MatMul(Call& call) { return ops::BroadcastMatmul(call.Input(0), call.Input(1)); }
Results Einsum(Call& call) { return ops::Einsum(call.String("equation"), call.Inputs()); }

Results Gemm(Call& call) {
  Value* a = call.Input(0);
  Value* b = call.Input(1);
  Value* c = call.OptionalInput(2);
  RequireRank(b, 2, "B");
  if (call.opset() < 29 && a->rank() > 2) RequireRank(a, 2, "A");
  if (call.Flag("transA") && a->rank() > 1) a = ops::SwapAxes(a, -1, -2);
  if (call.Flag("transB")) b = ops::SwapAxes(b, -1, -2);
  Value* product = ops::BroadcastMatmul(a, b);
  const double alpha = call.Float("alpha", 1);
  const double beta = call.Float("beta", 1);
  if (!c || beta == 0) return ops::Scale(product, alpha);
  ops::RequireBroadcastable(call.graph(), c->shape(), product->shape());
  if (IsFloat(a->dtype()) || (alpha == 1 && beta == 1)) {
    Value* scaled = ops::Scale(product, alpha);
    return ops::Add(scaled, ops::Scale(c, beta));
  }
  // Integers are truncated once, after the sum.
  const auto real = [](Value* x, double factor) {
    return ops::Scale(ops::Cast(x, DType::kF64), factor);
  };
  return ops::Cast(ops::Add(real(product, alpha), real(c, beta)), a->dtype());
}

Results FusedMatMul(Call& call) {
  if (call.Flag("transBatchA") || call.Flag("transBatchB")) {
    throw ir::GraphError("transposed batch axes are not supported");
  }
  const auto operand = [&](int index, const char* transposed) {
    Value* x = call.Input(index);
    return call.Flag(transposed) && x->rank() > 1 ? ops::SwapAxes(x, -1, -2) : x;
  };
  Value* a = operand(0, "transA");
  return ops::Scale(ops::BroadcastMatmul(a, operand(1, "transB")), call.Float("alpha", 1));
}

Results GroupedMatMul(Call& call) {
  Value* x = call.Input(0);
  Value* weights = call.Input(1);
  Value* groups = call.Input(2);
  RequireRank(x, 2, "input");
  RequireRank(weights, 3, "weights");
  RequireRank(groups, 2, "group_indices");
  if (call.Flag("transB")) weights = ops::SwapAxes(weights, 1, 2);
  call.graph().RequireEqual(x->dim(1), weights->dim(1), "the input and the weights must conform");
  call.graph().RequireEqual(x->dim(0), groups->dim(0), "each row of the input needs its groups");
  const auto element = [&](const auto& in, const Position& at) {
    return ops::AtIndex(call.graph(), in[2]({at[0], at[1]}), weights->dim(0),
                        [&](const Dim& group) {
                          return ir::Reduce(ir::Fn::kAdd, x->dim(1), [&](const Dim& k) {
                            return in[0]({at[0], k}) * in[1]({group, k, at[2]});
                          });
                        });
  };
  const ir::TensorType type = {x->dtype(), ops::Join(groups->shape(), {weights->dim(2)})};
  Value* product = call.graph().Define("grouped_matmul", {x, weights, groups}, type, element);
  Value* bias = call.OptionalInput(3);
  return bias ? ops::Add(product, ops::Gather(bias, groups, 0)) : product;
}

// The determinant of the rows from `row` on and the set `columns`, by cofactors.
ir::Expr Minor(const ir::Operand& x, const Position& batch, int row, unsigned columns) {
  const DType dtype = ir::ComputeType(x.dtype);
  ir::Expr sum = ir::Literal(columns == 0 ? 1 : 0, dtype);
  for (int column = std::bit_width(columns) - 1; column >= 0; --column) {
    const unsigned bit = 1U << column;
    if ((columns & bit) == 0) continue;
    sum = x(ops::Join(batch, {row, column})) * Minor(x, batch, row + 1, columns ^ bit) - sum;
  }
  return sum;
}

Results Det(Call& call) {
  constexpr int64_t kMaxOrder = 4;
  Value* x = call.Input(0);
  const ir::Shape batch = ops::Part(x->shape(), 0, -2);
  const std::optional<int64_t> order = x->dim(-1).constant();
  if (!order || *order > kMaxOrder)
    throw ir::GraphError("a matrix that may exceed 4 x 4 is not supported");
  call.graph().RequireEqual(x->dim(-2), *order, "the matrices must be square");
  return call.graph().Define(
      "det", {x}, {x->dtype(), batch},
      [&](const auto& in, const Position& at) { return Minor(in[0], at, 0, (1U << *order) - 1); });
}

}  // namespace

Rows MatrixRows() {
  return {
      {"Det", Det, "Up to 4 x 4."},
      {"Einsum", Einsum},
      {"Gemm", Gemm},
      {"GroupedMatMul", GroupedMatMul, "Does not use tensor cores."},
      {"MatMul", MatMul},
      {"com.microsoft.FusedMatMul", FusedMatMul, "No `transBatchA` or `transBatchB`."},
  };
}

}  // namespace hvm::onnx
