#include "tools/cli/watch/profile_json.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "schema/base/json_extent.h"
#include "schema/base/status.h"
#include "tools/cli/files.h"
#include "tools/cli/json.h"

namespace hvm::cli {
namespace {

Json CommandJson(const TimedCommand& command, double total_seconds, const Catalog& catalog) {
  Json json = {{"launch", nullptr}, {"name", "copy"}};
  if (command.launch >= 0) {
    const LaunchFacts& info = catalog.launches()[command.launch];
    json = {{"launch", command.launch},  {"name", catalog.kernel_of(command.launch).name},
            {"ops", info.ops},           {"nodes", info.nodes},
            {"schedule", info.schedule}, {"grid", command.grid}};
  }
  const Cost& cost = command.cost;
  json.update(Json{{"us", 1e6 * cost.seconds},
                   {"overlapped_us", 1e6 * cost.overlapped_seconds},
                   {"share", total_seconds > 0 ? cost.seconds / total_seconds : 0},
                   {"bytes", OrNull(cost.bytes)},
                   {"flops", OrNull(cost.flops)},
                   {"gb_per_s", OrNull(cost.bandwidth())},
                   {"tflop_per_s", OrNull(cost.throughput())}});
  return json;
}

Json ProfileJson(const Profile& profile, const Catalog& catalog) {
  const Cost sum = profile.Sum();
  return {{"function", profile.function},
          {"dims", profile.sizes},
          {"cached_tokens", OrNull(profile.cached_tokens)},
          {"sum_ms", 1e3 * sum.seconds},
          {"run_ms", 1e3 * profile.whole.seconds},
          {"overlapped_sum_ms", 1e3 * sum.overlapped_seconds},
          {"overlapped_run_ms", 1e3 * profile.whole.overlapped_seconds},
          {"launches", List(profile.commands, [&](const TimedCommand& command) {
             return CommandJson(command, sum.seconds, catalog);
           })}};
}

void AddTrack(const Profile& profile, bool overlapped, int track, const Catalog& catalog,
              Json& events) {
  const char* suffix = overlapped ? " with overlap" : profile.overlaps ? " without overlap" : "";
  events.push_back({{"ph", "M"},
                    {"name", "thread_name"},
                    {"pid", 1},
                    {"tid", track},
                    {"args", {{"name", profile.function + suffix}}}});
  // Perfetto counts in nanoseconds, and drops a slice that its rounding makes overlap the next.
  constexpr double kTicksPerMicrosecond = 8;
  const double total_seconds = profile.Sum().seconds;
  double start = 0;
  for (const TimedCommand& command : profile.commands) {
    const double seconds = overlapped ? command.cost.overlapped_seconds : command.cost.seconds;
    const double duration = std::round(1e6 * seconds * kTicksPerMicrosecond) / kTicksPerMicrosecond;
    const Json details = CommandJson(command, total_seconds, catalog);
    const std::string subject = command.launch < 0 ? "" : catalog.Subject(command.launch);
    events.push_back({{"ph", "X"},
                      {"name", subject.empty() ? details["name"] : Json(subject)},
                      {"cat", details["name"]},
                      {"pid", 1},
                      {"tid", track},
                      {"ts", start},
                      {"dur", duration},
                      {"args", details}});
    start += duration;
  }
}

}  // namespace

std::string WithProfiles(const std::string& report, const std::vector<Profile>& profiles,
                         const Catalog& catalog) {
  Json json = Json::parse(report);
  json["target"] = catalog.program().target;
  json["profiles"] =
      List(profiles, [&](const Profile& profile) { return ProfileJson(profile, catalog); });
  return Text(json);
}

std::string TraceEvents(const std::vector<Profile>& profiles, const Catalog& catalog) {
  Json events = Json::array();
  int track = 0;
  for (const Profile& profile : profiles) {
    AddTrack(profile, /*overlapped=*/false, ++track, catalog, events);
    if (profile.overlaps) AddTrack(profile, /*overlapped=*/true, ++track, catalog, events);
  }
  return Text(Json::object({{"traceEvents", events}}), -1);
}

absl::StatusOr<std::vector<SavedProfile>> ReadProfiles(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path));
  if (const auto excess = FindExcess(text, {})) {
    return absl::InvalidArgumentError(absl::StrCat(path, " ", *excess));
  }
  std::vector<SavedProfile> profiles;
  std::string fault = "it has none";
  try {
    const Json report = Json::parse(text);
    for (const Json& saved : report.at("profiles")) {
      SavedProfile profile = {report.at("target"), saved.at("function"), saved.at("dims")};
      for (const Json& launch : saved.at("launches")) {
        if (launch.at("launch").is_null()) continue;
        profile.launches.push_back(
            {launch.at("launch"), launch.at("name"), launch.at("us"), launch.at("overlapped_us")});
      }
      profiles.push_back(std::move(profile));
    }
    if (!profiles.empty()) return profiles;
  } catch (const Json::exception& error) {
    fault = error.what();
  }
  return absl::InvalidArgumentError(absl::StrCat("cannot read a profile from ", path, " (", fault,
                                                 "); save the output of bench --profile --json"));
}

}  // namespace hvm::cli
