// What each operand of an instruction means, with the variable tail worked out.
#pragma once

#include <vector>

#include "schema/bytecode.h"
#include "schema/program.h"

namespace hvm::schema {

// The kinds that follow the fixed operands, which must already be known to be in range. They are
// all registers of one definite kind.
std::vector<OperandKind> TailKinds(const Program& program, const Function& function,
                                   const Instruction& instruction);

// The fixed operands' kinds, then the tail's.
std::vector<OperandKind> OperandKinds(const Program& program, const Function& function,
                                      const Instruction& instruction);

constexpr bool IsWritten(OperandKind kind) {
  return kind == OperandKind::kIntResult || kind == OperandKind::kTensorResult ||
         kind == OperandKind::kAnyResult;
}

constexpr bool IsRead(OperandKind kind) {
  return kind == OperandKind::kInt || kind == OperandKind::kTensor || kind == OperandKind::kAny;
}

}  // namespace hvm::schema
