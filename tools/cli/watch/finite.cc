#include "tools/cli/watch/finite.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/printable.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {
namespace {

struct Occurrences {
  int64_t count = 0;
  int64_t first = 0;
};

struct NonFinite {
  Occurrences nans;
  Occurrences infinities;
};

NonFinite FindNonFinite(const Array& array) {
  NonFinite found;
  for (int64_t i = 0; IsFloat(array.dtype) && i < array.size(); ++i) {
    const Number value = Element(array, i);
    if (std::isfinite(value)) continue;
    Occurrences& kind = std::isnan(value) ? found.nans : found.infinities;
    if (kind.count++ == 0) kind.first = i;
  }
  return found;
}

// Not 0 once a kernel has failed the run. Kernels and the host reach it at the same address.
int32_t& StatusWordOf(const Stop& stop) {
  return *reinterpret_cast<int32_t*>(stop.watched.bases[vm::kStatusSlot]);
}

bool HasOverflowed(const Stop& stop, const Written& written) {
  return StatusWordOf(stop) != 0 && written.array.dtype == DType::kF16 &&
         FindNonFinite(written.array).infinities.count > 0;
}

}  // namespace

void ExcuseOverflow(const Stop& stop) {
  for (const Written& written : stop.outputs) {
    if (HasOverflowed(stop, written)) StatusWordOf(stop) = 0;
  }
}

absl::Status FiniteCheck::BeginRun(const vm::WatchedRegion& watched, int64_t /*run*/,
                                   const std::vector<std::optional<Array>>& inputs) {
  infinite_.clear();
  nan_inputs_.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const NonFinite found = FindNonFinite(*inputs[i]);
    const int64_t begin = InputArgument(i).Resolve(watched.bases);
    if (found.infinities.count > 0)
      infinite_.push_back({{begin, begin + watched.inputs[i].bytes()}});
    if (found.nans.count > 0) nan_inputs_.push_back(watched.function.signature.inputs[i].name);
  }
  return absl::OkStatus();
}

absl::Status FiniteCheck::See(const Stop& stop) {
  if (stop.launch < 0) {
    Infinities copied;
    AddHeld(AddressesOf(stop, 1), copied);
    return NoteWrite(stop, 0, copied);
  }
  for (const Written& written : stop.outputs) HVM_RETURN_IF_ERROR(SeeResult(stop, written));
  return absl::OkStatus();
}

absl::Status FiniteCheck::SeeResult(const Stop& stop, const Written& written) {
  const auto [nans, infinities] = FindNonFinite(written.array);
  if (nans.count == 0 && infinities.count == 0) return NoteWrite(stop, written.argument, {});
  HVM_ASSIGN_OR_RETURN(const Infinities read, InfinitiesRead(stop));

  const auto finding = [&](const char* what, const Occurrences& found) {
    const std::string& name = catalog_.launches()[stop.launch].outputs[written.output].name;
    return absl::StrFormat("launch %s gives %s%s: %d of the %d elements of %s%s, the first at %s",
                           catalog_.Title(stop.launch), what, StepText(stop), found.count,
                           written.array.size(), name.empty() ? "" : "'" + Printable(name) + "', ",
                           TypeText(written.array), PositionText(written.array, found.first));
  };
  if (nans.count > 0) {
    // The kernel's own message says more.
    if (StatusWordOf(stop) != 0) return absl::OkStatus();
    std::string message = finding("NaN", nans);
    if (!nan_inputs_.empty()) {
      message += "; input '" + Printable(nan_inputs_.front()) + "' holds NaN to begin with";
    } else if (!read.origin.empty()) {
      message = read.origin + "\nthen " + message;
    }
    return absl::FailedPreconditionError(message);
  }

  const bool is_f16 = written.array.dtype == DType::kF16;
  const std::string as_new = finding("a new infinity", infinities) +
                             (is_f16 ? "; f16 ends at 65504, so try --dtype bf16 or f32" : "");
  if (HasOverflowed(stop, written)) return absl::FailedPreconditionError(as_new);
  return NoteWrite(stop, written.argument, {true, read.exist ? read.origin : as_new});
}

FiniteCheck::Addresses FiniteCheck::AddressesOf(const Stop& stop, size_t argument) {
  const int64_t begin = stop.arguments[argument].Resolve(stop.watched.bases);
  return {begin, begin + (stop.launch < 0 ? stop.arguments[2].offset : stop.bytes[argument])};
}

void FiniteCheck::AddHeld(const Addresses& addresses, Infinities& infinities) const {
  for (const InfiniteTensor& tensor : infinite_) {
    if (!tensor.addresses.Overlap(addresses)) continue;
    infinities.exist = true;
    if (infinities.origin.empty()) infinities.origin = tensor.origin;
  }
}

// Memory is written again only when all that it held is dead.
absl::Status FiniteCheck::NoteWrite(const Stop& stop, size_t argument,
                                    const Infinities& infinities) {
  if (stop.arguments[argument].is_callers() && !infinities.origin.empty()) {
    return absl::FailedPreconditionError(infinities.origin);
  }
  const Addresses addresses = AddressesOf(stop, argument);
  std::erase_if(infinite_,
                [&](const InfiniteTensor& tensor) { return tensor.addresses.Overlap(addresses); });
  if (infinities.exist) infinite_.push_back({addresses, infinities.origin});
  return absl::OkStatus();
}

absl::StatusOr<FiniteCheck::Infinities> FiniteCheck::InfinitiesRead(const Stop& stop) {
  const LaunchFacts& launch = catalog_.launches()[stop.launch];
  Infinities read;
  // As generated code spells it, and as a custom operator does.
  for (const char* infinity : {"Infinity()", "INFINITY"}) {
    read.exist = read.exist || absl::StrContains(catalog_.sources()[launch.kernel], infinity);
  }
  const std::span<const int64_t> addresses = stop.watched.device.weights();
  for (size_t i = 0; i < stop.arguments.size(); ++i) {
    const bool is_scratch = i < launch.arguments.size() && launch.arguments[i] == "scratch";
    if (stop.bytes[i] == 0 || is_scratch || std::ranges::count(stop.outputs, i, &Written::argument))
      continue;
    AddHeld(AddressesOf(stop, i), read);

    const size_t index =
        std::ranges::find(addresses, AddressesOf(stop, i).begin) - addresses.begin();
    if (read.exist || index == addresses.size()) continue;
    if (!weights_.contains(index)) {
      const schema::Weight& weight = catalog_.program().weights[index];
      HVM_ASSIGN_OR_RETURN(std::string bytes,
                           Download(stop.watched, stop.arguments[i], stop.bytes[i]));
      weights_[index] = FindNonFinite({weight.dtype, {}, std::move(bytes)}).infinities.count > 0;
    }
    read.exist = weights_[index];
  }
  return read;
}

}  // namespace hvm::cli
