#include "schema/bytecode.h"

#include <array>
#include <cstddef>

namespace hvm::schema {
namespace {

using enum OperandKind;

constexpr OperandInfo kNewInt = {"result", kIntResult};
constexpr OperandInfo kNewTensor = {"result", kTensorResult};
constexpr OperandInfo kWhichInput = {"input", kInput};
constexpr OperandInfo kWhichAxis = {"axis", kAxis};
constexpr OperandInfo kBytes = {"bytes", kInt};

template <size_t N>
constexpr std::array<OperandInfo, N> List(const OperandInfo (&operands)[N]) {  // NOLINT(*-c-arrays)
  return std::to_array(operands);
}

constexpr auto kConstForm = List({kNewInt, {"value", kImmediate}});
constexpr auto kMoveForm = List({{"result", kAnyResult}, {"source", kAny}});
constexpr auto kBinaryForm = List({kNewInt, {"a", kInt}, {"b", kInt}});
constexpr auto kDimForm = List({kNewInt, kWhichInput, kWhichAxis});
constexpr auto kBindForm = List({{"symbol", kSymbol}, {"value", kInt}, kWhichInput, kWhichAxis});
constexpr auto kCheckDimForm = List({kWhichInput, kWhichAxis, {"value", kInt}});
constexpr auto kGuardForm = List({{"a", kInt}, {"b", kInt}, {"message", kMessage}});
constexpr auto kInputForm = List({kNewTensor, kWhichInput});
constexpr auto kOutputForm = List({kNewTensor, {"output", kOutput}});
constexpr auto kWeightForm = List({kNewTensor, {"weight", kWeight}});
constexpr auto kMemoryForm = List({kNewTensor, kBytes});
constexpr auto kStatusForm = List({kNewTensor});
constexpr auto kViewForm = List({kNewTensor, {"base", kTensor}, {"offset", kInt}, kBytes});
constexpr auto kLaunchForm =
    List({{"kernel", kKernel}, {"info", kLaunchInfo}, {"x", kInt}, {"y", kInt}, {"z", kInt}});
constexpr auto kCopyForm = List({{"to", kTensor}, {"from", kTensor}, kBytes});
constexpr auto kReadForm = List({kNewInt, {"from", kTensor}, {"type", kDType}});
constexpr auto kJumpForm = List({{"target", kLabel}});
constexpr auto kBranchForm = List({{"condition", kInt}, {"then", kLabel}, {"else", kLabel}});
constexpr auto kCallForm = List({{"function", kFunction}});
constexpr auto kMultiprocessorsForm = List({kNewInt, {"assumed", kImmediate}});

// In the order of Opcode.
constexpr std::array<OpcodeInfo, kOpcodeCount> kOpcodes = {{
    {"const", kConstForm, Tail::kNone, "A constant."},
    {"move", kMoveForm, Tail::kNone, "Copies a register to another of the same kind."},
    {"add", kBinaryForm, Tail::kNone, "a + b."},
    {"sub", kBinaryForm, Tail::kNone, "a - b."},
    {"mul", kBinaryForm, Tail::kNone, "a * b."},
    {"floor_div", kBinaryForm, Tail::kNone, "a / b rounded down, or 0 if b is 0."},
    {"floor_mod", kBinaryForm, Tail::kNone, "The remainder, with b's sign, or 0 if b is 0."},
    {"min", kBinaryForm, Tail::kNone, "The smaller of a and b."},
    {"max", kBinaryForm, Tail::kNone, "The larger of a and b."},
    {"equal", kBinaryForm, Tail::kNone, "1 if a == b, else 0."},
    {"less", kBinaryForm, Tail::kNone, "1 if a < b, else 0."},
    {"less_equal", kBinaryForm, Tail::kNone, "1 if a <= b, else 0."},
    {"dim", kDimForm, Tail::kNone, "The size of an input along an axis."},
    {"bind", kBindForm, Tail::kNone,
     "Gives a symbol the value found from that axis. Fails if it is out of the symbol's range or "
     "differs from an earlier binding."},
    {"check_dim", kCheckDimForm, Tail::kNone, "Fails unless the axis has that size."},
    {"guard_equal", kGuardForm, Tail::kNone, "Fails with the message unless a == b."},
    {"guard_less_equal", kGuardForm, Tail::kNone, "Fails with the message unless a <= b."},
    {"input", kInputForm, Tail::kNone, "An input's memory."},
    {"output", kOutputForm, Tail::kDims,
     "Sets an output's shape, once in a run, and gives its memory. Leading dimensions of -1 are "
     "omitted, so the output may have fewer axes than its signature."},
    {"weight", kWeightForm, Tail::kNone, "A weight's memory."},
    {"arena", kMemoryForm, Tail::kNone,
     "The planned working memory. At most once in a run, before any alloc."},
    {"alloc", kMemoryForm, Tail::kNone,
     "Working memory outside the plan. It is reused once no register refers to it."},
    {"status", kStatusForm, Tail::kNone,
     "An i32 in which a kernel may store 1 plus a message's index to make the run fail. At bytes 8 "
     "and 16 follow two u64 for random operators: the executor's seed, and a count of draws that "
     "kernels keep."},
    {"view", kViewForm, Tail::kNone, "A range of bytes within a tensor."},
    {"launch", kLaunchForm, Tail::kKernelArguments,
     "Runs a kernel on a grid. An empty grid does nothing."},
    {"copy", kCopyForm, Tail::kNone, "Copies bytes between tensors that do not overlap."},
    {"read", kReadForm, Tail::kNone,
     "Waits for the device and reads a tensor's first element, a bool or an integer."},
    {"jump", kJumpForm, Tail::kNone, "Goes on at the target."},
    {"branch", kBranchForm, Tail::kNone, "Goes on at then, or at else if the condition is 0."},
    {"call", kCallForm, Tail::kCallRegisters,
     "Calls a function that comes later in the program and has no signature."},
    {"return", {}, Tail::kResults, "Leaves the function."},
    {"multiprocessors", kMultiprocessorsForm, Tail::kNone,
     "How many the GPU has, or the assumed number where there is no GPU."},
}};

}  // namespace

const OpcodeInfo& Describe(Opcode opcode) { return kOpcodes.at(static_cast<size_t>(opcode)); }

}  // namespace hvm::schema
