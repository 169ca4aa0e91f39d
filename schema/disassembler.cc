#include "schema/disassembler.h"

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "schema/operands.h"

namespace hvm::schema {
namespace {

std::string Quoted(const std::string& text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string RegisterName(const Function& function, int64_t index) {
  return absl::StrCat(function.registers[index] == RegisterKind::kInt ? "i" : "t", index);
}

std::string OperandText(const Program& program, const Function& function, OperandKind kind,
                        int64_t value) {
  if (IsRead(kind) || IsWritten(kind)) return RegisterName(function, value);
  switch (kind) {
    case OperandKind::kDType:
      return Name(static_cast<DType>(value));
    case OperandKind::kInput:
      return Quoted(function.signature.inputs[value].name);
    case OperandKind::kOutput:
      return Quoted(function.signature.outputs[value].name);
    case OperandKind::kSymbol:
      return Quoted(function.signature.symbols[value].name);
    case OperandKind::kWeight:
      return Quoted(program.weights[value].name);
    case OperandKind::kMessage:
      return Quoted(program.messages[value]);
    case OperandKind::kKernel:
      return program.kernels[value].name;
    case OperandKind::kFunction:
      return program.functions[value].name;
    case OperandKind::kLaunchInfo:
      return absl::StrCat("#", value);
    case OperandKind::kLabel:
      return absl::StrCat("@", value);
    default:
      return absl::StrCat(value);
  }
}

// As in `t5 = output "y" (i1, i2)`, where the parentheses hold the tail.
std::string InstructionText(const Program& program, const Function& function,
                            const Instruction& instruction) {
  const OpcodeInfo& info = Describe(instruction.opcode);
  const std::vector<OperandKind> kinds = OperandKinds(program, function, instruction);
  std::vector<std::string> results;
  std::vector<std::string> fixed;
  std::vector<std::string> tail;
  for (size_t i = 0; i < kinds.size(); ++i) {
    auto& sources = i < info.operands.size() ? fixed : tail;
    (IsWritten(kinds[i]) ? results : sources)
        .push_back(OperandText(program, function, kinds[i], instruction.operands[i]));
  }
  std::string text;
  if (!results.empty()) absl::StrAppend(&text, absl::StrJoin(results, ", "), " = ");
  text += info.mnemonic;
  if (!fixed.empty()) absl::StrAppend(&text, " ", absl::StrJoin(fixed, ", "));
  if (!tail.empty()) absl::StrAppend(&text, " (", absl::StrJoin(tail, ", "), ")");
  return text;
}

std::string Heading(const Function& function) {
  std::vector<std::string> parameters;
  for (int i = 0; i < function.parameter_count; ++i) {
    parameters.push_back(RegisterName(function, i));
  }
  std::string text =
      absl::StrCat("function ", function.name, "(", absl::StrJoin(parameters, ", "), ")\n");
  for (const TensorSpec& input : function.signature.inputs) {
    absl::StrAppend(&text, "  input ", Quoted(input.name), ": ", TypeString(input), "\n");
  }
  for (const TensorSpec& output : function.signature.outputs) {
    absl::StrAppend(&text, "  output ", Quoted(output.name), ": ", TypeString(output), "\n");
  }
  for (const Symbol& symbol : function.signature.symbols) {
    absl::StrAppend(&text, "  symbol ", Quoted(symbol.name), ": ", symbol.min, " to ",
                    symbol.max == Symbol().max ? "any" : absl::StrCat(symbol.max), "\n");
  }
  return text;
}

}  // namespace

std::string Disassemble(const Program& program) {
  std::string text;
  for (const Function& function : program.functions) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", Heading(function));
    for (size_t at = 0; at < function.code.size(); ++at) {
      absl::StrAppendFormat(&text, "%5d  %s\n", at,
                            InstructionText(program, function, function.code[at]));
    }
  }
  return text;
}

}  // namespace hvm::schema
