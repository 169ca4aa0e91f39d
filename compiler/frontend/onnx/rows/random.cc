#include "compiler/ops/random.h"

#include <bit>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Value;

Value* KeyOf(Call& call) {
  if (!call.Has("seed")) return ops::DrawKey(call.graph(), std::nullopt);
  return ops::DrawKey(call.graph(), std::bit_cast<uint64_t>(call.Float("seed")));
}

ir::TensorType Computed(const ir::TensorType& type) {
  if (!IsFloat(type.dtype))
    throw ir::GraphError("it needs a float type, not " + ir::ToString(type));
  return {ir::ComputeType(type.dtype), type.shape};
}

ir::TensorType GivenType(Call& call) {
  const ir::Shape shape = call.MovedDims("shape", 0).value_or(ir::Shape());
  for (const ir::Dim& size : shape)
    call.graph().RequireLessEqual(0, size, "'shape' must not be negative");
  return {call.Type("dtype", DType::kF32), shape};
}

ir::TensorType TypeLike(Call& call) {
  return {call.Type("dtype", call.Input(0)->dtype()), call.Input(0)->shape()};
}

Value* Rescaled(Value* x, double scale, double offset, DType dtype) {
  return ops::Cast(ops::Add(ops::Scale(x, scale), ops::ScalarLike(x, offset)), dtype);
}

template <auto kType>
Results RandomUniform(Call& call) {
  const ir::TensorType type = kType(call);
  const double low = call.Float("low", 0);
  return Rescaled(ops::Uniform(KeyOf(call), Computed(type)), call.Float("high", 1) - low, low,
                  type.dtype);
}

template <auto kType>
Results RandomNormal(Call& call) {
  const ir::TensorType type = kType(call);
  return Rescaled(ops::Normal(KeyOf(call), Computed(type)), call.Float("scale", 1),
                  call.Float("mean", 0), type.dtype);
}

Results Bernoulli(Call& call) {
  Value* chance = call.Input(0);
  Value* drawn = ops::Uniform(KeyOf(call), Computed(chance->type));
  return ops::Cast(ops::Less(drawn, ops::Cast(chance, drawn->dtype())), TypeLike(call).dtype);
}

// The first class whose running sum reaches a point in (0, total].
Results Multinomial(Call& call) {
  RequireRank(call.Input(0), 2, "input");
  Value* logits = ops::Cast(call.Input(0), Computed(call.Input(0)->type).dtype);
  const int64_t count = call.Int("sample_size", 1);
  call.graph().RequireLessEqual(0, count, "'sample_size' must not be negative");
  call.graph().RequireLessEqual(1, logits->dim(1), "there must be a class to draw");
  Value* sums = ops::CumSum(ops::Softmax(logits), 1, /*exclusive=*/false, /*reverse=*/false);
  sums = ops::Unsqueeze(sums, {1});
  Value* drawn = ops::Uniform(KeyOf(call), {logits->dtype(), {logits->dim(0), count, 1}});
  Value* point = ops::Mul(ops::Sub(ops::ScalarLike(drawn, 1), drawn),
                          ops::Slice(sums, 2, logits->dim(1) - 1, 1));
  Value* passed = ops::Cast(ops::Less(sums, point), call.Type("dtype", DType::kI32));
  return ops::Reduce(ir::Fn::kAdd, passed, {2}, /*keep=*/false);
}

}  // namespace

Rows RandomRows() {
  return {
      {"Bernoulli", Bernoulli},
      {"Multinomial", Multinomial},
      {"RandomNormal", RandomNormal<GivenType>},
      {"RandomNormalLike", RandomNormal<TypeLike>},
      {"RandomUniform", RandomUniform<GivenType>},
      {"RandomUniformLike", RandomUniform<TypeLike>},
  };
}

}  // namespace hvm::onnx
