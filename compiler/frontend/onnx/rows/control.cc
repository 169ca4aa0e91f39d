// Control flow, and the operators whose results have sizes that come from data.
#include "compiler/ops/control.h"
#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/selection.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::GraphError;
using ir::Value;

// 1 or 0.
Dim Condition(Value* value) {
  return DimsOf(ops::Cast(ops::Reshape(value, {}), DType::kBool), "condition").front();
}

Values InputsFrom(Call& call, int first) {
  Values inputs;
  for (int i = first; i < call.input_count(); ++i) inputs.push_back(call.Input(i));
  return inputs;
}

// A body's outputs, from `first` on, are the carried values and then the stacked ones.
ops::Iteration SplitOutputs(const Values& outputs, size_t first, size_t carried) {
  if (outputs.size() < first + carried) {
    throw GraphError(absl::StrCat("the body has ", outputs.size(), " outputs, but needs at least ",
                                  first + carried));
  }
  const auto stacked = outputs.begin() + static_cast<ptrdiff_t>(first + carried);
  return {{outputs.begin() + static_cast<ptrdiff_t>(first), stacked}, {stacked, outputs.end()}};
}

Results If(Call& call) {
  const Graph& then_graph = call.Subgraph("then_branch");
  const Graph& else_graph = call.Subgraph("else_branch");
  const Dim condition = Condition(call.Input(0));
  if (condition.constant()) return call.Import(condition != 0 ? then_graph : else_graph, {});
  return ops::If(
      call.graph(), condition,
      [&](ops::Region& region) { return call.Import(then_graph, region, {}); },
      [&](ops::Region& region) { return call.Import(else_graph, region, {}); });
}

Results Loop(Call& call) {
  const Graph& body = call.Subgraph("body");
  const bool is_counted = call.OptionalInput(0) != nullptr;
  Value* const condition = call.OptionalInput(1);
  Dim limit = is_counted ? call.OneDim(0, "trip_count") : ir::kUnbounded;
  if (condition != nullptr) limit = limit * Condition(condition);

  const auto iterate = [&](ops::Region& region, const Dim& index, const Values& carried) {
    Values inputs = {ops::FromDim(region.graph(), index),
                     ops::Scalar(region.graph(), 1, DType::kBool)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Values outputs = call.Import(body, region, inputs);
    ops::Iteration iteration = SplitOutputs(outputs, 1, carried.size());
    if (condition != nullptr || !is_counted) iteration.proceed = Condition(outputs.front());
    return iteration;
  };
  return ops::Loop(call.graph(), limit, InputsFrom(call, 2), iterate);
}

// An attribute with an entry for each of `count` values, which are 0 by default.
Integers PerValue(Call& call, const std::string& name, size_t count) {
  Integers entries = call.Ints(name, Integers(count));
  if (entries.size() == count) return entries;
  throw GraphError(
      absl::StrCat("'", name, "' has ", entries.size(), " entries, but needs ", count));
}

// The inputs are the states, then the sequences.
Results Scan(Call& call) {
  if (call.opset() < 9) throw GraphError("its batched form, before opset 9, is not supported");
  const Graph& body = call.Subgraph("body");
  const Values inputs = call.Inputs();
  const int64_t count = call.Int("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) {
    throw GraphError(absl::StrCat("num_scan_inputs is ", count, ", of ", inputs.size(), " inputs"));
  }
  const Values states(inputs.begin(), inputs.end() - count);
  Values sequences(inputs.end() - count, inputs.end());
  ir::Graph& graph = call.graph();
  const Integers input_axes = PerValue(call, "scan_input_axes", count);
  const Integers input_directions = PerValue(call, "scan_input_directions", count);
  for (int i = 0; i < count; ++i) {
    sequences[i] = ops::MoveAxis(sequences[i], static_cast<int>(input_axes[i]), 0);
    if (input_directions[i] != 0) sequences[i] = ops::Flip(sequences[i], 0);
    graph.RequireEqual(sequences[i]->dim(0), sequences[0]->dim(0),
                       "the scanned inputs must have one length");
  }

  const auto iterate = [&](ops::Region& region, const Dim& index, Values operands) {
    for (Value* sequence : sequences) {
      operands.push_back(ops::Squeeze(ops::Slice(region.Capture(sequence), 0, index, 1), {0}));
    }
    return SplitOutputs(call.Import(body, region, operands), 0, states.size());
  };
  Values results = ops::Loop(graph, sequences[0]->dim(0), states, iterate);

  const size_t stacked = results.size() - states.size();
  const Integers output_axes = PerValue(call, "scan_output_axes", stacked);
  const Integers output_directions = PerValue(call, "scan_output_directions", stacked);
  for (size_t i = 0; i < stacked; ++i) {
    Value*& result = results[states.size() + i];
    if (output_directions[i] != 0) result = ops::Flip(result, 0);
    result = ops::MoveAxis(result, 0, static_cast<int>(output_axes[i]));
  }
  return results;
}

Results NonMaxSuppression(Call& call) {
  Value* overlap = call.OptionalInput(3);
  return ops::NonMaxSuppression(
      {.boxes = call.Input(0),
       .scores = call.Input(1),
       .most = call.OptionalInput(2) != nullptr ? call.OneDim(2, "max_output_boxes_per_class") : 0,
       .overlap = overlap != nullptr ? overlap : ops::Scalar(call.graph(), 0, DType::kF32),
       .least_score = call.OptionalInput(4),
       .centered = call.Flag("center_point_box")});
}

}  // namespace

Rows ControlRows() {
  return {
      {"If", If, "Unless the condition is a constant, the branches' results must agree in rank."},
      {"Loop", Loop, "A carried value may change its dimensions, but not its rank."},
      {"Scan", Scan, "From opset 9."},
      {"NonZero", [](Call& call) -> Results { return ops::NonZero(call.Input(0)); }},
      {"NonMaxSuppression", NonMaxSuppression},
  };
}

}  // namespace hvm::onnx
