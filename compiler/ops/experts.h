// A mixture of experts: each token is routed to a few matrices of a stack, multiplied by each of
// them, and the products are mixed. A *row* is one token's use of one expert.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::ops {

inline constexpr int64_t kMaxExperts = 1024;

// A further expert, after those that are routed, which every token uses in its last slot.
enum class SharedExpert : uint8_t {
  kNone,
  kWhole,  // Its weight is 1.
  kGated,  // Its weight is the sigmoid of one more logit.
};

// The node's attributes, by these names.
struct Router {
  int64_t chosen = 1;      // How many experts a token is routed to. Of equals, the first wins.
  bool sigmoid = false;    // Whether a score is the sigmoid of its logit, or their softmax.
  bool normalizes = true;  // Whether the chosen scores are divided by their sum.
  double scale = 1;        // A factor of them all.
  // As in DeepSeek-V3, experts are chosen only from the groups whose two best scores are highest.
  int64_t groups = 1;
  int64_t chosen_groups = 1;
  SharedExpert shared = SharedExpert::kNone;
};

// For T tokens with S slots each, and E experts. Both counts include a shared expert.
struct Routing {
  ir::Value* experts;  // i32[T, S]
  ir::Value* weights;  // f32[T, S]
  ir::Value* order;    // i32[T * S]: the rows, sorted by expert.
  ir::Value* starts;   // i32[E + 1]: where each expert's rows start in that order.
};

// "route", from f32[T, logits]. `bias` is f32[routed experts], or null. It is added to sigmoid
// scores for the choice, but is no part of the weights.
Routing Route(ir::Value* logits, ir::Value* bias, const Router& router);

// "gathered_matmul": each row of x[T, S, K] times its expert's matrix in the weights::Stack
// [E, K, N], which gives [T, S, N]. An x[T, K] serves all of a token's slots.
ir::Value* GatheredMatmul(ir::Value* x, ir::Value* stack, const Routing& routing);

// "mix_experts": the weighted sum over the slots of x[T, S, N].
ir::Value* MixExperts(ir::Value* x, const Routing& routing);

// A gathered matmul's operands after its two factors.
enum GatheredOperand : uint8_t { kGatheredExperts = 2, kGatheredOrder, kGatheredStarts };

inline bool IsGathered(const ir::Node& node) { return node.op == "gathered_matmul"; }

}  // namespace hvm::ops
