#include "compiler/passes/recognition/recognize_atan2.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/passes/match.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> RecognizeAtan2(const ir::Graph& graph) {
  return RewriteValues(graph, [](ir::Value* angle) -> ir::Value* {
    const ir::Node* where = ProducedBy(angle, "where");
    const ir::Node* atan = where != nullptr ? ProducedBy(where->operands[2], "atan") : nullptr;
    const ir::Node* slope = atan != nullptr ? ProducedBy(atan->operands[0], "div") : nullptr;
    if (slope == nullptr) return nullptr;
    ir::Value* y = slope->operands[0];
    ir::Value* x = slope->operands[1];
    const ir::Node* less = ProducedBy(where->operands[0], "less");
    if (less == nullptr || less->operands[0] != x || ops::AsScalar(less->operands[1]) != 0.0) {
      return nullptr;
    }
    ir::Value* zero = ops::ScalarLike(x, 0);
    return ops::Where(ops::And(ops::Equal(x, zero), ops::Equal(y, zero)), zero, angle);
  });
}

}  // namespace hvm::passes
