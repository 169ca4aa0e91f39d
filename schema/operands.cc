#include "schema/operands.h"

namespace hvm::schema {
namespace {

OperandKind Reading(RegisterKind kind) {
  return kind == RegisterKind::kInt ? OperandKind::kInt : OperandKind::kTensor;
}

OperandKind Writing(RegisterKind kind) {
  return kind == RegisterKind::kInt ? OperandKind::kIntResult : OperandKind::kTensorResult;
}

}  // namespace

std::vector<OperandKind> TailKinds(const Program& program, const Function& function,
                                   const Instruction& instruction) {
  std::vector<OperandKind> kinds;
  switch (Describe(instruction.opcode).tail) {
    case Tail::kNone:
      break;
    case Tail::kDims:
      kinds.assign(function.signature.outputs[instruction.operands[1]].shape.size(),
                   OperandKind::kInt);
      break;
    case Tail::kKernelArguments:
      for (const ParameterKind kind : program.kernels[instruction.operands[0]].parameters) {
        kinds.push_back(kind == ParameterKind::kPointer ? OperandKind::kTensor : OperandKind::kInt);
      }
      break;
    case Tail::kCallRegisters: {
      const Function& callee = program.functions[instruction.operands[0]];
      for (int i = 0; i < callee.parameter_count; ++i)
        kinds.push_back(Reading(callee.registers[i]));
      for (const RegisterKind kind : callee.results) kinds.push_back(Writing(kind));
      break;
    }
    case Tail::kResults:
      for (const RegisterKind kind : function.results) kinds.push_back(Reading(kind));
      break;
  }
  return kinds;
}

std::vector<OperandKind> OperandKinds(const Program& program, const Function& function,
                                      const Instruction& instruction) {
  std::vector<OperandKind> kinds;
  for (const OperandInfo& operand : Describe(instruction.opcode).operands) {
    kinds.push_back(operand.kind);
  }
  const std::vector<OperandKind> tail = TailKinds(program, function, instruction);
  kinds.insert(kinds.end(), tail.begin(), tail.end());
  return kinds;
}

}  // namespace hvm::schema
