#include "compiler/ops/recurrence.h"

#include <utility>

namespace hvm::ops {

ir::Value* Recurrence(const RecurrentLayer& layer, int64_t kept) {
  const ir::Value& x = *layer.inputs;
  const ir::TensorType type = {x.dtype(),
                               {kept, x.dim(1), x.dim(0), x.dim(2), layer.weights->dim(1)}};
  ir::Node node = {
      .op = "recurrence",
      .attributes = {{"cell", static_cast<int64_t>(layer.cell)},
                     {"reversed", int64_t{layer.reversed}}},
      .operands = {layer.inputs, layer.weights, layer.bias, layer.initial, layer.active}};
  return x.graph->AddNode(std::move(node), {type})->result();
}

ir::Value* Prefer(ir::Value* recurrence, ir::Value* fast, ir::Value* portable) {
  ir::Node node = {.op = "prefer", .operands = {recurrence, fast, portable}};
  return portable->graph->AddNode(std::move(node), {portable->type})->result();
}

}  // namespace hvm::ops
