#include "tools/cli/inspect/dry_run.h"

#include <algorithm>

#include "schema/base/status.h"
#include "tools/cli/tensors/array.h"
#include "tools/cli/watch/watch.h"
#include "vm/interpreter/interpreter.h"

namespace hvm::cli {
namespace {

// Weights get made-up addresses this far apart, from which their indices can be read back.
constexpr int64_t kWeightSpacing = int64_t{1} << 40;

DryRun::Argument Locate(const vm::Argument& argument, bool is_pointer, int64_t bytes,
                        int64_t input_count) {
  using enum DryRun::Argument::Kind;
  if (!is_pointer) return {kInteger, 0, argument.offset};
  if (argument.slot == vm::kAbsoluteSlot) {
    return {kWeight, argument.offset / kWeightSpacing, argument.offset % kWeightSpacing, bytes};
  }
  if (argument.slot == vm::kArenaSlot) return {kArena, 0, argument.offset, bytes};
  if (argument.slot == vm::kStatusSlot) return {kStatus, 0, argument.offset, bytes};
  const int64_t position = argument.slot - vm::kFirstCallerSlot;
  return position < input_count
             ? DryRun::Argument{kInput, position, argument.offset, bytes}
             : DryRun::Argument{kOutput, position - input_count, argument.offset, bytes};
}

void AddRegion(const vm::Region& region, const vm::RegionNotes& notes,
               const schema::Program& program, Origins& origins, DryRun& run) {
  for (const vm::OutputShape& shape : region.outputs) {
    const std::span<const int64_t> dims = region.DimsOf(shape);
    run.output_shapes[shape.output].assign(dims.begin(), dims.end());
  }
  for (size_t i = 0; i < region.commands.size(); ++i) {
    const vm::Command& command = region.commands[i];
    DryRun::Command& added = run.commands.emplace_back(notes.launches[i], command.grid);
    if (!command.is_copy()) added.inputs = origins.Next(added.launch);
    for (size_t j = 0; j < command.argument_count; ++j) {
      const bool is_pointer = command.is_copy() ? j < 2
                                                : program.kernels[command.kernel].parameters[j] ==
                                                      schema::ParameterKind::kPointer;
      const size_t at = command.first_argument + j;
      added.arguments.push_back(
          Locate(region.arguments[at], is_pointer, notes.bytes[at], std::ssize(run.input_shapes)));
    }
  }
  run.arena_bytes = region.arena_bytes;
}

}  // namespace

absl::StatusOr<DryRun> FollowRun(const Catalog& catalog, int function,
                                 const std::vector<DimRange>& dims) {
  const schema::Program& program = catalog.program();
  const schema::Signature& signature = program.functions[function].signature;
  DryRun run = {.function = function};
  HVM_ASSIGN_OR_RETURN(run.input_shapes, InputShapes(signature, dims));
  HVM_ASSIGN_OR_RETURN(run.plan, lower::TraceRun(program, run.input_shapes, function));

  std::vector<vm::TensorView> inputs;
  for (const schema::TensorSpec& input : signature.inputs) {
    inputs.push_back({input.name.c_str(), input.dtype, run.input_shapes[inputs.size()]});
    HVM_RETURN_IF_ERROR(ByteCount(input.dtype, inputs.back().shape).status());
  }
  run.sizes = SizesOfRun(signature, inputs);
  run.output_shapes.resize(signature.outputs.size());
  std::vector<int64_t> weights;
  while (weights.size() < program.weights.size())
    weights.push_back(kWeightSpacing * weights.size());

  vm::Interpreter interpreter(program, program.functions[function], weights);
  interpreter.Start(inputs);
  Origins origins(catalog);
  vm::RegionNotes notes;
  vm::Pause pause;
  do {
    HVM_ASSIGN_OR_RETURN(pause, interpreter.Resume(&notes));
    AddRegion(interpreter.region(), notes, program, origins, run);
  } while (pause.reason == vm::Pause::Reason::kFull);
  return run;
}

}  // namespace hvm::cli
