#include "schema/assembler.h"

#include <algorithm>
#include <utility>

namespace hvm::schema {

int AddMessage(Program& program, const std::string& text) {
  const auto index = std::ranges::find(program.messages, text) - program.messages.begin();
  if (index == std::ssize(program.messages)) program.messages.push_back(text);
  return static_cast<int>(index);
}

Assembler::Assembler(std::string name, Signature signature)
    : function_{.name = std::move(name), .signature = std::move(signature)} {}

Assembler::Assembler(std::string name, std::vector<RegisterKind> parameters,
                     std::vector<RegisterKind> results)
    : function_{.name = std::move(name),
                .registers = std::move(parameters),
                .results = std::move(results)} {
  function_.parameter_count = static_cast<int32_t>(function_.registers.size());
}

Register Assembler::NewRegister(RegisterKind kind) {
  function_.registers.push_back(kind);
  return {static_cast<int32_t>(function_.registers.size() - 1)};
}

Register Assembler::Const(int64_t value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) entry->second = NewRegister(RegisterKind::kInt);
  return entry->second;
}

void Assembler::Move(Register to, Register from) { Emit(Opcode::kMove, {to.index, from.index}); }

Register Assembler::Binary(Opcode opcode, Register a, Register b) {
  return Define(RegisterKind::kInt, opcode, {a.index, b.index});
}

Register Assembler::Multiprocessors(int64_t assumed) {
  return Define(RegisterKind::kInt, Opcode::kMultiprocessors, {assumed});
}

Register Assembler::Dim(int input, int axis) {
  return Define(RegisterKind::kInt, Opcode::kDim, {input, axis});
}

void Assembler::Bind(int symbol, Register value, int input, int axis) {
  Emit(Opcode::kBind, {symbol, value.index, input, axis});
}

void Assembler::CheckDim(int input, int axis, Register value) {
  Emit(Opcode::kCheckDim, {input, axis, value.index});
}

void Assembler::GuardEqual(Register a, Register b, int message) {
  Emit(Opcode::kGuardEqual, {a.index, b.index, message});
}

void Assembler::GuardLessEqual(Register a, Register b, int message) {
  Emit(Opcode::kGuardLessEqual, {a.index, b.index, message});
}

Register Assembler::Input(int input) {
  return Define(RegisterKind::kTensor, Opcode::kInput, {input});
}

Register Assembler::Output(int output, const std::vector<Register>& dims) {
  return Define(RegisterKind::kTensor, Opcode::kOutput, {output}, dims);
}

Register Assembler::Weight(int weight) {
  return Define(RegisterKind::kTensor, Opcode::kWeight, {weight});
}

Register Assembler::Arena(Register bytes) {
  return Define(RegisterKind::kTensor, Opcode::kArena, {bytes.index});
}

Register Assembler::Alloc(Register bytes) {
  return Define(RegisterKind::kTensor, Opcode::kAlloc, {bytes.index});
}

Register Assembler::Status() { return Define(RegisterKind::kTensor, Opcode::kStatus, {}); }

Register Assembler::View(Register base, Register offset, Register bytes) {
  return Define(RegisterKind::kTensor, Opcode::kView, {base.index, offset.index, bytes.index});
}

void Assembler::Launch(int kernel, int info, const std::array<Register, 3>& grid,
                       const std::vector<Register>& arguments) {
  Emit(Opcode::kLaunch, {kernel, info, grid[0].index, grid[1].index, grid[2].index}, arguments);
}

void Assembler::Copy(Register to, Register from, Register bytes) {
  Emit(Opcode::kCopy, {to.index, from.index, bytes.index});
}

Register Assembler::Read(Register from, DType dtype) {
  return Define(RegisterKind::kInt, Opcode::kRead, {from.index, static_cast<int64_t>(dtype)});
}

Label Assembler::NewLabel() {
  labels_.push_back(-1);
  return {static_cast<int32_t>(labels_.size() - 1)};
}

void Assembler::Place(Label label) { labels_.at(label.index) = std::ssize(function_.code); }

void Assembler::Jump(Label target) { Emit(Opcode::kJump, {target.index}); }

void Assembler::Branch(Register condition, Label if_true, Label if_false) {
  Emit(Opcode::kBranch, {condition.index, if_true.index, if_false.index});
}

std::vector<Register> Assembler::Call(int function, const std::vector<Register>& arguments,
                                      const std::vector<RegisterKind>& results) {
  std::vector<Register> registers = arguments;
  for (const RegisterKind kind : results) registers.push_back(NewRegister(kind));
  Emit(Opcode::kCall, {function}, registers);
  return {registers.begin() + std::ssize(arguments), registers.end()};
}

void Assembler::Return(const std::vector<Register>& results) { Emit(Opcode::kReturn, {}, results); }

Function Assembler::Finish() && {
  std::vector<Instruction> code;
  code.reserve(constants_.size() + function_.code.size());
  for (const auto& [value, result] : constants_) {
    code.push_back({Opcode::kConst, {result.index, value}});
  }
  for (Instruction& instruction : function_.code) {
    const auto operands = Describe(instruction.opcode).operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].kind != OperandKind::kLabel) continue;
      const int64_t position = labels_.at(instruction.operands[i]);
      instruction.operands[i] = position < 0 ? -1 : position + std::ssize(constants_);
    }
    code.push_back(std::move(instruction));
  }
  function_.code = std::move(code);
  return std::move(function_);
}

void Assembler::Emit(Opcode opcode, std::vector<int64_t> operands,
                     const std::vector<Register>& tail) {
  for (const Register operand : tail) operands.push_back(operand.index);
  function_.code.push_back({opcode, std::move(operands)});
}

Register Assembler::Define(RegisterKind kind, Opcode opcode, std::vector<int64_t> operands,
                           const std::vector<Register>& tail) {
  const Register result = NewRegister(kind);
  operands.insert(operands.begin(), result.index);
  Emit(opcode, std::move(operands), tail);
  return result;
}

}  // namespace hvm::schema
