#include "compiler/lower/trace.h"

#include <algorithm>
#include <optional>
#include <span>

#include "absl/strings/str_cat.h"
#include "schema/arithmetic.h"
#include "schema/base/status.h"

namespace hvm::lower {
namespace {

using schema::Opcode;
using Operands = std::span<const int64_t>;

constexpr int kUnused = -1;

class Tracer {
 public:
  Tracer(const schema::Program& program, int function,
         const std::vector<std::vector<int64_t>>& shapes)
      : program_(program),
        function_(program.functions[function]),
        shapes_(shapes),
        registers_(function_.registers.size()) {}

  absl::StatusOr<Trace> Run() && {
    while (function_.code[next_].opcode != Opcode::kReturn) {
      const schema::Instruction& instruction = function_.code[next_++];
      HVM_RETURN_IF_ERROR(Execute(instruction.opcode, instruction.operands));
    }
    std::erase_if(trace_.buffers, [](const Trace::Buffer& b) { return b.first == kUnused; });
    std::vector<int64_t> live(trace_.launches.size());
    for (const Trace::Buffer& buffer : trace_.buffers) {
      for (int at = buffer.first; at <= buffer.last; ++at) {
        trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live[at] += buffer.bytes);
      }
    }
    return std::move(trace_);
  }

 private:
  struct Value {
    int64_t number = 0;
    bool is_arena = false;
    std::optional<size_t> buffer;
  };

  int64_t Int(int64_t index) const { return registers_[index].number; }

  absl::Status Execute(Opcode opcode, Operands operands) {
    using enum Opcode;
    if (opcode >= kAdd && opcode <= kLessEqual) {
      const std::optional<int64_t> result = Compute(opcode, Int(operands[1]), Int(operands[2]));
      if (!result) return absl::InvalidArgumentError("a size overflows 64 bits at these shapes");
      registers_[operands[0]] = {*result};
    }
    switch (opcode) {
      case kConst:
        registers_[operands[0]] = {operands[1]};
        break;
      case kMove:
        registers_[operands[0]] = registers_[operands[1]];
        break;
      case kDim:
        registers_[operands[0]] = {shapes_[operands[1]][operands[2]]};
        break;
      case kGuardEqual:
        return Require(Int(operands[0]) == Int(operands[1]), operands[2]);
      case kGuardLessEqual:
        return Require(Int(operands[0]) <= Int(operands[1]), operands[2]);
      case kArena:
        trace_.arena_bytes = Int(operands[1]);
        registers_[operands[0]] = {.is_arena = true};
        break;
      case kView:
        if (!registers_[operands[1]].is_arena) break;
        registers_[operands[0]] = {.buffer = trace_.buffers.size()};
        trace_.buffers.push_back({Int(operands[2]), Int(operands[3]), kUnused, kUnused});
        break;
      case kLaunch:
        Launch(operands);
        break;
      case kJump:
        next_ = operands[0];
        break;
      case kBranch:
        next_ = operands[Int(operands[0]) != 0 ? 1 : 2];
        break;
      case kRead:
        return absl::FailedPreconditionError("what this model runs depends on its inputs' values");
      case kCall:
        return absl::UnimplementedError("a program that calls functions cannot be traced");
      default:
        break;
    }
    return absl::OkStatus();
  }

  absl::Status Require(bool holds, int64_t message) const {
    return holds ? absl::OkStatus() : absl::InvalidArgumentError(program_.messages[message]);
  }

  void Launch(Operands operands) {
    const int position = static_cast<int>(trace_.launches.size());
    trace_.launches.push_back(static_cast<int>(operands[1]));
    for (const int64_t argument : operands.subspan(Describe(Opcode::kLaunch).operands.size())) {
      if (!registers_[argument].buffer) continue;
      Trace::Buffer& buffer = trace_.buffers[*registers_[argument].buffer];
      if (buffer.first == kUnused) buffer.first = position;
      buffer.last = position;
    }
  }

  const schema::Program& program_;
  const schema::Function& function_;
  const std::vector<std::vector<int64_t>>& shapes_;
  std::vector<Value> registers_;
  size_t next_ = 0;
  Trace trace_;
};

}  // namespace

absl::StatusOr<Trace> TraceRun(const schema::Program& program,
                               const std::vector<std::vector<int64_t>>& input_shapes,
                               int function) {
  const std::vector<schema::TensorSpec>& inputs = program.functions[function].signature.inputs;
  const auto has_rank = [](const schema::TensorSpec& input, const std::vector<int64_t>& shape) {
    return input.shape.size() == shape.size();
  };
  if (!std::ranges::equal(inputs, input_shapes, has_rank)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "expected a shape of the declared rank for each of the ", inputs.size(), " inputs"));
  }
  return Tracer(program, function, input_shapes).Run();
}

}  // namespace hvm::lower
