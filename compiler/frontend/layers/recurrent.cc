#include "compiler/frontend/layers/recurrent.h"

#include <cmath>
#include <limits>
#include <vector>

#include "compiler/frontend/layers/linear.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

// Cuts pieces off the last axis of a tensor, one after another.
class Slicer {
 public:
  explicit Slicer(Value* whole) : whole_(whole) {}

  Value* Take(int64_t count) {
    taken_ += count;
    return ops::Slice(whole_, -1, taken_ - count, count);
  }
  // As [T, heads, size].
  Value* TakeHeads(int64_t heads, int64_t size) {
    return ops::Reshape(Take(heads * size), {whole_->dim(0), heads, size});
  }

 private:
  Value* whole_;
  int64_t taken_ = 0;
};

Value* AsRows(Value* x) { return ops::Flatten(x, 1); }

// softplus(x + dt_bias), for x[T, heads]. Decays compound their errors, so all this is in f32.
Value* TimeSteps(const Module& self, Value* x) {
  Value* bias = self.WideParameter(*x->graph, "dt_bias", {x->dim(1)});
  return ops::Map("time_step", {x, bias}, DType::kF32, [](const std::vector<ir::Expr>& e) {
    using enum ir::Fn;
    const ir::Expr sum = e[0] + e[1];
    return ir::Call(kMax, {sum, ir::Float(0)}) +
           ir::Call(kLog1p, {ir::Call(kExp, {-ir::Call(kAbs, {sum})})});
  });
}

Value* LogDecays(const Module& self, Value* steps) {
  Value* logs = self.WideParameter(*steps->graph, "A_log", {steps->dim(1)});
  return ops::Mul(steps, ops::Neg(ops::Exp(logs)));
}

// transformers writes infinity as {"__float__": "Infinity"}.
Value* WithinLimits(Value* steps, const Json& limits) {
  if (!limits) return steps;
  const std::vector<Json> bounds = limits.Items();
  if (bounds.size() != 2) limits.Fail("not a least and a largest time step");
  const bool is_open = bounds[1].is_object() && bounds[1]["__float__"].Text() == "Infinity";
  const double least = bounds[0].Real();
  const double largest = is_open ? INFINITY : bounds[1].Real();
  return ops::Map("clip", {steps}, DType::kF32, [&](const std::vector<ir::Expr>& e) {
    const ir::Expr raised = ir::Call(ir::Fn::kMax, {e[0], ir::Float(least)});
    if (largest > std::numeric_limits<float>::max()) return raised;
    return ir::Call(ir::Fn::kMin, {raised, ir::Float(largest)});
  });
}

struct DeltaSizes {
  int64_t key_heads, key_size, heads, value_size;

  int64_t keys() const { return key_heads * key_size; }
  int64_t values() const { return heads * value_size; }
};

// Each is a matrix with a row for each token.
struct DeltaInputs {
  Value* qkv;
  Value* z;
  Value* b;
  Value* a;
};

DeltaInputs ProjectApart(const Module& self, Value* x, const DeltaSizes& sizes) {
  const int64_t qkv = (2 * sizes.keys()) + sizes.values();
  Slicer all(MergedLinear({{self["in_proj_qkv"], qkv},
                           {self["in_proj_z"], sizes.values()},
                           {self["in_proj_b"], sizes.heads},
                           {self["in_proj_a"], sizes.heads}},
                          x, false));
  return {all.Take(qkv), all.Take(sizes.values()), all.Take(sizes.heads), all.Take(sizes.heads)};
}

DeltaInputs ProjectByKeyHead(const Module& self, Value* x, const DeltaSizes& sizes) {
  const int64_t group = sizes.heads / sizes.key_heads;
  const int64_t values = group * sizes.value_size;
  Slicer all(MergedLinear({{self["in_proj_qkvz"], 2 * (sizes.keys() + sizes.values())},
                           {self["in_proj_ba"], 2 * sizes.heads}},
                          x, false));
  Slicer qkvz(all.TakeHeads(sizes.key_heads, 2 * (sizes.key_size + values)));
  Slicer ba(all.TakeHeads(sizes.key_heads, 2 * group));
  return {ops::Concat({AsRows(qkvz.Take(sizes.key_size)), AsRows(qkvz.Take(sizes.key_size)),
                       AsRows(qkvz.Take(values))},
                      1),
          AsRows(qkvz.Take(values)), AsRows(ba.Take(group)), AsRows(ba.Take(group))};
}

}  // namespace

bool IsRecurrent(const Module& layer, bool recurs) {
  const Json types = layer.config()["layer_types"];
  if (!types) return recurs;
  const std::vector<Json> items = types.Items();
  if (std::ssize(items) != layer.config()["num_hidden_layers"].Size())
    types.Fail("not one for each layer");
  const std::string type = items[layer.layer()].Text();
  if (type == "linear_attention" || type == "mamba" || type == "conv") return true;
  if (type != "full_attention" && type != "attention") items[layer.layer()].Refuse();
  return false;
}

Value* CausalConv(const Module& self, Value* x, Step& step, int64_t taps, bool bias) {
  ir::Graph& graph = *x->graph;
  self.Enter(graph);
  Value* y = step.Convolve(x, self.parameters().Derive(graph, self["weight'"].name(), [&] {
    Value* weight = self.parameters().Load(self["weight"].name(), {x->dim(1), 1, taps});
    return ops::Transpose(ops::Squeeze(weight, {1}), {1, 0});
  }));
  return bias ? ops::Add(y, self.Parameter(graph, "bias", {x->dim(1)})) : y;
}

Value* GatedDeltaNet(const Module& self, Value* x, Step& step, DeltaProjections stored) {
  constexpr double kKeyEpsilon = 1e-6;
  const Json& config = self.config();
  const DeltaSizes sizes = {
      config["linear_num_key_heads"].Size(), config["linear_key_head_dim"].Size(),
      config["linear_num_value_heads"].Size(), config["linear_value_head_dim"].Size()};
  if (sizes.heads % sizes.key_heads != 0)
    config["linear_num_key_heads"].Fail("which does not divide the number of value heads");
  const auto [qkv, z, b, a] =
      (stored == DeltaProjections::kApart ? ProjectApart : ProjectByKeyHead)(self, x, sizes);
  Slicer mixed(FindActivation(config["hidden_act"])(
      CausalConv(self["conv1d"], qkv, step, config["linear_conv_kernel_dim"].Size(), false)));

  self.Enter(*x->graph);
  Value* y = step.Scan({.q = mixed.TakeHeads(sizes.key_heads, sizes.key_size),
                        .k = mixed.TakeHeads(sizes.key_heads, sizes.key_size),
                        .v = mixed.TakeHeads(sizes.heads, sizes.value_size),
                        .log_decay = LogDecays(self, TimeSteps(self, a)),
                        .rate = ops::Sigmoid(ops::Cast(b, DType::kF32))},
                       {.delta_rule = true,
                        .scale = 1 / std::sqrt(sizes.key_size),
                        .key_epsilon = kKeyEpsilon,
                        .head_epsilon = config["rms_norm_eps"].Positive()});
  y = ops::Mul(y, self["norm"].Parameter(*x->graph, "weight", {sizes.value_size}));
  return Linear(self["out_proj"], ops::Mul(AsRows(y), Silu(z)), x->dim(-1).offset(), false);
}

Value* Mamba2(const Module& self, Value* x, Step& step, const MambaOptions& options) {
  ir::Graph& graph = *x->graph;
  const int64_t inner = options.heads * options.head_size;
  const int64_t channels = inner + (2 * options.groups * options.state_size);
  Slicer all(Linear(self["in_proj"], x, inner + channels + options.heads, options.bias));
  Value* z = all.Take(inner);
  Slicer mixed(options.activation(
      CausalConv(self["conv1d"], all.Take(channels), step, options.taps, options.conv_bias)));

  self.Enter(graph);
  Value* v = mixed.TakeHeads(options.heads, options.head_size);
  Value* b = mixed.TakeHeads(options.groups, options.state_size);
  Value* c = mixed.TakeHeads(options.groups, options.state_size);
  Value* steps = WithinLimits(TimeSteps(self, all.Take(options.heads)), options.step_limits);
  Value* skips = ops::Unsqueeze(self.WideParameter(graph, "D", {options.heads}), {1});
  Value* y = step.Scan({c, b, v, LogDecays(self, steps), steps}, {});
  y = ops::Map("add_skip", {y, v, skips}, y->dtype(),
               [](const std::vector<ir::Expr>& e) { return e[0] + (e[1] * e[2]); });

  y = ops::Reshape(ops::Mul(AsRows(y), Silu(z)),
                   {x->dim(0), options.groups, inner / options.groups});
  self["norm"].Enter(graph);
  y = ops::Normalize(options.groups == 1 ? AsRows(y) : y, self.config()["rms_norm_eps"].Real(),
                     /*center=*/false);
  y = ops::Mul(AsRows(y), self["norm"].Parameter(graph, "weight", {inner}));
  return Linear(self["out_proj"], y, x->dim(-1).offset(), options.bias);
}

}  // namespace hvm::hf
