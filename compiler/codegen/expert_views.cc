#include "compiler/codegen/expert_views.h"

#include "compiler/ops/experts.h"

namespace hvm::codegen {
namespace {

void AddRoutingTable(ProblemWriter& writer, const char* name, const ir::Value* value) {
  writer.AddPointer(name, value->storage.dtype, Stored{value});
}

void AddRouting(ProblemWriter& writer, const ir::Value* experts, const ir::Value* order,
                const ir::Value* starts) {
  writer.AddConstant("kExperts", starts->dim(0).offset() - 1);
  writer.AddConstant("kSlots", experts->dim(1).offset());
  AddRoutingTable(writer, "experts", experts);
  AddRoutingTable(writer, "order", order);
  AddRoutingTable(writer, "starts", starts);
}

}  // namespace

void AddGathering(ProblemWriter& writer, const ir::Node& matmul) {
  AddRouting(writer, matmul.operands[ops::kGatheredExperts], matmul.operands[ops::kGatheredOrder],
             matmul.operands[ops::kGatheredStarts]);
}

void AddRouter(ProblemWriter& writer, const ir::Node& route) {
  const ops::Routing routing = {route.results[0], route.results[1], route.results[2],
                                route.results[3]};
  AddRouting(writer, routing.experts, routing.order, routing.starts);
  AddRoutingTable(writer, "weights", routing.weights);
  AddRoutingTable(writer, "logits", route.operands[0]);
  if (route.operands.size() > 1) AddRoutingTable(writer, "bias", route.operands[1]);
  writer.AddConstant("kLogits", route.operands[0]->dim(1).offset());
  writer.AddConstant("kChosen", route.attribute<int64_t>("chosen"));
  writer.AddConstant("kSigmoid", route.attribute<int64_t>("sigmoid"));
  writer.AddConstant("kNormalizesScores", route.attribute<int64_t>("normalizes"));
  writer.AddConstant("kGroups", route.attribute<int64_t>("groups"));
  writer.AddConstant("kChosenGroups", route.attribute<int64_t>("chosen_groups"));
  writer.AddReal("kScoreScale", route.attribute<double>("scale"));
  writer.AddSize("Tokens", routing.experts->dim(0));
}

}  // namespace hvm::codegen
