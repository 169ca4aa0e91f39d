// Recurrent layers, as loops over time. What does not depend on the state is computed beforehand.
#include <deque>
#include <functional>
#include <optional>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/rows/activations.h"
#include "compiler/frontend/onnx/rows/attention.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/control.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/heads.h"
#include "compiler/ops/recurrence.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Shape;
using ir::Value;

// What one step of one direction sees. G is the number of gates, and H the size of the state.
struct Step {
  Value* input;      // [B, G * H]: x W' with its bias.
  Value* weights;    // [H, G * H]: R'.
  Value* bias;       // [G * H], or null: that of R.
  Value* peepholes;  // [3 * H], or null.
  Values state;      // [B, H] each. The first is the output.
  std::vector<Activation> activations;

  Value* Gates(Value* all, int first, int count = 1) const {
    const Dim& size = state[0]->dim(1);
    return all ? ops::Slice(all, -1, first * size, count * size) : nullptr;
  }
  Value* Project(Value* hidden, int first, int count) const {
    return ops::AddIfAny(ops::Matmul(hidden, Gates(weights, first, count)),
                         Gates(bias, first, count));
  }
};

struct Layer {
  int gates;
  int states;
  std::vector<std::string> activations;  // By default.
  std::function<Values(const Step&)> cell;
  std::optional<ops::Cell> standard;  // What `cell` is, if it has those activations.
};

Activation Clipped(Call& call, Activation plain) {
  if (!call.Has("clip")) return plain;
  return [plain, limit = call.Float("clip")](Value* x) {
    return plain(ops::Min(ops::Max(x, ops::ScalarLike(x, -limit)), ops::ScalarLike(x, limit)));
  };
}

Value* Entry(Value* x, const Dim& index) {
  return x ? ops::Squeeze(ops::Slice(x, 0, index, 1), {0}) : nullptr;
}

// The final states, then the output at each time. `whole` has every step's input, time first.
Values Unroll(const Layer& layer, const Step& whole, Value* lengths, bool reverse) {
  const Dim& steps = whole.input->dim(0);
  const auto body = [&](ops::Region& region, const Dim& index, const Values& state) {
    const auto capture = [&](Value* x) { return x ? region.Capture(x) : nullptr; };
    const Dim time = reverse ? steps - 1 - index : index;
    Values next =
        layer.cell({Entry(capture(whole.input), time), capture(whole.weights), capture(whole.bias),
                    capture(whole.peepholes), state, whole.activations});
    if (!lengths) return ops::Iteration{next, {next[0]}};
    Value* active = ops::Less(ops::FromDim(region.graph(), time), capture(lengths));
    Value* output = ops::Where(active, next[0], ops::ScalarLike(next[0], 0));
    for (size_t i = 0; i < next.size(); ++i) next[i] = ops::Where(active, next[i], state[i]);
    return ops::Iteration{next, {output}};
  };
  Values results = ops::Loop(*whole.input->graph, steps, whole.state, body);
  if (reverse) results.back() = ops::Flip(results.back(), 0);
  return results;
}

// The final states as [directions, B, H], then the output as [T, directions, B, H]. `looped` has
// the same, for the targets that cannot run a "recurrence".
Values InOneKernel(ops::Cell cell, const std::vector<Step>& directions, Value* lengths,
                   bool reversed, bool wants_memory, Values looped) {
  const auto stack = [&](const auto& part) {
    Values parts;
    for (const Step& step : directions) parts.push_back(ops::Unsqueeze(part(step), {0}));
    return ops::Concat(parts, 0);
  };
  const Step& first = directions.front();
  ir::Graph& graph = *first.input->graph;
  const Dim steps = first.input->dim(0);
  Values initial;
  for (size_t k = 0; k < first.state.size(); ++k) {
    initial.push_back(ops::Unsqueeze(stack([k](const Step& step) { return step.state[k]; }), {0}));
  }
  Value* bias = first.bias ? stack(std::mem_fn(&Step::bias)) : ops::ScalarLike(first.input, 0);
  Value* active = lengths ? ops::Less(ops::Unsqueeze(ops::Iota(graph, steps), {1}),
                                      ops::SwapAxes(lengths, 0, 1))
                          : ops::Scalar(graph, 1, DType::kBool);
  const ops::RecurrentLayer layer = {
      .cell = cell,
      .inputs = stack(std::mem_fn(&Step::input)),
      .weights = stack(std::mem_fn(&Step::weights)),
      .bias = ops::Expand(bias, {std::ssize(directions), first.weights->dim(1)}),
      .initial = ops::Concat(initial, 0),
      .active = ops::Expand(active, ops::Part(first.input->shape(), 0, 2)),
      .reversed = reversed};
  if (!layer.weights->constant) return looped;
  const int kept = wants_memory ? 2 : 1;
  Value* states = ops::Recurrence(layer, kept);

  for (int k = 0; k < kept; ++k) {
    Values last;
    for (int i = 0; i < std::ssize(directions); ++i) {
      // With no steps, the last state is the initial one.
      Value* start = ops::Slice(initial[k], 1, i, 1);
      Value* later = ops::Slice(Entry(states, k), 1, i, 1);
      last.push_back(reversed || i == 1 ? Entry(ops::Concat({later, start}, 0), 0)
                                        : Entry(ops::Concat({start, later}, 0), steps));
    }
    looped[k] = ops::Prefer(states, ops::Concat(last, 0), looped[k]);
  }
  Value* y = Entry(states, 0);
  if (lengths) y = ops::Where(ops::Unsqueeze(active, {1, 3}), y, ops::ScalarLike(y, 0));
  looped.back() = ops::Prefer(states, y, looped.back());
  return looped;
}

Values Recur(Call& call, const Layer& layer) {
  call.Ignore({"hidden_size", "output_sequence"});
  const bool batch_first = call.Flag("layout");
  const auto time_first = [&](Value* x) { return batch_first ? ops::SwapAxes(x, 0, 1) : x; };
  RequireRank(call.Input(0), 3, "X");
  RequireRank(call.Input(1), 3, "W");
  RequireRank(call.Input(2), 3, "R");
  Value* x = time_first(call.Input(0));
  const int direction = call.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == 2 ? 2 : 1;
  const Dim& size = call.Input(2)->dim(2);
  const Dim width = layer.gates * size;
  const auto shaped = [&](int index, const Shape& shape) {
    Value* given = call.OptionalInput(index);
    return given ? ops::Reshape(given, ops::Join({directions}, shape)) : nullptr;
  };
  Value* lengths = call.OptionalInput(4);
  if (lengths) lengths = ops::Reshape(ops::Cast(lengths, DType::kI64), {x->dim(1), 1});
  const std::vector<std::string> names = call.Strings("activations");
  const auto parameters = [&](const char* name) {
    const std::vector<double> list = call.Floats(name);
    return std::deque<double>(list.begin(), list.end());
  };
  std::deque<double> alphas = parameters("activation_alpha");
  std::deque<double> betas = parameters("activation_beta");

  bool standard = layer.standard && !call.Has("clip") && !call.OptionalInput(7);
  std::vector<Step> wholes;
  std::vector<Values> parts(layer.states + 1);
  for (int i = 0; i < directions; ++i) {
    Value* biases = Entry(shaped(3, {2, width}), i);
    Value* input = ops::Matmul(x, ops::SwapAxes(Entry(shaped(1, {width, x->dim(2)}), i), 0, 1));
    Step whole = {.input = ops::AddIfAny(input, Entry(biases, 0)),
                  .weights = ops::SwapAxes(Entry(shaped(2, {width, size}), i), 0, 1),
                  .bias = Entry(biases, 1),
                  .peepholes = Entry(shaped(7, {3 * size}), i)};
    for (int k = 0; k < layer.states; ++k) {
      Value* given = call.OptionalInput(5 + k);
      Value* initial = given ? time_first(given) : ops::ScalarLike(x, 0);
      whole.state.push_back(Entry(ops::Expand(initial, {directions, x->dim(1), size}), i));
    }
    for (size_t k = 0; k < layer.activations.size(); ++k) {
      const size_t named = i * layer.activations.size() + k;
      const std::string& name = names.empty() ? layer.activations[k] : names.at(named);
      standard = standard && name == layer.activations[k];
      whole.activations.push_back(Clipped(call, NamedActivation(name, alphas, betas)));
    }
    wholes.push_back(whole);
    const Values results = Unroll(layer, whole, lengths, direction == 1 || i == 1);
    for (size_t k = 0; k < results.size(); ++k)
      parts[k].push_back(ops::Unsqueeze(results[k], {-3}));
  }
  Values joined;
  for (const Values& part : parts) joined.push_back(ops::Concat(part, -3));
  if (standard) {
    joined = InOneKernel(*layer.standard, wholes, lengths, direction == 1, call.Wants(2), joined);
  }
  Values results = {batch_first ? ops::MoveAxis(joined.back(), 2, 0) : joined.back()};
  for (int k = 0; k < layer.states; ++k) results.push_back(time_first(joined[k]));
  return results;
}

Results Rnn(Call& call) {
  const auto cell = [](const Step& step) -> Values {
    return {step.activations[0](ops::Add(step.input, step.Project(step.state[0], 0, 1)))};
  };
  return Recur(call, {.gates = 1,
                      .states = 1,
                      .activations = {"Tanh"},
                      .cell = cell,
                      .standard = ops::Cell::kRnn});
}

Results Gru(Call& call) {
  const bool reset_last = call.Flag("linear_before_reset");
  const auto cell = [&](const Step& step) -> Values {
    Value* hidden = step.state[0];
    Value* projected = step.Project(hidden, 0, reset_last ? 3 : 2);
    const auto gate = [&](int index) {
      return step.activations[0](
          ops::Add(step.Gates(step.input, index), step.Gates(projected, index)));
    };
    Value* update = gate(0);
    Value* reset = gate(1);
    Value* recalled = reset_last ? ops::Mul(reset, step.Gates(projected, 2))
                                 : step.Project(ops::Mul(reset, hidden), 2, 1);
    Value* candidate = step.activations[1](ops::Add(step.Gates(step.input, 2), recalled));
    return {ops::Add(candidate, ops::Mul(update, ops::Sub(hidden, candidate)))};
  };
  return Recur(call, {.gates = 3,
                      .states = 1,
                      .activations = {"Sigmoid", "Tanh"},
                      .cell = cell,
                      .standard = reset_last ? std::optional(ops::Cell::kGru) : std::nullopt});
}

// `factor`, if there is one, is applied to the state before R multiplies it.
Values LstmWith(Call& call, const Activation& factor) {
  enum : uint8_t { kInput, kOutput, kForget, kCandidate };
  const bool coupled = call.Flag("input_forget");
  const auto cell = [&](const Step& step) -> Values {
    Value* sums =
        ops::Add(step.input, step.Project(factor ? factor(step.state[0]) : step.state[0], 0, 4));
    const auto gate = [&](int index, Value* memory) {
      Value* peek = step.peepholes ? ops::Mul(step.Gates(step.peepholes, index), memory) : nullptr;
      return step.activations[0](ops::AddIfAny(step.Gates(sums, index), peek));
    };
    Value* input = gate(kInput, step.state[1]);
    Value* forget =
        coupled ? ops::Sub(ops::ScalarLike(input, 1), input) : gate(kForget, step.state[1]);
    Value* added = ops::Mul(input, step.activations[1](step.Gates(sums, kCandidate)));
    Value* memory = ops::Add(ops::Mul(forget, step.state[1]), added);
    Value* output = gate(kOutput, memory);
    return {ops::Mul(output, step.activations[2](memory)), memory};
  };
  return Recur(call,
               {.gates = 4,
                .states = 2,
                .activations = {"Sigmoid", "Tanh", "Tanh"},
                .cell = cell,
                .standard = coupled || factor ? std::nullopt : std::optional(ops::Cell::kLstm)});
}

Results Lstm(Call& call) { return LstmWith(call, nullptr); }

// Its weights are levels, and transposed. Both X and each state are rounded to levels of their own.
Results DynamicQuantizeLstm(Call& call) {
  const Activation rounded = [&](Value* x) {
    return call.As("DequantizeLinear", call.AllAs("DynamicQuantizeLinear", {x}));
  };
  const auto weight = [&](int index, int scale) {
    Value* levels = call.Input(index);
    RequireRank(levels, 3, "each weight");
    const auto per_column = [&](Value* x) {
      return ops::Cast(ops::Reshape(x, {levels->dim(0), 1, x->rank() == 2 ? x->dim(1) : 1}),
                       DType::kF32);
    };
    Value* centred = ops::Sub(ops::Cast(levels, DType::kF32), per_column(call.Input(scale + 1)));
    return ops::SwapAxes(ops::Mul(centred, per_column(call.Input(scale))), 1, 2);
  };
  Values inputs = {rounded(call.Input(0)), weight(1, 8), weight(2, 10)};
  for (int i = 3; i < 8; ++i) inputs.push_back(call.OptionalInput(i));
  return call.AllAs([&](Call& plain) { return LstmWith(plain, rounded); }, inputs);
}

Results LinearAttention(Call& call) {
  call.Ignore({"chunk_size"});
  const int rule = call.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if ((call.OptionalInput(4) != nullptr) != (rule < 2) ||
      (call.OptionalInput(5) != nullptr) != (rule % 2 == 0)) {
    throw ir::GraphError(
        "'decay' must be given just when 'update_rule' is gated, and 'beta' just when it is a "
        "delta rule");
  }
  Value* query = call.Input(0);
  RequireRank(query, 3, "query");
  const int64_t key_heads = call.Int("kv_num_heads");
  const int64_t given = call.Int("v_num_heads", 0);
  const int64_t heads = given > 0 ? given : key_heads;
  const int64_t query_heads = call.Int("q_num_heads");
  // [T, B, heads, size].
  const auto sequence = [&](int index, const Dim& count) {
    Value* x = ops::SplitHeads(ops::Cast(call.Input(index), DType::kF32), count);
    x = ops::MoveAxis(x, 2, 0);
    return ops::RepeatHeads(x, 2, ir::Max(count, heads));
  };
  Value* q = sequence(0, query_heads);
  Value* k = sequence(1, key_heads);
  Value* v = sequence(2, heads);
  Value* decay = call.OptionalInput(4) ? sequence(4, heads) : nullptr;
  Value* rate = call.OptionalInput(5) ? sequence(5, call.Input(5)->dim(2)) : nullptr;
  Value* past = call.OptionalInput(3);
  Value* initial = ops::Expand(past ? ops::Cast(past, DType::kF32) : ops::ScalarLike(k, 0),
                               {query->dim(0), heads, k->dim(3), v->dim(3)});

  const auto body = [&](ops::Region& region, const Dim& time, const Values& carried) {
    const auto now = [&](Value* x, int axis) {
      return ops::Unsqueeze(Entry(region.Capture(x), time), {axis});
    };
    Value* state = decay ? ops::Mul(carried[0], ops::Exp(now(decay, 3))) : carried[0];
    Value* update = now(v, 2);
    if (rate) update = ops::Mul(now(rate, 2), ops::Sub(update, ops::Matmul(now(k, 2), state)));
    state = ops::Add(state, ops::Mul(now(k, 3), update));
    Value* read = ops::Matmul(now(q, 2), ops::RepeatHeads(state, 1, q->dim(2)));
    return ops::Iteration{{state}, call.Wants(2) ? Values{read, state} : Values{read}};
  };
  const Values results = ops::Loop(call.graph(), query->dim(1), {initial}, body);
  const DType stored = (past ? past : query)->dtype();
  Value* y = ops::Scale(ops::MergeFrom(ops::SwapAxes(results[1], 0, 1), 2), ReadScale(call, q));
  return {ops::Cast(y, query->dtype()), ops::Cast(results[0], stored),
          call.Wants(2) ? ops::Cast(ops::SwapAxes(results[2], 0, 1), stored) : nullptr};
}

}  // namespace

Rows RecurrentRows() {
  return {
      {"GRU", Gru},
      {"LSTM", Lstm},
      {"LinearAttention", LinearAttention, "One token at a time."},
      {"RNN", Rnn},
      {"com.microsoft.DynamicQuantizeLSTM", DynamicQuantizeLstm},
  };
}

}  // namespace hvm::onnx
