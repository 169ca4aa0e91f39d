// The instruction set. Each instruction is described once, in the table behind Describe(), which
// drives the verifier, the disassembler and the list in docs/format.md.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hvm::schema {

// The numbers are stored in files: add to the end, never reorder.
enum class Opcode : uint8_t {
  kConst,
  kMove,
  kAdd,
  kSub,
  kMul,
  kFloorDiv,
  kFloorMod,
  kMin,
  kMax,
  kEqual,
  kLess,
  kLessEqual,
  kDim,
  kBind,
  kCheckDim,
  kGuardEqual,
  kGuardLessEqual,
  kInput,
  kOutput,
  kWeight,
  kArena,
  kAlloc,
  kStatus,
  kView,
  kLaunch,
  kCopy,
  kRead,
  kJump,
  kBranch,
  kCall,
  kReturn,
  kMultiprocessors,
};
inline constexpr int kOpcodeCount = static_cast<int>(Opcode::kMultiprocessors) + 1;

// What an operand's number means.
enum class OperandKind : uint8_t {
  kIntResult,     // An integer register that is written.
  kTensorResult,  // A tensor register that is written.
  kAnyResult,     // A written register of the same kind as the next operand.
  kInt,           // An integer register that is read.
  kTensor,        // A tensor register that is read.
  kAny,           // A register of either kind that is read.
  kImmediate,
  kDType,       // A bool or integer DType.
  kInput,       // An index into the function's inputs.
  kAxis,        // An axis of the input named by the operand before.
  kOutput,      // An index into the function's outputs.
  kSymbol,      // An index into the function's symbols.
  kWeight,      // An index into the program's weights.
  kKernel,      // An index into the program's kernels.
  kLaunchInfo,  // An index into the program's launch descriptions.
  kMessage,     // An index into the program's messages.
  kFunction,    // An index into the program's functions.
  kLabel,       // An index into the function's instructions.
};

// The operands that follow the fixed ones.
enum class Tail : uint8_t {
  kNone,
  kDims,             // An integer register for each dimension of the output.
  kKernelArguments,  // A register for each parameter of the kernel.
  kCallRegisters,    // A register for each parameter of the callee, then one for each result.
  kResults,          // A register for each result of this function.
};

struct OperandInfo {
  const char* name;
  OperandKind kind;
};

struct OpcodeInfo {
  const char* mnemonic;
  std::span<const OperandInfo> operands;
  Tail tail;
  const char* meaning;
};

const OpcodeInfo& Describe(Opcode opcode);

struct Instruction {
  Opcode opcode = Opcode::kReturn;
  std::vector<int64_t> operands;

  bool operator==(const Instruction&) const = default;
};

}  // namespace hvm::schema
