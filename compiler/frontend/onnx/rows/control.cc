// Control flow, and the operators whose results have sizes that come from data.
#include "compiler/ops/control.h"

#include <algorithm>
#include <exception>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/sequence.h"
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

// Only tensors enter and leave a region, so a sequence does as the two that it is packed into. This
// has the type of each value that is a sequence.
using SequenceTypes = std::vector<std::optional<SequenceType>>;

struct Passed {
  Values tensors;
  SequenceTypes types;
};

Passed Pack(const Call& call, const Values& values) {
  Passed passed;
  for (Value* value : values) {
    passed.types.emplace_back();
    if (const Sequence* sequence = call.Held(value)) {
      const Sequence packed = sequence->Packed();
      std::ranges::copy(packed.tensors(), std::back_inserter(passed.tensors));
      passed.types.back() = packed.type();
    } else {
      passed.tensors.push_back(value);
    }
  }
  return passed;
}

Values Unpack(Call& call, const Values& tensors, const SequenceTypes& types) {
  Values values;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (values.size() < types.size() && types[values.size()]) {
      values.push_back(call.Hold({*types[values.size()], tensors[i], tensors[i + 1]}));
      ++i;
    } else {
      values.push_back(tensors[i]);
    }
  }
  return values;
}

// What holds of either, outside `region`.
SequenceTypes Union(SequenceTypes types, const SequenceTypes& others, const ops::Region& region) {
  for (size_t i = 0; i < std::min(types.size(), others.size()); ++i) {
    if (types[i].has_value() != others[i].has_value()) {
      throw GraphError(absl::StrCat("value ", i, " is both a tensor and a sequence"));
    }
    if (types[i]) types[i] = types[i]->Union(*others[i]);
    if (!types[i] || !types[i]->shape) continue;
    for (std::optional<Dim>& size : *types[i]->shape) {
      if (size && region.IsLocal(*size)) size.reset();
    }
  }
  return types;
}

void RequireTensors(const Call& call, const Values& values) {
  if (std::ranges::none_of(values, [&](const Value* value) { return call.Held(value); })) return;
  throw GraphError("a sequence cannot be scanned or stacked");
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
  if (!condition.constant()) {
    ops::Region then_region(call.graph(), "then");
    ops::Region else_region(call.graph(), "else");
    const Passed firsts = Pack(call, call.Import(then_graph, then_region, {}));
    const Passed seconds = Pack(call, call.Import(else_graph, else_region, {}));
    const SequenceTypes types = Union(firsts.types, seconds.types, then_region);
    if (firsts.tensors.size() != seconds.tensors.size() ||
        std::ranges::equal(firsts.tensors, seconds.tensors, {}, &Value::rank, &Value::rank)) {
      return Unpack(call,
                    ops::If(call.graph(), condition, then_region, {firsts.tensors}, else_region,
                            {seconds.tensors})
                        .values,
                    types);
    }
  }
  return call.Import(call.Decide(condition, ir::Typical(condition) != 0) ? then_graph : else_graph,
                     {});
}

// Thrown by a loop's body that finds its sequences to be more varied than it was told.
struct WiderSequences : std::exception {};

Results Loop(Call& call) {
  const Graph& body = call.Subgraph("body");
  const bool is_counted = call.OptionalInput(0) != nullptr;
  Value* const condition = call.OptionalInput(1);
  Dim limit = is_counted ? call.OneDim(0, "trip_count") : ir::kUnbounded;
  if (condition != nullptr) limit = limit * Condition(condition);
  Values given;
  for (int i = 2; i < call.input_count(); ++i) given.push_back(call.AnyInput(i));
  Passed initial = Pack(call, given);

  const auto iterate = [&](ops::Region& region, const Dim& index, const Values& carried) {
    Values inputs = {ops::FromDim(region.graph(), index),
                     ops::Scalar(region.graph(), 1, DType::kBool)};
    std::ranges::copy(Unpack(call, carried, initial.types), std::back_inserter(inputs));
    const Values outputs = call.Import(body, region, inputs);
    ops::Iteration iteration = SplitOutputs(outputs, 1, given.size());
    RequireTensors(call, iteration.stacked);
    const Passed next = Pack(call, iteration.carried);
    const SequenceTypes types = Union(initial.types, next.types, region);
    if (std::exchange(initial.types, types) != types) throw WiderSequences();
    iteration.carried = next.tensors;
    if (condition != nullptr || !is_counted) iteration.proceed = Condition(outputs.front());
    return iteration;
  };
  while (true) {
    try {
      const Values results = ops::Loop(call.graph(), limit, initial.tensors, iterate);
      return Unpack(call, results, initial.types);
    } catch (const WiderSequences&) {
      continue;
    }
  }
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
    const Values outputs = call.Import(body, region, operands);
    RequireTensors(call, outputs);
    return SplitOutputs(outputs, 0, states.size());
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
      {"If", If},
      {"Loop", Loop, "A carried value may change its dimensions, but not its rank."},
      {"Scan", Scan, "From opset 9."},
      {"NonZero", [](Call& call) -> Results { return ops::NonZero(call.Input(0)); }},
      {"NonMaxSuppression", NonMaxSuppression},
  };
}

}  // namespace hvm::onnx
