#include "tools/cli/watch/comparison.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/cli/watch/finite.h"

namespace hvm::cli {
namespace {

std::string Description(const LaunchFacts& launch, size_t output) {
  schema::TensorSpec spec = {.shape = launch.outputs[output].shape};
  return absl::StrCat(launch.ops.empty() ? "" : launch.ops.back(), " ", output, " ",
                      TypeString(spec), " ", launch.nodes.empty() ? "" : launch.nodes.back());
}

std::string LargestDifference(const Array& actual, const Array& expected) {
  int64_t place = 0;
  Number largest = 0;
  for (int64_t i = 0; i < actual.size() && std::isfinite(largest); ++i) {
    const Number got = Element(actual, i);
    const Number want = Element(expected, i);
    if (got == want || (std::isnan(got) && std::isnan(want))) continue;
    if (std::abs(got - want) <= largest) continue;
    largest = std::abs(got - want);
    place = i;
  }
  return absl::StrFormat("element %s of %s is %.6g, against %.6g", PositionText(actual, place),
                         TypeText(actual), Element(actual, place), Element(expected, place));
}

}  // namespace

Recording::Recording(const Catalog& catalog) : catalog_(catalog) {
  for (int launch = 0; launch < std::ssize(catalog.launches()); ++launch) {
    const LaunchFacts& info = catalog.launches()[launch];
    for (size_t output = 0; output < info.outputs.size(); ++output) {
      const auto [entry, is_new] = groups_.try_emplace(
          {catalog.function_of(launch), Description(info, output)}, catalog.group_of(launch));
      if (entry->second != catalog.group_of(launch)) entry->second = -1;
    }
  }
}

std::vector<Recording::Key> Recording::NextKeys(const Stop& stop, const Written& written) {
  std::vector<Key> keys;
  if (written.is_flattened) return keys;
  const auto add = [&](bool is_name, const std::string& label) {
    Key key = {stop.run, is_name, label, written.array.shape, 0};
    const int64_t earlier = seen_[key]++;
    std::get<4>(keys.emplace_back(std::move(key))) = earlier;
  };
  const LaunchFacts& info = catalog_.launches()[stop.launch];
  if (const std::string& name = info.outputs[written.output].name; !name.empty()) add(true, name);
  const std::string description = Description(info, written.output);
  if (groups_.at({catalog_.function_of(stop.launch), description}) >= 0) add(false, description);
  return keys;
}

absl::Status Recording::See(const Stop& stop) {
  ExcuseOverflow(stop);
  for (const Written& written : stop.outputs) {
    const std::vector<Key> keys = NextKeys(stop, written);
    if (keys.empty()) continue;
    for (const Key& key : keys) places_[key] = values_.size();
    const bool is_named = !catalog_.launches()[stop.launch].outputs[written.output].name.empty();
    values_.push_back({stop.launch, is_named, written.array});
  }
  return absl::OkStatus();
}

// Two values with different names are different, however alike their descriptions.
const Recording::Value* Comparison::FindMatch(const Stop& stop, const Written& written) {
  bool is_named = false;
  for (const Recording::Key& key : keys_.NextKeys(stop, written)) {
    const auto place = other_.places_.find(key);
    if (place != other_.places_.end()) {
      const Recording::Value& value = other_.values_[place->second];
      return is_named && value.is_named ? nullptr : &value;
    }
    is_named = std::get<bool>(key);
  }
  return nullptr;
}

absl::Status Comparison::See(const Stop& stop) {
  ExcuseOverflow(stop);
  for (const Written& written : stop.outputs) {
    if (parting) break;
    ++stored;
    const Recording::Value* other = FindMatch(stop, written);
    if (other == nullptr) continue;
    ++compared;
    ComparedValue value = {keys_.catalog_.launches()[stop.launch].outputs[written.output].name,
                           stop.run,
                           StepText(stop),
                           stop.launch,
                           other->launch,
                           Compare(written.array, other->array)};
    if (!IsWithin(value.difference, written.array.dtype, tolerance_)) {
      value.detail = LargestDifference(written.array, other->array);
      parting = std::move(value);
      break;
    }
    if (!worst_agreement ||
        value.difference.relative_l2 > worst_agreement->difference.relative_l2) {
      worst_agreement = value;
    }
    last_agreement = std::move(value);
  }
  return absl::OkStatus();
}

}  // namespace hvm::cli
