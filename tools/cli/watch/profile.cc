#include "tools/cli/watch/profile.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "schema/base/status.h"
#include "schema/step.h"
#include "tools/cli/watch/timing.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {
namespace {

struct Counts {
  int64_t runs = 0;
  int64_t commands = 0;  // In all of the runs.
};
using CountsByFunction = std::map<std::string, Counts>;

class Census final : public vm::Watcher {
 public:
  absl::Status Run(const vm::WatchedRegion& watched) override {
    Counts& own = counts[watched.function.name];
    own.runs += watched.begins_run ? 1 : 0;
    own.commands += std::ssize(watched.region.commands);
    return watched.queue.Run(watched.region, watched.bases);
  }

  CountsByFunction counts;
};

absl::StatusOr<std::vector<int32_t>> StepInput(const vm::WatchedRegion& watched, const char* name) {
  const std::vector<schema::TensorSpec>& specs = watched.function.signature.inputs;
  const size_t index = std::ranges::find(specs, name, &schema::TensorSpec::name) - specs.begin();
  if (index == specs.size()) return std::vector<int32_t>();
  HVM_ASSIGN_OR_RETURN(const std::string bytes,
                       Download(watched, InputArgument(index), watched.inputs[index].bytes()));
  std::vector<int32_t> values(bytes.size() / sizeof(int32_t));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(int32_t));
  return values;
}

class Profiler final : public vm::Watcher {
 public:
  Profiler(const Catalog& catalog, CountsByFunction expected, double seconds)
      : catalog_(catalog), expected_(std::move(expected)), seconds_(seconds) {}

  absl::Status Run(const vm::WatchedRegion& watched) override {
    const Counts& expected = expected_[watched.function.name];
    if (watched.begins_run) {
      is_measuring_ = runs_[watched.function.name]++ == (expected.runs - 1) / 2;
      if (is_measuring_) HVM_RETURN_IF_ERROR(Begin(watched));
    }
    if (!is_measuring_) return watched.queue.Run(watched.region, watched.bases);

    const std::vector<vm::Command>& commands = watched.region.commands;
    const double share = static_cast<double>(std::ssize(commands) * expected.runs) /
                         static_cast<double>(std::max<int64_t>(expected.commands, 1));
    const bool overlaps = std::ranges::any_of(commands, [&](const vm::Command& command) {
      return !command.is_copy() && catalog_.program().kernels[command.kernel].dependent_launch;
    });
    const double seconds = seconds_ * share / std::ssize(expected_) / (overlaps ? 2 : 1);
    HVM_ASSIGN_OR_RETURN(const RegionTimes serial, TimeRegion(watched, false, seconds));
    RegionTimes overlapped = serial;
    if (overlaps) {
      HVM_ASSIGN_OR_RETURN(overlapped, TimeRegion(watched, true, seconds));
    }

    Profile& profile = profiles.back();
    profile.overlaps = profile.overlaps || overlaps;
    profile.whole.seconds += serial.whole;
    profile.whole.overlapped_seconds += overlapped.whole;
    for (size_t i = 0; i < commands.size(); ++i) {
      Cost cost = WorkOf(watched, i);
      cost.seconds = serial.commands[i];
      cost.overlapped_seconds = overlapped.commands[i];
      profile.commands.push_back({watched.notes.launches[i], commands[i].grid, cost});
    }
    return absl::OkStatus();
  }

  std::vector<Profile> profiles;

 private:
  absl::Status Begin(const vm::WatchedRegion& watched) {
    const schema::Signature& signature = watched.function.signature;
    sizes_ = SizesOfRun(signature, watched.inputs);
    profiles.push_back({watched.function.name, sizes_});
    if (!HasState(watched.function)) return absl::OkStatus();
    HVM_ASSIGN_OR_RETURN(const auto lengths, StepInput(watched, schema::decoder::kLengths.name));
    HVM_ASSIGN_OR_RETURN(const auto positions,
                         StepInput(watched, schema::decoder::kPositions.name));
    sizes_[schema::kCachedTokens] = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    sizes_[schema::kTokenPairs] =
        std::accumulate(positions.begin(), positions.end(), int64_t{std::ssize(positions)});
    profiles.back().cached_tokens = sizes_[schema::kCachedTokens];
    return absl::OkStatus();
  }

  Cost WorkOf(const vm::WatchedRegion& watched, size_t index) const {
    const vm::Command& command = watched.region.commands[index];
    if (command.is_copy()) {
      return {.bytes = 2 * watched.region.ArgumentsOf(command)[2].offset, .flops = 0};
    }
    const LaunchFacts& launch = catalog_.launches()[watched.notes.launches[index]];
    Cost cost = {.bytes = Evaluate(launch.bytes, sizes_), .flops = Evaluate(launch.flops, sizes_)};
    // Without a formula there are the arguments' sizes, but these operators use only a part of one.
    const auto looks_up = [](const std::string& op) {
      return op.starts_with("gather") || op == "paged_attention" || op == "sample";
    };
    if (!cost.bytes && std::ranges::none_of(launch.ops, looks_up)) {
      const auto first = watched.notes.bytes.begin() + command.first_argument;
      cost.bytes = std::accumulate(first, first + command.argument_count, 0.0);
    }
    return cost;
  }

  const Catalog& catalog_;
  CountsByFunction expected_;
  double seconds_;
  std::map<std::string, int64_t> runs_;
  bool is_measuring_ = false;
  Sizes sizes_;  // Those of the run that is being measured, for the launches' formulas.
};

std::optional<double> Rate(const std::optional<double>& amount, double seconds, double unit) {
  if (amount.value_or(0) <= 0 || seconds <= 0) return std::nullopt;
  return amount.value_or(0) / seconds / unit;
}

}  // namespace

std::optional<double> Cost::bandwidth() const { return Rate(bytes, seconds, 1e9); }
std::optional<double> Cost::throughput() const { return Rate(flops, seconds, 1e12); }

void Accumulate(Cost& sum, const Cost& part) {
  sum.seconds += part.seconds;
  sum.overlapped_seconds += part.overlapped_seconds;
  for (const auto amount : {&Cost::bytes, &Cost::flops}) {
    sum.*amount = sum.*amount && part.*amount ? std::optional(*(sum.*amount) + *(part.*amount))
                                              : std::nullopt;
  }
}

Cost Profile::Sum() const {
  Cost sum = {.bytes = 0, .flops = 0};
  for (const TimedCommand& command : commands) Accumulate(sum, command.cost);
  return sum;
}

std::vector<Profile> MeasureProfiles(const Model& model, const Catalog& catalog,
                                     const Workload& run, double seconds) {
  Census census;
  run(Watched(model, census));
  Profiler profiler(catalog, std::move(census.counts), seconds);
  run(Watched(model, profiler));
  return std::move(profiler.profiles);
}

}  // namespace hvm::cli
