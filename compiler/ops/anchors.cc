#include "compiler/ops/anchors.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/axes.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Position;
using ir::Value;

Value* AlongRows(std::string op, Value* x, ir::Attributes attributes = {}) {
  if (x->rank() == 0 || !IsFloat(x->dtype())) {
    throw ir::GraphError(
        absl::StrCat(op, " needs rows of floats, but got ", ir::ToString(x->type)));
  }
  ir::Node node = {.op = std::move(op), .attributes = std::move(attributes), .operands = {x}};
  return x->graph->AddNode(std::move(node), {x->type})->result();
}

void RequireShape(const Value* x, const ir::Shape& shape, const std::string& message) {
  if (x->rank() != shape.size()) throw ir::GraphError(message);
  for (int axis = 0; axis < x->rank(); ++axis) {
    x->graph->RequireEqual(x->dim(axis), shape[axis], message);
  }
}

}  // namespace

std::optional<DType> SumType(const Value* a, const Value* b) {
  if (a->dtype() == DType::kU8 && b->dtype() == DType::kI8) return DType::kI32;
  return a->dtype() == b->dtype() ? std::optional(a->dtype()) : std::nullopt;
}

Value* Matmul(Value* a, Value* b) {
  const std::string message = absl::StrCat("the matrices ", ir::ToString(a->type), " and ",
                                           ir::ToString(b->type), " must conform");
  const std::optional<DType> dtype = SumType(a, b);
  if (a->rank() < 2 || b->rank() < 2 || !dtype) throw ir::GraphError(message);
  const int batch_axes = b->rank() == 2 ? 0 : a->rank() - 2;
  RequireShape(b, Join(Part(a->shape(), 0, batch_axes), {a->dim(-1), b->dim(-1)}), message);
  const Dim& depth = b->dim(-2).constant() ? b->dim(-2) : a->dim(-1);
  const auto element = [&](const auto& in, const Position& at) {
    return ir::Reduce(ir::Fn::kAdd, depth, [&](const Dim& k) {
      const DType sum = ir::ComputeType(*dtype);
      return ir::Cast(in[0](With(at, -1, k)), sum) *
             ir::Cast(in[1](Join(Part(at, 0, batch_axes), {k, at.back()})), sum);
    });
  };
  return a->graph->Define(dtype == a->dtype() ? "matmul" : "byte_matmul", {a, b},
                          {*dtype, With(a->shape(), -1, b->dim(-1))}, element);
}

Value* Softmax(Value* x) { return AlongRows("softmax", x); }
Value* LogSoftmax(Value* x) { return AlongRows("log_softmax", x); }

Value* Normalize(Value* x, double epsilon, bool center) {
  return AlongRows("normalize", x, {{"epsilon", epsilon}, {"center", int64_t{center}}});
}

Value* GroupNormalize(Value* x, int64_t width, double epsilon) {
  return AlongRows("group_normalize", x, {{"epsilon", epsilon}, {"width", width}});
}

bool IsGroupWidth(int64_t width) {
  constexpr int64_t kThreads = 256;
  return width <= kThreads * (width % 2 == 0 ? 2 : 1);
}

Value* Attention(Value* q, Value* k, Value* v, Value* bias, double scale, bool causal) {
  const std::string message =
      absl::StrCat("the queries ", ir::ToString(q->type), ", keys ", ir::ToString(k->type),
                   " and values ", ir::ToString(v->type), " must conform");
  if (q->rank() != 4 || k->rank() != 4 || v->rank() != 4) throw ir::GraphError(message);
  RequireShape(k, With(q->shape(), 2, k->dim(2)), message);
  RequireShape(v, With(k->shape(), 3, v->dim(3)), message);
  ir::Node node = {.op = "attention",
                   .attributes = {{"scale", scale}, {"causal", int64_t{causal}}},
                   .operands = {q, k, v}};
  if (bias) {
    RequireShape(bias, With(q->shape(), 3, k->dim(2)), message + " with their bias");
    node.operands.push_back(bias);
  }
  return q->graph->AddNode(std::move(node), {{q->dtype(), With(q->shape(), 3, v->dim(3))}})
      ->result();
}

Value* Copy(Value* x) {
  const Position at = ir::NewPosition(x->shape());
  ir::Node node = {
      .op = "copy", .operands = {x}, .compute = ir::Compute{at, ir::Load(0, x->dtype(), at)}};
  return x->graph->AddNode(std::move(node), {x->type})->result();
}

void RequireType(const Value* x, const ir::TensorType& type, const std::string& what) {
  const std::string message =
      absl::StrCat(what, " must be ", ir::ToString(type), ", not ", ir::ToString(x->type));
  if (x->dtype() != type.dtype) throw ir::GraphError(message);
  RequireShape(x, type.shape, message);
}

}  // namespace hvm::ops
