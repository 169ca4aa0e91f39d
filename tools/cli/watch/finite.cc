#include "tools/cli/watch/finite.h"

#include <algorithm>
#include <cmath>
#include <functional>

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

}  // namespace

absl::Status FiniteCheck::BeginRun(const vm::WatchedRegion& watched, int64_t /*run*/,
                                   const std::vector<std::optional<Array>>& inputs) {
  infinite_.clear();
  nan_inputs_.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const NonFinite found = FindNonFinite(*inputs[i]);
    const int64_t begin = InputArgument(i).Resolve(watched.bases);
    if (found.infinities.count > 0) infinite_.push_back({begin, begin + watched.inputs[i].bytes()});
    if (found.nans.count > 0) nan_inputs_.push_back(watched.function.signature.inputs[i].name);
  }
  return absl::OkStatus();
}

absl::Status FiniteCheck::See(const Stop& stop) {
  if (stop.launch < 0) {
    NoteWrite(AddressesOf(stop, 0), HoldsInfinity(AddressesOf(stop, 1)));
    return absl::OkStatus();
  }
  for (const Written& written : stop.outputs) {
    const auto [nans, infinities] = FindNonFinite(written.array);
    bool is_inherited = true;
    if (infinities.count > 0) {
      HVM_ASSIGN_OR_RETURN(is_inherited, HasSourceOfInfinity(stop));
    }
    NoteWrite(AddressesOf(stop, written.argument), infinities.count > 0);
    if (nans.count == 0 && is_inherited) continue;

    const Occurrences& bad = nans.count > 0 ? nans : infinities;
    const std::string& name = catalog_.launches()[stop.launch].outputs[written.output].name;
    std::string message = absl::StrFormat(
        "launch %s gives %s%s: %d of the %d elements of %s%s, the first at %s",
        catalog_.Title(stop.launch), nans.count > 0 ? "NaN" : "a new infinity", StepText(stop),
        bad.count, written.array.size(), name.empty() ? "" : "'" + Printable(name) + "', ",
        TypeText(written.array), PositionText(written.array, bad.first));
    if (nans.count > 0 && !nan_inputs_.empty()) {
      message += "; input '" + Printable(nan_inputs_.front()) + "' holds NaN to begin with";
    } else if (!is_inherited && written.array.dtype == DType::kF16) {
      message += "; f16 ends at 65504, so try --dtype bf16 or f32";
    }
    return absl::FailedPreconditionError(message);
  }
  return absl::OkStatus();
}

FiniteCheck::Addresses FiniteCheck::AddressesOf(const Stop& stop, size_t argument) {
  const int64_t begin = stop.arguments[argument].Resolve(stop.watched.bases);
  return {begin, begin + (stop.launch < 0 ? stop.arguments[2].offset : stop.bytes[argument])};
}

bool FiniteCheck::HoldsInfinity(const Addresses& addresses) const {
  return std::ranges::any_of(infinite_, std::bind_front(&Addresses::Overlap, addresses));
}

// Memory is written again only when all that it held is dead.
void FiniteCheck::NoteWrite(const Addresses& addresses, bool holds_infinity) {
  std::erase_if(infinite_, std::bind_front(&Addresses::Overlap, addresses));
  if (holds_infinity) infinite_.push_back(addresses);
}

absl::StatusOr<bool> FiniteCheck::HasSourceOfInfinity(const Stop& stop) {
  const LaunchFacts& launch = catalog_.launches()[stop.launch];
  // As generated code spells it, and as a custom operator does.
  for (const char* infinity : {"Infinity()", "INFINITY"}) {
    if (absl::StrContains(catalog_.sources()[launch.kernel], infinity)) return true;
  }
  const std::span<const int64_t> addresses = stop.watched.device.weights();
  for (size_t i = 0; i < stop.arguments.size(); ++i) {
    const bool is_scratch = i < launch.arguments.size() && launch.arguments[i] == "scratch";
    if (stop.bytes[i] == 0 || is_scratch || std::ranges::count(stop.outputs, i, &Written::argument))
      continue;
    if (HoldsInfinity(AddressesOf(stop, i))) return true;

    const size_t index =
        std::ranges::find(addresses, AddressesOf(stop, i).begin) - addresses.begin();
    if (index == addresses.size()) continue;
    if (!weights_.contains(index)) {
      const schema::Weight& weight = catalog_.program().weights[index];
      HVM_ASSIGN_OR_RETURN(std::string bytes, catalog_.file().Read(weight.data));
      weights_[index] = FindNonFinite({weight.dtype, {}, std::move(bytes)}).infinities.count > 0;
    }
    if (weights_[index]) return true;
  }
  return false;
}

}  // namespace hvm::cli
