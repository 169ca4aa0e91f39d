#include "compiler/ops/experts.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

void CheckRouter(const Router& router, int64_t routed) {
  if (routed > kMaxExperts) {
    throw ir::GraphError(
        absl::StrCat("there are ", routed, " experts, but the limit is ", kMaxExperts));
  }
  const bool is_limited = router.chosen_groups != router.groups;
  if (router.chosen_groups < 1 || router.chosen_groups > router.groups ||
      routed % router.groups != 0 || (is_limited && routed < 2 * router.groups)) {
    throw ir::GraphError(absl::StrCat("cannot choose ", router.chosen_groups, " of ", router.groups,
                                      " equal groups among ", routed, " experts"));
  }
  const int64_t eligible = routed / router.groups * router.chosen_groups;
  if (router.chosen < 1 || router.chosen > eligible) {
    throw ir::GraphError(
        absl::StrCat("cannot route a token to ", router.chosen, " of ", eligible, " experts"));
  }
}

}  // namespace

Routing Route(ir::Value* logits, ir::Value* bias, const Router& router) {
  if (logits->rank() != 2 || logits->dtype() != DType::kF32 || !logits->dim(1).constant()) {
    throw ir::GraphError(absl::StrCat("a router's logits are ", ir::ToString(logits->type),
                                      ", but must be rows of f32 with a constant length"));
  }
  const int64_t routed = logits->dim(1).offset() - (router.shared == SharedExpert::kGated ? 1 : 0);
  CheckRouter(router, routed);
  if (!router.sigmoid && (bias != nullptr || router.chosen_groups != router.groups)) {
    throw ir::GraphError("only a sigmoid router may have a bias on its scores, or choose groups");
  }
  ir::Node node = {.op = "route",
                   .attributes = {{"chosen", router.chosen},
                                  {"sigmoid", int64_t{router.sigmoid}},
                                  {"normalizes", int64_t{router.normalizes}},
                                  {"scale", router.scale},
                                  {"groups", router.groups},
                                  {"chosen_groups", router.chosen_groups},
                                  {"shared", static_cast<int64_t>(router.shared)}},
                   .operands = {logits}};
  if (bias != nullptr) {
    RequireType(bias, {DType::kF32, {routed}}, "the bias of a router's scores");
    node.operands.push_back(bias);
  }
  const int64_t shared = router.shared == SharedExpert::kNone ? 0 : 1;
  const ir::Shape rows = {logits->dim(0), router.chosen + shared};
  const std::vector<ir::Value*>& results =
      logits->graph
          ->AddNode(std::move(node), {{DType::kI32, rows},
                                      {DType::kF32, rows},
                                      {DType::kI32, {ir::ElementCount(rows)}},
                                      {DType::kI32, {routed + shared + 1}}})
          ->results;
  return {results[0], results[1], results[2], results[3]};
}

ir::Value* GatheredMatmul(ir::Value* x, ir::Value* stack, const Routing& routing) {
  if (!stack->constant || stack->rank() != 3 || ir::ComputeType(x->dtype()) != DType::kF32) {
    throw ir::GraphError("experts must be a constant stack of matrices, in f32, f16 or bf16");
  }
  const ir::Dim count = routing.starts->dim(0) - 1;
  const ir::Shape rows = Join(routing.experts->shape(), {x->dim(-1)});
  if (x->rank() == 2) x = Expand(Unsqueeze(x, {1}), rows);
  RequireType(x, {x->dtype(), rows}, "what experts multiply");
  RequireType(stack, {x->dtype(), {count, x->dim(-1), stack->dim(2)}}, "the experts");
  const auto element = [&](const auto& in, const ir::Position& at) {
    return ir::Reduce(ir::Fn::kAdd, stack->dim(1), [&](const ir::Dim& k) {
      const ir::Expr expert = ir::Cast(in[kGatheredExperts]({at[0], at[1]}), DType::kI64);
      return in[0](With(at, -1, k)) *
             ir::Bind(expert, count, "", [&](const ir::Dim& e) { return in[1]({e, k, at[2]}); });
    });
  };
  return x->graph->Define("gathered_matmul",
                          {x, stack, routing.experts, routing.order, routing.starts},
                          {x->dtype(), With(rows, -1, stack->dim(2))}, element);
}

ir::Value* MixExperts(ir::Value* x, const Routing& routing) {
  RequireType(x, {x->dtype(), Join(routing.weights->shape(), {x->dim(-1)})}, "what experts give");
  const auto element = [&](const auto& in, const ir::Position& at) {
    return ir::Reduce(ir::Fn::kAdd, x->dim(1), [&](const ir::Dim& slot) {
      return in[0]({at[0], slot, at[1]}) * in[1]({at[0], slot});
    });
  };
  return x->graph->Define("mix_experts", {x, routing.weights}, {x->dtype(), {x->dim(0), x->dim(2)}},
                          element);
}

}  // namespace hvm::ops
