// Bytecode for the nodes of compiler/ops/control.h, which says what their attributes mean.
#include "compiler/lower/emitter.h"

namespace hvm::lower {
namespace {

using schema::Label;
using schema::Opcode;
using schema::Register;
using schema::RegisterKind;

const ir::Dim& DimAttribute(const ir::Node& node, const std::string& name) {
  return node.attribute<ir::Shape>(name).front();
}

// A register that more than one instruction will write, and its first value.
Register NewVariable(Emitter& out, RegisterKind kind, Register value) {
  const Register variable = out.code.NewRegister(kind);
  out.code.Move(variable, value);
  return variable;
}

void EmitRead(Emitter& out, const ir::Node& node, const Tensor& tensor) {
  const DType dtype = node.operands.front()->dtype();
  const Register bytes = out.code.Const(ByteSize(dtype));
  for (int i = 0; i < std::ssize(node.defines); ++i) {
    const Register offset = out.code.Const(int64_t{i} * ByteSize(dtype));
    const Register value = out.code.Read(out.code.View(tensor.memory, offset, bytes), dtype);
    const ir::Bounds bounds = ir::BoundsOf(node.defines[i]);
    const auto require = [&](Register a, Register b) {
      out.code.GuardLessEqual(a, b, out.tables.AddMessage(node.attribute<std::string>("message")));
    };
    if (bounds.min != -ir::kUnbounded) require(out.code.Const(bounds.min), value);
    if (bounds.max != ir::kUnbounded) require(value, out.code.Const(bounds.max));
    // Dims take the open end to be -kUnbounded, which can be negated, as one less cannot.
    const bool is_open = bounds.min == -ir::kUnbounded;
    out.dims.Define(
        node.defines[i],
        is_open ? out.dims.Emit(Opcode::kMax, value, out.code.Const(bounds.min)) : value);
  }
}

std::vector<Tensor> EmitIf(Emitter& out, const Step& step, const std::vector<Tensor>& operands) {
  const ir::Node& node = *step.group.root;
  std::vector<Tensor> results(node.results.size());
  for (Tensor& result : results) result.memory = out.code.NewRegister(RegisterKind::kTensor);
  std::vector<Register> symbols(node.defines.size());
  for (Register& symbol : symbols) symbol = out.code.NewRegister(RegisterKind::kInt);

  auto operand = operands.begin();
  const auto emit_branch = [&](const ScheduledGraph& region, const ir::Shape& values) {
    const std::vector<Tensor> inputs(operand, operand + std::ssize(region.graph->inputs()));
    operand += std::ssize(inputs);
    Emitter branch = out;
    const std::vector<Tensor> outputs = EmitGraph(branch, region, Role::kRegion, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      out.code.Move(results[i].memory, outputs[i].memory);
      results[i].origin = outputs[i].origin;
    }
    for (size_t i = 0; i < symbols.size(); ++i) {
      out.code.Move(symbols[i], branch.dims.Emit(values[i]));
    }
  };

  const Label then = out.code.NewLabel();
  const Label otherwise = out.code.NewLabel();
  const Label done = out.code.NewLabel();
  out.code.Branch(out.dims.Emit(DimAttribute(node, "condition")), then, otherwise);
  out.code.Place(then);
  emit_branch(step.regions[0], node.attribute<ir::Shape>("then"));
  out.code.Jump(done);
  out.code.Place(otherwise);
  emit_branch(step.regions[1], node.attribute<ir::Shape>("else"));
  out.code.Place(done);
  for (size_t i = 0; i < symbols.size(); ++i) out.dims.Define(node.defines[i], symbols[i]);
  return results;
}

// Memory that a loop appends to. It doubles when it is full.
class Stack {
 public:
  explicit Stack(Emitter& out)
      : memory_(out.code.Alloc(out.code.Const(0))),
        capacity_(NewVariable(out, RegisterKind::kInt, out.code.Const(0))),
        used_(NewVariable(out, RegisterKind::kInt, out.code.Const(0))) {}

  Register memory() const { return memory_; }

  void Append(schema::Assembler& code, Register tensor, Register bytes) const {
    const Label grow = code.NewLabel();
    const Label fits = code.NewLabel();
    const Register needed = code.Binary(Opcode::kAdd, used_, bytes);
    code.Branch(code.Binary(Opcode::kLess, capacity_, needed), grow, fits);
    code.Place(grow);
    code.Move(capacity_, code.Binary(Opcode::kAdd, needed, needed));
    const Register larger = code.Alloc(capacity_);
    code.Copy(larger, memory_, used_);
    code.Move(memory_, larger);
    code.Place(fits);
    code.Copy(code.View(memory_, used_, bytes), tensor, bytes);
    code.Move(used_, needed);
  }

 private:
  Register memory_;
  Register capacity_;
  Register used_;
};

std::vector<Tensor> EmitLoop(Emitter& out, const Step& step, const std::vector<Tensor>& operands) {
  const ir::Node& node = *step.group.root;
  const ScheduledGraph& region = step.regions.front();
  const auto carried = static_cast<size_t>(node.attribute<int64_t>("carried"));

  // After no iterations the results are the initial values, whose own memory is then reused.
  std::vector<Tensor> inputs = operands;
  for (size_t i = 0; i < carried; ++i) {
    const Register bytes = out.dims.Emit(StoredBytes(*node.operands[i]));
    inputs[i].memory = out.code.Alloc(bytes);
    out.code.Copy(inputs[i].memory, operands[i].memory, bytes);
  }
  std::vector<Stack> stacks;
  for (size_t i = carried; i < node.results.size(); ++i) stacks.emplace_back(out);
  std::vector<Register> symbols;
  for (const ir::Dim& value : node.attribute<ir::Shape>("initial")) {
    symbols.push_back(NewVariable(out, RegisterKind::kInt, out.dims.Emit(value)));
  }
  const Register limit = out.dims.Emit(DimAttribute(node, "limit"));
  for (size_t i = 0; i < symbols.size(); ++i) out.dims.Define(node.defines[i], symbols[i]);

  const Label test = out.code.NewLabel();
  const Label iterate = out.code.NewLabel();
  const Label done = out.code.NewLabel();
  out.code.Place(test);
  out.code.Branch(out.code.Binary(Opcode::kLess, symbols.front(), limit), iterate, done);
  out.code.Place(iterate);
  Emitter body = out;
  std::vector<Tensor> results = EmitGraph(body, region, Role::kRegion, inputs);
  for (size_t i = 0; i < carried; ++i) {
    out.code.Move(inputs[i].memory, results[i].memory);
    results[i].memory = inputs[i].memory;
  }
  for (size_t i = carried; i < results.size(); ++i) {
    const Register bytes = body.dims.Emit(StoredBytes(*region.graph->outputs()[i].value));
    stacks[i - carried].Append(out.code, results[i].memory, bytes);
    results[i].memory = stacks[i - carried].memory();
  }

  // All the new values are set aside first, since each may be the old value of another symbol.
  const auto set_aside = [&](const ir::Dim& value) {
    return NewVariable(out, RegisterKind::kInt, body.dims.Emit(value));
  };
  const Register proceed = set_aside(DimAttribute(node, "proceed"));
  std::vector<Register> next;
  for (const ir::Dim& value : node.attribute<ir::Shape>("next")) next.push_back(set_aside(value));
  for (size_t i = 0; i < symbols.size(); ++i) out.code.Move(symbols[i], next[i]);
  out.code.Branch(proceed, test, done);
  out.code.Place(done);
  return results;
}

}  // namespace

std::vector<Tensor> EmitControl(Emitter& out, const Step& step,
                                const std::vector<Tensor>& operands) {
  const ir::Node& node = *step.group.root;
  if (step.group.anchor == ir::Anchor::kIf) return EmitIf(out, step, operands);
  if (step.group.anchor == ir::Anchor::kLoop) return EmitLoop(out, step, operands);
  EmitRead(out, node, operands.front());
  return {};
}

}  // namespace hvm::lower
