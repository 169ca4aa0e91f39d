#include "vm/interpreter/interpreter.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "schema/arithmetic.h"
#include "schema/base/status.h"
#include "vm/device/device.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

using schema::Opcode;

constexpr size_t kMaxRegionCommands = 8192;
// A loop that launches nothing must pause too, or it could not be cancelled.
constexpr int kMaxRegionInstructions = 1 << 20;

}  // namespace

Interpreter::Interpreter(const schema::Program& program, const schema::Function& entry,
                         std::span<const int64_t> weights, int multiprocessors)
    : program_(program),
      entry_(entry),
      signature_(entry.signature),
      weights_(weights),
      multiprocessors_(multiprocessors),
      symbols_(signature_) {}

void Interpreter::Start(std::span<const TensorView> inputs) {
  inputs_ = inputs;
  symbols_.Reset(inputs);
  frames_.assign(1, {&entry_, 0, 0});
  registers_.assign(entry_.registers.size(), {});
  output_is_set_.assign(signature_.outputs.size(), false);
  arena_is_fixed_ = false;
  planned_bytes_ = 0;
  region_.arena_bytes = 0;
}

absl::StatusOr<Pause> Interpreter::Resume(RegionNotes* notes) {
  region_.Clear();
  if (notes != nullptr) *notes = {};
  for (int done = 0; done < kMaxRegionInstructions && region_.commands.size() < kMaxRegionCommands;
       ++done) {
    ++frames_.back().next;
    const schema::Instruction& instruction = frames_.back().current();
    if (instruction.opcode == Opcode::kReturn && frames_.size() == 1) return Pause{};
    if (instruction.opcode == Opcode::kRead) {
      const Value& source = Register(instruction.operands[1]);
      const auto dtype = static_cast<DType>(instruction.operands[2]);
      if (source.bytes < ByteSize(dtype)) return Fault("it reads from an empty tensor");
      return Pause{Pause::Reason::kRead, source.start, dtype};
    }
    HVM_RETURN_IF_ERROR(Execute(instruction));
    if (notes != nullptr) Note(instruction, *notes);
  }
  return Pause{Pause::Reason::kFull};
}

void Interpreter::Supply(int64_t value) { SetInt(frames_.back().current().operands[0], value); }

absl::Status Interpreter::Execute(const schema::Instruction& instruction) {
  const Operands operands = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::kConst:
      SetInt(operands[0], operands[1]);
      break;
    case Opcode::kMove:
      Register(operands[0]) = Register(operands[1]);
      break;
    case Opcode::kAdd:
    case Opcode::kSub:
    case Opcode::kMul:
    case Opcode::kFloorDiv:
    case Opcode::kFloorMod:
    case Opcode::kMin:
    case Opcode::kMax:
    case Opcode::kEqual:
    case Opcode::kLess:
    case Opcode::kLessEqual: {
      const auto result = Compute(instruction.opcode, Int(operands[1]), Int(operands[2]));
      if (!result) return Fault("a size overflows 64 bits");
      SetInt(operands[0], *result);
      break;
    }
    case Opcode::kMultiprocessors:
      SetInt(operands[0], multiprocessors_ > 0 ? multiprocessors_ : operands[1]);
      break;
    case Opcode::kDim:
      SetInt(operands[0], inputs_[operands[1]].shape[operands[2]]);
      break;
    case Opcode::kBind:
      return symbols_.Bind(operands[0], Int(operands[1]), operands[2], operands[3]);
    case Opcode::kCheckDim:
      return symbols_.CheckDim(operands[0], operands[1], Int(operands[2]));
    case Opcode::kGuardEqual:
      return Guard(Int(operands[0]) == Int(operands[1]), " is not ", operands);
    case Opcode::kGuardLessEqual:
      return Guard(Int(operands[0]) <= Int(operands[1]), " exceeds ", operands);
    case Opcode::kInput:
      Register(operands[0]) = {{static_cast<Slot>(kFirstCallerSlot + operands[1]), 0},
                               inputs_[operands[1]].bytes()};
      break;
    case Opcode::kOutput:
      return Output(operands);
    case Opcode::kWeight: {
      const schema::Weight& weight = program_.weights[operands[1]];
      Register(operands[0]) = {{kAbsoluteSlot, weights_[operands[1]]},
                               DenseBytes(weight.dtype, weight.shape).value_or(0)};
      break;
    }
    case Opcode::kArena:
      return Arena(operands);
    case Opcode::kAlloc:
      return Alloc(operands);
    case Opcode::kStatus:
      Register(operands[0]) = {{kStatusSlot, 0}, sizeof(StatusBlock)};
      break;
    case Opcode::kView:
      return View(operands);
    case Opcode::kLaunch:
      return Launch(operands);
    case Opcode::kCopy:
      return Copy(operands);
    case Opcode::kRead:
      break;
    case Opcode::kJump:
      frames_.back().next = operands[0];
      break;
    case Opcode::kBranch:
      frames_.back().next = Int(operands[0]) != 0 ? operands[1] : operands[2];
      break;
    case Opcode::kCall:
      Call(operands);
      break;
    case Opcode::kReturn:
      Return(operands);
      break;
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Guard(bool holds, const char* relation, Operands operands) {
  if (holds) return absl::OkStatus();
  return Invalid(program_.messages[operands[2]], ": ", Int(operands[0]), relation, Int(operands[1]),
                 symbols_.Describe());
}

absl::Status Interpreter::Output(Operands operands) {
  const auto index = static_cast<int32_t>(operands[1]);
  const schema::TensorSpec& spec = signature_.outputs[index];
  if (output_is_set_[index]) return Fault("it sets output '" + spec.name + "' twice");
  output_is_set_[index] = true;

  // Leading axes that are given as -1 are omitted.
  const Operands dims = operands.subspan(2);
  const auto omitted =
      std::ranges::find_if(dims, [&](int64_t dim) { return Int(dim) != -1; }) - dims.begin();
  region_.outputs.push_back({index, static_cast<uint32_t>(region_.dims.size()),
                             static_cast<uint32_t>(spec.shape.size() - omitted)});
  for (const int64_t dim : dims.subspan(omitted)) region_.dims.push_back(Int(dim));
  const std::span<const int64_t> shape = region_.DimsOf(region_.outputs.back());
  const std::optional<int64_t> bytes = DenseBytes(spec.dtype, shape);
  const auto suits = [](int64_t size, const schema::Dim& dim) {
    return dim.size < 0 || dim.size == size;
  };
  if (!bytes || !std::ranges::equal(shape, std::span(spec.shape).subspan(omitted), suits)) {
    return Fault("output '" + spec.name + "' would be " + TypeString(spec.dtype, shape));
  }
  Register(operands[0]) = {{static_cast<Slot>(kFirstCallerSlot + inputs_.size() + index), 0},
                           *bytes};
  return absl::OkStatus();
}

absl::Status Interpreter::Arena(Operands operands) {
  const int64_t bytes = Int(operands[1]);
  HVM_RETURN_IF_ERROR(CheckSize(bytes));
  if (std::exchange(arena_is_fixed_, true)) return Fault("it sizes the arena when that is in use");
  region_.arena_bytes = planned_bytes_ = AlignUp(bytes, kArenaAlignment);
  Register(operands[0]) = {{kArenaSlot, 0}, bytes};
  return absl::OkStatus();
}

// Takes the first gap above the plan that no register refers to. The queue works in order, so
// launches that still use the gap's old contents will be over before it is written.
absl::Status Interpreter::Alloc(Operands operands) {
  const int64_t bytes = Int(operands[1]);
  HVM_RETURN_IF_ERROR(CheckSize(bytes));
  arena_is_fixed_ = true;
  Register(operands[0]) = {};
  blocks_in_use_.clear();
  for (const Value& value : registers_) {
    if (value.allocation.end != 0) blocks_in_use_.push_back(value.allocation);
  }
  std::ranges::sort(blocks_in_use_);

  const int64_t padded = AlignUp(std::max<int64_t>(bytes, 1), kArenaAlignment);
  int64_t begin = planned_bytes_;
  for (const Block& block : blocks_in_use_) {
    if (begin + padded <= block.begin) break;
    begin = block.end;
  }
  HVM_RETURN_IF_ERROR(CheckSize(begin + padded));
  region_.arena_bytes = std::max(region_.arena_bytes, begin + padded);
  Register(operands[0]) = {{kArenaSlot, begin}, bytes, {begin, begin + padded}};
  return absl::OkStatus();
}

absl::Status Interpreter::View(Operands operands) {
  Value view = Register(operands[1]);
  const int64_t offset = Int(operands[2]);
  const int64_t bytes = Int(operands[3]);
  if (offset < 0 || bytes < 0 || bytes > view.bytes - offset) {
    return Fault(absl::StrCat("a view of ", bytes, " bytes at ", offset, " is outside its ",
                              view.bytes, " bytes of storage"));
  }
  view.start.offset += offset;
  view.bytes = bytes;
  Register(operands[0]) = view;
  return absl::OkStatus();
}

absl::Status Interpreter::Launch(Operands operands) {
  const schema::Kernel& kernel = program_.kernels[operands[0]];
  const std::array<int64_t, 3> grid = {Int(operands[2]), Int(operands[3]), Int(operands[4])};
  const std::optional<int64_t> points = DenseBytes(DType::kU8, grid);
  if (!points) {
    return Fault("kernel '" + kernel.name + "' would have a grid of " + absl::StrJoin(grid, " x "));
  }
  if (*points == 0) return absl::OkStatus();

  const Operands arguments = operands.subspan(5);
  region_.commands.push_back({static_cast<int32_t>(operands[0]), grid,
                              static_cast<uint32_t>(region_.arguments.size()),
                              static_cast<uint32_t>(arguments.size())});
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = Register(arguments[i]).start;
    if (kernel.parameters[i] == schema::ParameterKind::kI32 &&
        !std::in_range<int32_t>(argument.offset)) {
      return Fault(absl::StrCat("argument ", i, " of kernel '", kernel.name, "' would be ",
                                argument.offset, ", which does not fit in 32 bits"));
    }
    region_.arguments.push_back(argument);
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Copy(Operands operands) {
  const Value& to = Register(operands[0]);
  const Value& from = Register(operands[1]);
  const int64_t bytes = Int(operands[2]);
  if (bytes < 0 || bytes > std::min(to.bytes, from.bytes)) {
    return Fault(absl::StrCat("it copies ", bytes, " bytes from a tensor of ", from.bytes,
                              " to one of ", to.bytes));
  }
  if (bytes == 0 || to.start == from.start) return absl::OkStatus();
  if (IsReadOnly(to.start.slot)) return Fault("it copies into a weight or an input");
  if (to.start.slot == from.start.slot && std::abs(to.start.offset - from.start.offset) < bytes) {
    return Fault("it copies between tensors that overlap");
  }
  region_.commands.push_back(
      {.first_argument = static_cast<uint32_t>(region_.arguments.size()), .argument_count = 3});
  region_.arguments.insert(region_.arguments.end(), {to.start, from.start, {kAbsoluteSlot, bytes}});
  return absl::OkStatus();
}

bool Interpreter::IsReadOnly(Slot slot) const {
  const int64_t input = slot - kFirstCallerSlot;
  return slot == kAbsoluteSlot ||
         (input >= 0 && input < std::ssize(inputs_) && !signature_.inputs[input].is_state);
}

void Interpreter::Note(const schema::Instruction& instruction, RegionNotes& notes) {
  if (notes.launches.size() == region_.commands.size()) return;
  const Command& command = region_.commands.back();
  const Operands operands = instruction.operands;
  notes.launches.push_back(command.is_copy() ? RegionNotes::kNoLaunch
                                             : static_cast<int32_t>(operands[1]));
  for (const int64_t argument : operands.last(command.argument_count)) {
    notes.bytes.push_back(Register(argument).bytes);
  }
}

void Interpreter::Call(Operands operands) {
  const schema::Function& callee = program_.functions[operands[0]];
  const size_t first = registers_.size();
  registers_.resize(first + callee.registers.size());
  for (int i = 0; i < callee.parameter_count; ++i)
    registers_[first + i] = Register(operands[1 + i]);
  frames_.push_back({&callee, first, 0});
}

void Interpreter::Return(Operands operands) {
  const size_t first = frames_.back().first_register;
  frames_.pop_back();
  const Operands results = Operands(frames_.back().current().operands).last(operands.size());
  for (size_t i = 0; i < results.size(); ++i)
    Register(results[i]) = registers_[first + operands[i]];
  registers_.resize(first);
}

absl::Status Interpreter::CheckSize(int64_t bytes) const {
  if (bytes >= 0 && bytes <= kMaxBytes) return absl::OkStatus();
  return Fault(absl::StrCat("it would need ", bytes, " bytes of working memory"));
}

absl::Status Interpreter::Fault(const std::string& what) const {
  const Frame& frame = frames_.back();
  return Invalid("the model cannot run on these inputs", symbols_.Describe(), ": ", what,
                 " (function '", frame.function->name, "', instruction ", frame.next - 1, ")");
}

}  // namespace hvm::vm
