#include "compiler/passes/lowering/lower_byte_matmuls.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/integer_products.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Dim;
using ir::Value;

// A part is whole vectors of any float type.
constexpr int64_t kPartMultiple = 8;

// The matrices x, in floats, with their `axis` cut into parts that come first.
Value* InParts(Value* x, int axis, const Dim& parts, const Dim& length) {
  const ir::Shape none(x->rank(), 0);
  Value* wide = ops::Cast(x, DType::kF32);
  const ir::Shape after = ops::With(none, axis, parts * length - x->dim(axis));
  if (after != none) wide = ForceFold(ops::Pad(wide, none, after, ops::ScalarLike(wide, 0)));
  const ir::Shape cut = ops::Join(ops::Join(ops::Part(x->shape(), 0, axis), {parts, length}),
                                  ops::Part(x->shape(), axis + 1));
  return ops::MoveAxis(ops::Reshape(wide, cut), axis, 0);
}

// Even one part is a batch, which --quantize leaves alone.
Value* InFloats(const ir::Node& matmul) {
  Value* a = matmul.operands[0];
  Value* b = matmul.operands[1];
  const Dim depth = b->dim(-2);
  const Dim parts = ir::Max(CeilDiv(depth, ops::kExactInFloats), 1);
  const Dim length = RoundUp(CeilDiv(depth, parts), kPartMultiple);
  if (b->rank() == 2) a = ops::Flatten(a, a->rank() - 1);
  Value* sums = ops::WholeSums(ops::Matmul(InParts(a, a->rank() - 1, parts, length),
                                           InParts(b, b->rank() - 2, parts, length)));
  if (parts != 1) sums = ops::Reduce(ir::Fn::kAdd, sums, {0}, /*keep=*/false);
  return ops::Reshape(sums, matmul.result()->shape());
}

}  // namespace

std::unique_ptr<ir::Graph> LowerByteMatmuls(const ir::Graph& graph) {
  return RewriteValues(graph, [](Value* value) {
    const ir::Node* matmul = ProducedBy(value, "byte_matmul");
    return matmul != nullptr ? InFloats(*matmul) : nullptr;
  });
}

}  // namespace hvm::passes
