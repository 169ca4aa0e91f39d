#include "compiler/passes/lowering/convolution_operands.h"

#include "compiler/ops/assemble.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/constants.h"
#include "compiler/passes/match.h"

namespace hvm::passes {

bool HasFixedLayout(const ir::Value* x) {
  if (IsView(x)) return HasFixedLayout(x->producer->operands[0]);
  return x->producer == nullptr || IsControl(*x->producer);
}

ir::Value* PadToMultiple(ir::Value* x, int axis, int64_t multiple) {
  if (ProveMultiple(x->dim(axis), multiple)) return x;
  ir::Shape after(x->rank(), 0);
  after[ops::ResolveAxis(axis, x->rank())] = RoundUp(x->dim(axis), multiple) - x->dim(axis);
  return ForceFold(ops::Pad(x, ir::Shape(x->rank(), 0), after, ops::ScalarLike(x, 0)));
}

}  // namespace hvm::passes
