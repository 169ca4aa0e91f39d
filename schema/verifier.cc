#include "schema/verifier.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "schema/base/status.h"
#include "schema/cpu_features.h"
#include "schema/operands.h"
#include "schema/shape_bytes.h"

namespace hvm::schema {
namespace {

// Far beyond any machine, yet the VM can round it up, or take it for each thread, without overflow.
constexpr int64_t kMaxScratchBytes = int64_t{1} << 40;
// The analysis of paths keeps a flag for each register at each label.
constexpr uint64_t kMaxPathFlags = uint64_t{1} << 33;

template <typename... Pieces>
absl::Status Malformed(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

bool IsKnown(DType dtype) { return static_cast<int>(dtype) < kDTypeCount; }
bool IsKnown(RegisterKind kind) { return kind <= RegisterKind::kTensor; }
bool IsKnown(ParameterKind kind) { return kind <= ParameterKind::kI64; }

bool IsScratchSize(int64_t bytes) { return bytes >= 0 && bytes <= kMaxScratchBytes; }

bool HasPossibleSize(const Weight& weight) {
  return ShapeBytes(ByteSize(weight.dtype), weight.shape).has_value();
}

template <typename Kind>
bool AllKnown(const std::vector<Kind>& kinds) {
  return std::ranges::all_of(kinds, [](Kind kind) { return IsKnown(kind); });
}

absl::Status CheckIndex(const char* what, int64_t index, size_t count) {
  if (index >= 0 && index < count) return absl::OkStatus();
  return Malformed(what, " ", index, " is out of range: there are ", count);
}

absl::Status CheckSpecs(const char* role, const std::vector<TensorSpec>& specs) {
  std::set<std::string> names;
  for (const TensorSpec& spec : specs) {
    if (!names.insert(spec.name).second) return Malformed("two ", role, "s are '", spec.name, "'");
    if (static_cast<int>(spec.dtype) >= kInterfaceDTypeCount) {
      return Malformed(role, " '", spec.name, "' has an unknown type");
    }
    if (std::ranges::any_of(spec.shape, [](const Dim& dim) { return dim.size < -1; })) {
      return Malformed(role, " '", spec.name, "' has a negative dimension");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDeclaration(const Function& function, bool is_entry) {
  const auto malformed = [&](const char* fault) {
    return Malformed("function '", function.name, "' ", fault);
  };
  if (!AllKnown(function.registers) || !AllKnown(function.results)) {
    return malformed("has a register of an unknown kind");
  }
  if (function.parameter_count < 0 || function.parameter_count > std::ssize(function.registers)) {
    return malformed("has more parameters than registers");
  }
  if ((is_entry || function.signature != Signature{}) &&
      (function.parameter_count != 0 || !function.results.empty())) {
    return malformed("is an entry, so it cannot have parameters or results");
  }
  if (function.code.empty()) return malformed("has no code");
  HVM_RETURN_IF_ERROR(CheckSpecs("input", function.signature.inputs));
  HVM_RETURN_IF_ERROR(CheckSpecs("output", function.signature.outputs));
  for (const Symbol& symbol : function.signature.symbols) {
    if (symbol.min < 0 || symbol.min > symbol.max) {
      return Malformed("symbol '", symbol.name, "' has the range ", symbol.min, " to ", symbol.max);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckGemm(const Program& program, const Kernel& kernel, const Gemm& gemm) {
  const auto malformed = [&](const char* fault) {
    return Malformed("gemm '", kernel.name, "' ", fault);
  };
  if (std::ranges::count(program.features, kGemmFeature) == 0) {
    return malformed("is in a program that does not list its feature");
  }
  const DType operands = gemm.operand_type;
  if (!IsKnown(operands) || (operands != DType::kF32 && !IsHalf(operands)) ||
      (gemm.result_type != DType::kF32 && gemm.result_type != operands) ||
      !IsScratchSize(gemm.workspace_bytes)) {
    return malformed("has an impossible type or workspace");
  }
  using enum ParameterKind;
  std::vector<ParameterKind> parameters = {kPointer, kPointer, kPointer, kPointer, kI64};
  if (gemm.has_bias) parameters.push_back(kPointer);
  if (gemm.has_addend) parameters.push_back(kPointer);
  return kernel.parameters == parameters ? absl::OkStatus() : malformed("has the wrong parameters");
}

absl::Status CheckTables(const Program& program) {
  for (const Kernel& kernel : program.kernels) {
    if (!AllKnown(kernel.parameters)) {
      return Malformed("kernel '", kernel.name, "' has a parameter of an unknown kind");
    }
    if (std::min({kernel.threads, kernel.cluster_x, kernel.cluster_y, kernel.cluster_z}) < 1 ||
        !IsScratchSize(kernel.shared_bytes)) {
      return Malformed("kernel '", kernel.name, "' has an impossible block, cluster or scratch");
    }
    if (kernel.gemm) HVM_RETURN_IF_ERROR(CheckGemm(program, kernel, *kernel.gemm));
  }
  for (const Weight& weight : program.weights) {
    if (!IsKnown(weight.dtype) || !HasPossibleSize(weight)) {
      return Malformed("weight '", weight.name, "' has an impossible type or shape");
    }
  }
  for (const LaunchInfo& launch : program.launches) {
    HVM_RETURN_IF_ERROR(CheckIndex("a launch's kernel", launch.kernel, program.kernels.size()));
    for (const TensorSpec& output : launch.outputs) {
      if (!IsKnown(output.dtype)) return Malformed("'", output.name, "' has an unknown type");
    }
  }
  return absl::OkStatus();
}

class CodeVerifier {
 public:
  CodeVerifier(const Program& program, size_t index)
      : program_(program), index_(index), function_(program.functions[index]) {}

  absl::Status Run() {
    for (size_t at = 0; at < function_.code.size(); ++at) {
      HVM_RETURN_IF_ERROR(Locate(at, CheckOperands(function_.code[at])));
    }
    return CheckPaths();
  }

 private:
  // A flag for each register and then for each output: whether every path so far has set it.
  using Defined = std::vector<bool>;

  absl::Status Locate(size_t at, const absl::Status& status) const {
    if (status.ok()) return status;
    return Malformed("function '", function_.name, "', instruction ", at, ": ", status.message());
  }

  absl::Status CheckOperands(const Instruction& instruction) {
    if (static_cast<int>(instruction.opcode) >= kOpcodeCount) {
      return Malformed("opcode ", static_cast<int>(instruction.opcode), " is unknown");
    }
    const OpcodeInfo& info = Describe(instruction.opcode);
    const std::vector<int64_t>& operands = instruction.operands;
    const auto miscounted = [&](size_t expected) {
      return Malformed(info.mnemonic, " has ", operands.size(), " operands but needs ", expected);
    };
    const size_t fixed = info.operands.size();
    if (operands.size() < fixed) return miscounted(fixed);
    for (size_t i = 0; i < fixed; ++i) {
      HVM_RETURN_IF_ERROR(CheckOperand(info.operands[i].kind, operands, i));
    }
    const std::vector<OperandKind> tail = TailKinds(program_, function_, instruction);
    if (operands.size() != fixed + tail.size()) return miscounted(fixed + tail.size());
    for (size_t i = 0; i < tail.size(); ++i) {
      HVM_RETURN_IF_ERROR(CheckOperand(tail[i], operands, fixed + i));
    }
    return absl::OkStatus();
  }

  absl::Status CheckRegister(int64_t index, RegisterKind kind) const {
    HVM_RETURN_IF_ERROR(CheckIndex("register", index, function_.registers.size()));
    if (function_.registers[index] == kind) return absl::OkStatus();
    return Malformed("register ", index, " must hold ",
                     kind == RegisterKind::kInt ? "an integer" : "a tensor");
  }

  absl::Status CheckOperand(OperandKind kind, const std::vector<int64_t>& operands, size_t i) {
    const int64_t value = operands[i];
    const Signature& signature = function_.signature;
    using enum OperandKind;
    switch (kind) {
      case kIntResult:
      case kInt:
        return CheckRegister(value, RegisterKind::kInt);
      case kTensorResult:
      case kTensor:
        return CheckRegister(value, RegisterKind::kTensor);
      case kAnyResult:
        return CheckIndex("register", value, function_.registers.size());
      case kAny:
        return CheckRegister(value, function_.registers[operands[i - 1]]);
      case kImmediate:
        break;
      case kDType:
        if (value >= 0 && value < kDTypeCount && !IsFloat(static_cast<DType>(value))) break;
        return Malformed("type ", value, " is neither bool nor an integer type");
      case kInput:
        return CheckIndex("input", value, signature.inputs.size());
      case kAxis:
        return CheckIndex("axis", value, signature.inputs[operands[i - 1]].shape.size());
      case kOutput:
        return CheckIndex("output", value, signature.outputs.size());
      case kSymbol:
        return CheckIndex("symbol", value, signature.symbols.size());
      case kWeight:
        return CheckIndex("weight", value, program_.weights.size());
      case kKernel:
        return CheckIndex("kernel", value, program_.kernels.size());
      case kLaunchInfo:
        return CheckIndex("launch", value, program_.launches.size());
      case kMessage:
        return CheckIndex("message", value, program_.messages.size());
      case kFunction:
        HVM_RETURN_IF_ERROR(CheckIndex("function", value, program_.functions.size()));
        if (value > index_ && program_.functions[value].signature == Signature{}) break;
        return Malformed("the callee must come later in the program and have no signature");
      case kLabel:
        HVM_RETURN_IF_ERROR(CheckIndex("label", value, function_.code.size()));
        labels_.insert(value);
        break;
    }
    return absl::OkStatus();
  }

  // A forward data-flow analysis. What is defined at a label only ever shrinks, so it ends, and a
  // fault found on the way is a fault of some path.
  absl::Status CheckPaths() {
    Defined initial(function_.registers.size() + function_.signature.outputs.size());
    if (labels_.size() * initial.size() > kMaxPathFlags) {
      return Malformed("function '", function_.name,
                       "' has too many labels and registers: ", labels_.size(), " and ",
                       function_.registers.size());
    }
    std::fill_n(initial.begin(), function_.parameter_count, true);
    Reach(0, initial);
    while (!pending_.empty()) {
      size_t at = pending_.extract(pending_.begin()).value();
      Defined defined = at_label_[at];
      while (true) {
        const Instruction& instruction = function_.code[at];
        HVM_RETURN_IF_ERROR(Locate(at, Step(instruction, defined)));
        if (instruction.opcode == Opcode::kJump || instruction.opcode == Opcode::kBranch ||
            instruction.opcode == Opcode::kReturn) {
          break;
        }
        if (at + 1 == function_.code.size()) {
          return Locate(at, Malformed("a path runs off the function's end"));
        }
        if (labels_.contains(++at)) {
          Reach(at, defined);
          break;
        }
      }
    }
    return absl::OkStatus();
  }

  void Reach(size_t label, const Defined& defined) {
    auto [entry, changed] = at_label_.try_emplace(label, defined);
    for (size_t i = 0; i < defined.size(); ++i) {
      if (!entry->second[i] || defined[i]) continue;
      entry->second[i] = false;
      changed = true;
    }
    if (changed) pending_.insert(label);
  }

  absl::Status Step(const Instruction& instruction, Defined& defined) {
    const std::vector<OperandKind> kinds = OperandKinds(program_, function_, instruction);
    const std::vector<int64_t>& operands = instruction.operands;
    const size_t first_output = function_.registers.size();
    for (size_t i = 0; i < kinds.size(); ++i) {
      if (IsRead(kinds[i]) && !defined[operands[i]]) {
        return Malformed("register ", operands[i], " may be read before it is written");
      }
    }
    for (size_t i = 0; i < kinds.size(); ++i) {
      if (IsWritten(kinds[i])) defined[operands[i]] = true;
      if (kinds[i] == OperandKind::kOutput) defined[first_output + operands[i]] = true;
      if (kinds[i] == OperandKind::kLabel) Reach(operands[i], defined);
    }
    if (instruction.opcode != Opcode::kReturn) return absl::OkStatus();
    for (size_t i = 0; i < function_.signature.outputs.size(); ++i) {
      if (!defined[first_output + i]) {
        return Malformed("output '", function_.signature.outputs[i].name, "' may not be set");
      }
    }
    return absl::OkStatus();
  }

  const Program& program_;
  size_t index_;
  const Function& function_;
  std::set<size_t> labels_;
  std::map<size_t, Defined> at_label_;
  std::set<size_t> pending_;
};

}  // namespace

absl::Status Verify(const Program& program) {
  if (program.functions.empty()) return Malformed("the program has no function");
  HVM_RETURN_IF_ERROR(CheckTables(program));
  for (size_t i = 0; i < program.functions.size(); ++i) {
    HVM_RETURN_IF_ERROR(CheckDeclaration(program.functions[i], i == 0));
  }
  for (size_t i = 0; i < program.functions.size(); ++i) {
    HVM_RETURN_IF_ERROR(CodeVerifier(program, i).Run());
  }
  return absl::OkStatus();
}

absl::Status CheckFeaturesAreKnown(const Program& program) {
  const auto unknown = std::ranges::find_if_not(program.features, [](const std::string& feature) {
    return IsVmFeature(feature) || IsCpuFeature(feature);
  });
  if (unknown == program.features.end()) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the ", program.target, " program needs '", *unknown,
                   "' from a later hidet-vm; upgrade, or compile the model with this version"));
}

}  // namespace hvm::schema
