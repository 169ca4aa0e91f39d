// Guards, outputs and buffers each wait until the symbols in them have values. For most models that
// is at once; after a node that defines symbols, those that waited for it get their turn.
#include <algorithm>
#include <set>
#include <tuple>

#include "compiler/lower/emitter.h"
#include "compiler/lower/memory_plan.h"
#include "compiler/ops/control.h"

namespace hvm::lower {
namespace {

using schema::Register;

bool IsRowMajor(const ir::Value& value) {
  return value.storage == ir::Storage::RowMajor(value.type);
}

bool ComesFromControl(const ir::Value& value) { return IsControl(*value.producer); }

// What the passes promise. Were it broken, a tensor would be read in the wrong type or order.
void CheckBoundaries(const ScheduledGraph& scheduled) {
  const ir::Graph& graph = *scheduled.graph;
  std::vector<const ir::Value*> exposed(graph.inputs().begin(), graph.inputs().end());
  std::set<const ir::Value*> outputs;
  for (const auto& [name, value] : graph.outputs()) {
    if (value->producer == nullptr || !outputs.insert(value).second) {
      throw ir::GraphError("output '" + name + "' is not the result of a node of its own");
    }
    exposed.push_back(value);
  }
  for (const Step& step : scheduled.steps) {
    const ir::Node& node = *step.group.root;
    if (!IsControl(node)) continue;
    exposed.insert(exposed.end(), node.operands.begin(), node.operands.end());
    exposed.insert(exposed.end(), node.results.begin(), node.results.end());
  }
  for (const ir::Value* value : exposed) {
    if (IsRowMajor(*value)) continue;
    throw ir::GraphError("'" + value->name + "' must be stored row-major and in its own type");
  }
}

class GraphEmitter {
 public:
  GraphEmitter(Emitter& out, const ScheduledGraph& scheduled, Role role)
      : out_(out), graph_(*scheduled.graph), steps_(scheduled.steps), role_(role) {}

  std::vector<Tensor> Run(const std::vector<Tensor>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) tensors_[graph_.inputs()[i]] = inputs[i];
    FindBuffers();
    guards_ = graph_.guards();
    for (const Step& step : steps_) {
      guards_.insert(guards_.end(), step.schedule.guards.begin(), step.schedule.guards.end());
    }

    Advance(role_ == Role::kEntry);
    for (size_t at = 0; at < steps_.size(); ++at) {
      IsControl(*steps_[at].group.root) ? RunControl(steps_[at]) : RunKernels(at);
    }
    for (const ir::Guard& guard : guards_) Check(guard);

    std::vector<Tensor> outputs;
    for (const ir::Output& output : graph_.outputs()) outputs.push_back(TensorOf(*output.value));
    return outputs;
  }

 private:
  struct Planned {
    Buffer buffer;
    Register block;  // Unset until the buffer is placed.
    ir::Dim offset;
  };

  void FindBuffers() {
    for (int at = 0; at < std::ssize(steps_); ++at) {
      const Step& step = steps_[at];
      const auto add = [&](const ir::Dim& bytes) {
        planned_.push_back({{bytes, at, at}});
        return planned_.size() - 1;
      };
      for (const ir::Value* input : step.group.inputs) {
        if (buffer_of_.contains(input)) planned_[buffer_of_[input]].buffer.last = at;
      }
      for (const ir::Value* output : step.group.outputs) {
        if (ir::IsOutput(*output) || ComesFromControl(*output)) continue;
        buffer_of_[output] = add(StoredBytes(*output));
      }
      std::vector<size_t>& scratch = scratch_of_.emplace_back();
      for (const ir::Dim& bytes : step.schedule.scratch_bytes) scratch.push_back(add(bytes));
    }
  }

  // Guards come first: the sizes that follow make sense only if they hold.
  void Advance(bool into_arena) {
    std::vector<ir::Guard> waiting;
    for (const ir::Guard& guard : guards_) {
      Knows({guard.a, guard.b}) ? Check(guard) : waiting.push_back(guard);
    }
    guards_ = std::move(waiting);
    DeclareOutputs();
    PlaceBuffers(into_arena);
  }

  bool Knows(const ir::Shape& dims) const {
    return std::ranges::all_of(dims, [&](const ir::Dim& dim) { return out_.dims.Knows(dim); });
  }

  void Check(const ir::Guard& guard) {
    const bool is_equality = guard.relation == ir::Guard::Relation::kEqual;
    if (is_equality ? guard.a == guard.b : ir::ProveLessEqual(guard.a, guard.b)) return;
    const Register a = out_.dims.Emit(guard.a);
    const Register b = out_.dims.Emit(guard.b);
    if (!checked_.emplace(is_equality, a.index, b.index).second) return;
    const int message = out_.tables.AddMessage(guard.message);
    is_equality ? out_.code.GuardEqual(a, b, message) : out_.code.GuardLessEqual(a, b, message);
  }

  void DeclareOutputs() {
    for (int i = 0; i < std::ssize(graph_.outputs()); ++i) {
      const ir::Value& value = *graph_.outputs()[i].value;
      const ir::Dim padding = ops::PaddingOf(value);
      if (tensors_.contains(&value) || !Knows(value.shape()) || !Knows(ir::Shape{padding}))
        continue;
      if (role_ == Role::kEntry) {
        std::vector<Register> shape;
        for (int axis = 0; axis < value.rank(); ++axis) {
          // An axis that is padding has size 1, and is given as -1.
          const ir::Dim is_padding = ir::Min(ir::Max(padding - axis, 0), 1);
          shape.push_back(out_.dims.Emit(value.dim(axis) - 2 * is_padding));
        }
        tensors_[&value] = {out_.code.Output(i, shape)};
      } else if (!ComesFromControl(value)) {
        tensors_[&value] = {out_.code.Alloc(out_.dims.Emit(StoredBytes(value)))};
      }
    }
  }

  // Plans one block for the buffers whose sizes have just become known.
  void PlaceBuffers(bool into_arena) {
    std::vector<Planned*> ready;
    std::vector<Buffer> buffers;
    for (Planned& planned : planned_) {
      if (planned.block != Register() || !out_.dims.Knows(planned.buffer.bytes)) continue;
      ready.push_back(&planned);
      buffers.push_back(planned.buffer);
    }
    if (ready.empty()) return;

    const MemoryPlan plan = PlanMemory(buffers, out_.dims.NewPrefix());
    for (const auto& [symbol, values] : plan.maxima) {
      Register largest = out_.dims.Emit(values.front());
      for (size_t i = 1; i < values.size(); ++i) {
        largest = out_.dims.Emit(schema::Opcode::kMax, largest, out_.dims.Emit(values[i]));
      }
      out_.dims.Define(symbol, largest);
    }
    const Register bytes = out_.dims.Emit(plan.bytes);
    const Register block = into_arena ? out_.code.Arena(bytes) : out_.code.Alloc(bytes);
    for (size_t i = 0; i < ready.size(); ++i) {
      ready[i]->block = block;
      ready[i]->offset = plan.offsets[i];
    }
  }

  Register ViewOf(const Planned& planned) {
    const Register offset = out_.dims.Emit(planned.offset);
    const Register bytes = out_.dims.Emit(planned.buffer.bytes);
    return out_.code.View(planned.block, offset, bytes);
  }

  Tensor TensorOf(const ir::Value& value) {
    return value.constant ? EmitWeight(out_, out_.tables.AddWeight(value)) : tensors_.at(&value);
  }

  void RunKernels(size_t at) {
    for (const ir::Value* output : steps_[at].group.outputs) {
      if (buffer_of_.contains(output)) tensors_[output] = {ViewOf(planned_[buffer_of_[output]])};
    }
    std::vector<Register> scratch;
    for (const size_t buffer : scratch_of_[at]) scratch.push_back(ViewOf(planned_[buffer]));
    EmitKernels(out_, steps_[at], scratch, tensors_);
  }

  void RunControl(const Step& step) {
    const ir::Node& node = *step.group.root;
    std::vector<Tensor> operands;
    for (const ir::Value* operand : node.operands) operands.push_back(TensorOf(*operand));
    const std::vector<Tensor> results = EmitControl(out_, step, operands);
    Advance(/*into_arena=*/false);
    for (size_t i = 0; i < results.size(); ++i) {
      const ir::Value& value = *node.results[i];
      if (const auto output = tensors_.find(&value); output != tensors_.end()) {
        out_.code.Copy(output->second.memory, results[i].memory,
                       out_.dims.Emit(StoredBytes(value)));
      }
      tensors_[&value] = results[i];
    }
  }

  Emitter& out_;
  const ir::Graph& graph_;
  const std::vector<Step>& steps_;
  Role role_;
  Tensors tensors_;
  std::vector<ir::Guard> guards_;  // Those not yet checked.
  std::set<std::tuple<bool, int32_t, int32_t>> checked_;
  std::vector<Planned> planned_;
  std::map<const ir::Value*, size_t> buffer_of_;  // Indices into planned_, as are these.
  std::vector<std::vector<size_t>> scratch_of_;
};

}  // namespace

ir::Dim StoredBytes(const ir::Value& value) {
  return ir::ElementCount(value.shape()) * ByteSize(value.storage.dtype);
}

std::vector<Tensor> EmitGraph(Emitter& out, const ScheduledGraph& graph, Role role,
                              const std::vector<Tensor>& inputs) {
  CheckBoundaries(graph);
  return GraphEmitter(out, graph, role).Run(inputs);
}

}  // namespace hvm::lower
