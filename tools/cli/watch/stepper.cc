#include "tools/cli/watch/stepper.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schema/base/status.h"
#include "tools/cli/errors.h"
#include "tools/cli/printable.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {
namespace {

// One size that comes from data follows from the others and the number of elements.
std::optional<std::vector<int64_t>> ShapeOf(const schema::TensorSpec& spec, const Sizes& sizes,
                                            int64_t elements) {
  std::vector<int64_t> shape;
  std::vector<size_t> unknown;
  for (const schema::Dim& dim : spec.shape) {
    const std::optional<int64_t> size = dim.size >= 0 ? dim.size : Evaluate(dim.text, sizes);
    if (!size) unknown.push_back(shape.size());
    shape.push_back(size.value_or(1));
  }
  const auto count = [&] { return ByteCount(DType::kU8, shape).value_or(-1); };
  if (unknown.size() > 1) return std::nullopt;
  if (!unknown.empty() && count() > 0) shape[unknown.front()] = elements / count();
  return count() == elements ? std::optional(shape) : std::nullopt;
}

}  // namespace

absl::Status Stepper::Run(const vm::WatchedRegion& watched) {
  if (watched.begins_run) HVM_RETURN_IF_ERROR(BeginRun(watched));
  for (size_t i = 0; i < watched.region.commands.size(); ++i) {
    HVM_RETURN_IF_ERROR(watched.queue.Run(Slice(watched.region, i, i + 1), watched.bases));
    const vm::Command& command = watched.region.commands[i];
    Stop stop = {
        watched, run_, watched.region.ArgumentsOf(command),
        std::span(watched.notes.bytes).subspan(command.first_argument, command.argument_count),
        watched.notes.launches[i]};
    if (!command.is_copy()) {
      stop.inputs = origins_.Next(stop.launch);
      HVM_RETURN_IF_ERROR(InContext(catalog_.Title(stop.launch), watched.queue.Synchronize()));
      HVM_RETURN_IF_ERROR(ReadOutputs(stop));
    }
    for (Observer* observer : observers_) HVM_RETURN_IF_ERROR(observer->See(stop));
  }
  return absl::OkStatus();
}

absl::Status Stepper::BeginRun(const vm::WatchedRegion& watched) {
  if (!catalog_.has_details()) {
    return absl::FailedPreconditionError(
        absl::StrCat(catalog_.file().path(),
                     " does not say where its launches leave their outputs; compile it again"));
  }
  ++run_;
  std::vector<std::optional<Array>> inputs(watched.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (watched.function.signature.inputs[i].is_state) continue;
    const vm::TensorView& input = watched.inputs[i];
    HVM_ASSIGN_OR_RETURN(std::string bytes, Download(watched, InputArgument(i), input.bytes()));
    inputs[i] = {input.dtype, {input.shape.begin(), input.shape.end()}, std::move(bytes)};
  }
  for (Observer* observer : observers_) {
    HVM_RETURN_IF_ERROR(observer->BeginRun(watched, run_, inputs));
  }
  return absl::OkStatus();
}

absl::Status Stepper::ReadOutputs(Stop& stop) const {
  const LaunchFacts& launch = catalog_.launches()[stop.launch];
  const Sizes sizes = SizesOfRun(stop.watched.function.signature, stop.watched.inputs);
  for (size_t i = 0; i < launch.outputs.size(); ++i) {
    const auto& [argument, order] = launch.placements[i];
    if (argument < 0 || argument >= std::ssize(stop.arguments)) continue;
    Array array = {launch.outputs[i].dtype};
    HVM_ASSIGN_OR_RETURN(array.bytes,
                         Download(stop.watched, stop.arguments[argument], stop.bytes[argument]));
    const auto shape = ShapeOf(launch.outputs[i], sizes, array.size());
    array.shape = shape.value_or(std::vector{array.size()});
    if (shape) ToRowMajor(array, order);
    stop.outputs.push_back({i, static_cast<size_t>(argument), std::move(array), !shape});
  }
  return absl::OkStatus();
}

std::string StepText(const Stop& stop) {
  const schema::Function& function = stop.watched.function;
  if (!HasState(function)) return "";
  return absl::StrCat(" in step ", stop.run, " (", Printable(function.name), ")");
}

}  // namespace hvm::cli
