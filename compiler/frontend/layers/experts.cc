#include "compiler/frontend/layers/experts.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/layers/activation.h"
#include "compiler/frontend/layers/linear.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"
#include "compiler/weights/channels.h"
#include "compiler/weights/rows.h"
#include "compiler/weights/stack.h"

namespace hvm::hf {
namespace {

using ir::ConstantPtr;
using ir::Value;
using Matrices = std::vector<ConstantPtr>;

// What one of an expert's projections is called, if it is called anything else than most do.
struct ExpertNames {
  const char* usual;
  const char* mixtral = usual;
  const char* granite = nullptr;  // Of the whole stack, beside "experts".
};
constexpr ExpertNames kExpertGate = {"gate_proj", "w1"};
constexpr ExpertNames kExpertUp = {"up_proj", "w3"};
constexpr ExpertNames kExpertGateAndUp = {.usual = "gate_up_proj",
                                          .granite = "input_linear.weight"};
constexpr ExpertNames kExpertDown = {"down_proj", "w2", "output_linear.weight"};

std::optional<std::string> StackName(const Module& self, const ExpertNames& names) {
  if (self["experts"].Has(names.usual)) return self["experts"][names.usual].name();
  if (names.granite != nullptr && self.Has(names.granite)) return self[names.granite].name();
  return std::nullopt;
}

ConstantPtr LoadRows(const Module& linear, int64_t outputs, int64_t inputs) {
  return linear.parameters().Load(linear["weight"].name(), {outputs, inputs})->constant;
}

// Each expert's [outputs, inputs].
Matrices LoadExperts(const Module& self, const ExpertNames& names, int64_t count, int64_t outputs,
                     int64_t inputs) {
  if (const std::optional<std::string> stack = StackName(self, names)) {
    return self.parameters().LoadStack(*stack, {count, outputs, inputs});
  }
  const char* leaf = self["experts.0"][names.mixtral].Has("weight") ? names.mixtral : names.usual;
  Matrices matrices;
  for (int64_t i = 0; i < count; ++i) {
    matrices.push_back(LoadRows(self["experts"][absl::StrCat(i)][leaf], outputs, inputs));
  }
  return matrices;
}

ConstantPtr AsFactor(const ConstantPtr& rows) {
  return weights::Converted(rows, rows->type().dtype, /*transposed=*/true);
}

// The gate's columns and up's alternate, so that a matmul's epilogue has both of a pair.
ConstantPtr AsPairedFactor(const Matrices& halves, int64_t size) {
  return AsFactor(weights::PickRows(halves, {2 * size, halves.front()->type().shape[1]},
                                    [size](int64_t row) { return (row % 2 * size) + (row / 2); }));
}

Matrices UpFactors(const Module& self, const Experts& experts, int64_t hidden) {
  const int64_t count = experts.count;
  const int64_t size = experts.size;
  if (experts.transposed) {
    return self.parameters().LoadStack(self["experts.gate_up_proj"].name(),
                                       {count, hidden, 2 * size}, Layout::kInputsFirst);
  }
  if (experts.gated && StackName(self, kExpertGateAndUp)) {
    Matrices both = LoadExperts(self, kExpertGateAndUp, count, 2 * size, hidden);
    for (ConstantPtr& matrix : both) matrix = AsPairedFactor({matrix}, size);
    return both;
  }
  const Matrices gates =
      experts.gated ? LoadExperts(self, kExpertGate, count, size, hidden) : Matrices();
  Matrices ups = LoadExperts(self, kExpertUp, count, size, hidden);
  for (int64_t i = 0; i < count; ++i) {
    ups[i] = experts.gated ? AsPairedFactor({gates[i], ups[i]}, size) : AsFactor(ups[i]);
  }
  return ups;
}

Matrices DownFactors(const Module& self, const Experts& experts, int64_t hidden) {
  if (experts.transposed) {
    return self.parameters().LoadStack(self["experts.down_proj"].name(),
                                       {experts.count, experts.size, hidden}, Layout::kInputsFirst);
  }
  Matrices downs = LoadExperts(self, kExpertDown, experts.count, hidden, experts.size);
  std::ranges::transform(downs, downs.begin(), AsFactor);
  return downs;
}

// What an MLP multiplies by, or the stacks of those of several.
struct MlpFactors {
  Value* up;
  Value* down;
};

Value* DeriveFactor(const Module& module, ir::Graph& graph,
                    const std::function<ConstantPtr()>& make) {
  return module.parameters().Derive(graph, module.name(),
                                    [&] { return graph.AddConstant(make()); });
}

MlpFactors StackedFactors(const Module& self, const Value* x, const Experts& experts) {
  const auto stack = [&](const char* name, const auto& load) {
    return DeriveFactor(self[name], *x->graph,
                        [&] { return weights::Stack(load(self, experts, x->dim(1).offset())); });
  };
  Value* up = stack("experts.up'", UpFactors);
  return {up, stack("experts.down'", DownFactors)};
}

MlpFactors SharedFactors(const Module& mlp, const Value* x, int64_t size, bool gated) {
  const int64_t hidden = x->dim(1).offset();
  Value* up = DeriveFactor(mlp["up'"], *x->graph, [&] {
    const ConstantPtr rows = LoadRows(mlp["up_proj"], size, hidden);
    return gated ? AsPairedFactor({LoadRows(mlp["gate_proj"], size, hidden), rows}, size)
                 : AsFactor(rows);
  });
  return {up, DeriveFactor(mlp["down'"], *x->graph,
                           [&] { return AsFactor(LoadRows(mlp["down_proj"], hidden, size)); })};
}

// A shared expert that is like the others joins them, and then needs no launch of its own.
std::optional<MlpFactors> WithSharedExpert(const Module& self, const MlpFactors& stacks,
                                           const MlpFactors& shared) {
  const auto fits = [](const Value* stack, const Value* matrix) {
    return weights::AreAlike(*weights::FirstPart(stack->constant), *matrix->constant);
  };
  if (!fits(stacks.up, shared.up) || !fits(stacks.down, shared.down)) return std::nullopt;
  const auto append = [&](const char* name, const Value* stack, const Value* matrix) {
    return DeriveFactor(self[name], *stack->graph, [&] {
      Matrices parts = weights::PartsOf(*stack->constant);
      parts.push_back(matrix->constant);
      return weights::Stack(std::move(parts));
    });
  };
  return MlpFactors{append("all_experts.up'", stacks.up, shared.up),
                    append("all_experts.down'", stacks.down, shared.down)};
}

Value* ActivateExperts(const Json& config, Value* y, const Experts& experts) {
  const auto side = [&](int which) {
    return experts.gated ? ops::Slice(y, -1, which, y->dim(-1) / 2, 2) : y;
  };
  Value* gate = side(0);
  Value* up = side(1);
  if (experts.activation) return experts.activation(gate, up);
  gate = FindActivation(config["hidden_act"])(gate);
  return experts.gated ? ops::Mul(gate, up) : gate;
}

Value* ThroughExperts(const Module& self, Value* x, const MlpFactors& stacks,
                      const ops::Routing& routing, const Experts& experts) {
  const Module module = self["experts"];
  const auto linear = [&](Value* rows, Value* stack, const char* bias) {
    Value* y = ops::GatheredMatmul(rows, stack, routing);
    if (!experts.bias) return y;
    Value* biases = module.Parameter(*x->graph, bias, {experts.count, stack->dim(2)});
    return ops::Add(y, ops::Gather(biases, routing.experts, 0));
  };
  module.Enter(*x->graph);
  Value* y = ActivateExperts(self.config(), linear(x, stacks.up, "gate_up_proj_bias"), experts);
  return ops::MixExperts(linear(y, stacks.down, "down_proj_bias"), routing);
}

ops::Routing RouteTokens(const Module& self, Value* x, const Mixture& mixture, bool has_shared) {
  const Module gate = self[mixture.gate];
  const int64_t count = mixture.experts.count;
  ops::Router router = mixture.router;
  std::vector<Projection> projections = {{gate, count}};
  if (has_shared) router.shared = ops::SharedExpert::kWhole;
  if (has_shared && !mixture.shared.gate.empty()) {
    router.shared = ops::SharedExpert::kGated;
    projections.push_back({self[mixture.shared.gate], 1});
  }
  Value* logits = ops::Cast(MergedLinear(projections, x, mixture.experts.bias), DType::kF32);
  Value* bias = mixture.corrects_scores
                    ? gate.WideParameter(*x->graph, "e_score_correction_bias", {count})
                    : nullptr;
  return ops::Route(logits, bias, router);
}

int64_t ExpertCount(const Json& count) {
  if (count.Size() > ops::kMaxExperts)
    count.Fail(absl::StrCat("but the limit is ", ops::kMaxExperts));
  return count.Size();
}

int64_t ExpertsForToken(const Json& config, int64_t count) {
  const Json chosen = config["num_experts_per_tok"];
  if (chosen.Size() > count) chosen.Fail(absl::StrCat("but there are only ", count, " experts"));
  return chosen.Size();
}

}  // namespace

Value* RoutedExperts(const Module& self, Value* x, const ops::Routing& routing,
                     const Experts& experts) {
  return ThroughExperts(self, x, StackedFactors(self, x, experts), routing, experts);
}

Value* MixtureOfExperts(const Module& self, Value* x, const Mixture& mixture) {
  const auto& [name, size, gate] = mixture.shared;
  const Experts& experts = mixture.experts;
  if (name.empty()) return RoutedExperts(self, x, RouteTokens(self, x, mixture, false), experts);

  const MlpFactors shared = SharedFactors(self[name], x, size, experts.gated);
  if (const auto all = WithSharedExpert(self, StackedFactors(self, x, experts), shared)) {
    return ThroughExperts(self, x, *all, RouteTokens(self, x, mixture, true), experts);
  }
  Value* routed = RoutedExperts(self, x, RouteTokens(self, x, mixture, false), experts);
  Value* weight = gate.empty() ? nullptr : ops::Sigmoid(Linear(self[gate], x, 1, false));
  self[name].Enter(*x->graph);
  Value* y = ActivateExperts(self.config(), ops::Matmul(x, shared.up), experts);
  y = ops::Matmul(y, shared.down);
  return ops::Add(routed, weight != nullptr ? ops::Mul(y, weight) : y);
}

Mixture QwenMixture(const Json& config, bool shares) {
  const int64_t count = ExpertCount(config["num_local_experts"].Or(config["num_experts"]));
  Mixture mixture = {.experts = {count, config["moe_intermediate_size"].Size()},
                     .router = {.chosen = ExpertsForToken(config, count),
                                .normalizes = config["norm_topk_prob"].Flag()}};
  if (shares) {
    mixture.shared = {"shared_expert", config["shared_expert_intermediate_size"].Size(),
                      "shared_expert_gate"};
  }
  return mixture;
}

Mixture MixtralMixture(const Json& config) {
  const int64_t count = ExpertCount(config["num_experts"].Or(config["num_local_experts"]));
  return {.experts = {count, config["intermediate_size"].Size()},
          .router = {.chosen = ExpertsForToken(config, count)}};
}

Mixture GraniteMixture(const Module& self) {
  Mixture mixture = MixtralMixture(self.config());
  mixture.gate = self.Has("router.weight") ? "router" : "router.layer";
  return mixture;
}

Mixture DeepSeekMixture(const Json& config) {
  const int64_t count = ExpertCount(config["num_local_experts"].Or(config["n_routed_experts"]));
  const int64_t size = config["moe_intermediate_size"].Size();
  return {.experts = {count, size},
          .router = {.chosen = ExpertsForToken(config, count),
                     .sigmoid = true,
                     .normalizes = config["norm_topk_prob"].Flag(),
                     .scale = config["routed_scaling_factor"].Real(),
                     .groups = config["n_group"].Size(),
                     .chosen_groups = config["topk_group"].Size()},
          .corrects_scores = true,
          .shared = {"shared_experts", size * config["n_shared_experts"].Size()}};
}

bool IsSparse(const Module& layer) {
  const Json& config = layer.config();
  const auto names_it = [&](const Json& dense) { return dense.Integer() == layer.layer(); };
  return std::ranges::none_of(config["mlp_only_layers"].Items(), names_it) &&
         config["num_local_experts"].Or(config["num_experts"]).Integer() > 0 &&
         (layer.layer() + 1) % config["decoder_sparse_step"].Size() == 0;
}

}  // namespace hvm::hf
