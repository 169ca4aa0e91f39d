#include "tools/cli/watch/profile_json.h"

#include <boost/json/value_to.hpp>
#include <cmath>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "schema/base/json.h"
#include "schema/base/status.h"
#include "tools/cli/files.h"
#include "tools/cli/json.h"

namespace hvm::cli {
namespace {

JsonObject CommandJson(const TimedCommand& command, double total_seconds, const Catalog& catalog) {
  JsonObject json = {{"launch", nullptr}, {"name", "copy"}};
  if (command.launch >= 0) {
    const LaunchFacts& info = catalog.launches()[command.launch];
    json = {{"launch", command.launch},  {"name", catalog.kernel_of(command.launch).name},
            {"ops", List(info.ops)},     {"nodes", List(info.nodes)},
            {"schedule", info.schedule}, {"grid", List(command.grid)}};
  }
  const Cost& cost = command.cost;
  json.insert({{"us", 1e6 * cost.seconds},
               {"overlapped_us", 1e6 * cost.overlapped_seconds},
               {"share", total_seconds > 0 ? cost.seconds / total_seconds : 0},
               {"bytes", OrNull(cost.bytes)},
               {"flops", OrNull(cost.flops)},
               {"gb_per_s", OrNull(cost.bandwidth())},
               {"tflop_per_s", OrNull(cost.throughput())}});
  return json;
}

JsonObject ProfileJson(const Profile& profile, const Catalog& catalog) {
  const Cost sum = profile.Sum();
  return {{"function", profile.function},
          {"dims", Table(profile.sizes)},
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
              JsonArray& events) {
  const char* suffix = overlapped ? " with overlap" : profile.overlaps ? " without overlap" : "";
  events.push_back(JsonObject{{"ph", "M"},
                              {"name", "thread_name"},
                              {"pid", 1},
                              {"tid", track},
                              {"args", JsonObject{{"name", profile.function + suffix}}}});
  // Perfetto counts in nanoseconds, and drops a slice that its rounding makes overlap the next.
  constexpr double kTicksPerMicrosecond = 8;
  const double total_seconds = profile.Sum().seconds;
  double start = 0;
  for (const TimedCommand& command : profile.commands) {
    const double seconds = overlapped ? command.cost.overlapped_seconds : command.cost.seconds;
    const double duration = std::round(1e6 * seconds * kTicksPerMicrosecond) / kTicksPerMicrosecond;
    const JsonObject details = CommandJson(command, total_seconds, catalog);
    const std::string subject = command.launch < 0 ? "" : catalog.Subject(command.launch);
    events.push_back(JsonObject{{"ph", "X"},
                                {"name", subject.empty() ? details.at("name") : Json(subject)},
                                {"cat", details.at("name")},
                                {"pid", 1},
                                {"tid", track},
                                {"ts", start},
                                {"dur", duration},
                                {"args", details}});
    start += duration;
  }
}

// Throws if the report has another shape.
std::vector<SavedProfile> ProfilesIn(const Json& report) {
  using boost::json::value_to;
  std::vector<SavedProfile> profiles;
  for (const Json& saved : report.at("profiles").as_array()) {
    SavedProfile profile = {value_to<std::string>(report.at("target")),
                            value_to<std::string>(saved.at("function")),
                            value_to<Sizes>(saved.at("dims"))};
    for (const Json& launch : saved.at("launches").as_array()) {
      if (launch.at("launch").is_null()) continue;
      profile.launches.push_back(
          {value_to<int>(launch.at("launch")), value_to<std::string>(launch.at("name")),
           value_to<double>(launch.at("us")), value_to<double>(launch.at("overlapped_us"))});
    }
    profiles.push_back(std::move(profile));
  }
  return profiles;
}

}  // namespace

std::string WithProfiles(const std::string& report, const std::vector<Profile>& profiles,
                         const Catalog& catalog) {
  JsonObject json = ParseJsonText(report, "the report").value().as_object();
  json["target"] = catalog.program().target;
  json["profiles"] =
      List(profiles, [&](const Profile& profile) { return ProfileJson(profile, catalog); });
  return Indented(json);
}

std::string TraceEvents(const std::vector<Profile>& profiles, const Catalog& catalog) {
  JsonArray events;
  int track = 0;
  for (const Profile& profile : profiles) {
    AddTrack(profile, /*overlapped=*/false, ++track, catalog, events);
    if (profile.overlaps) AddTrack(profile, /*overlapped=*/true, ++track, catalog, events);
  }
  return OneLine(JsonObject{{"traceEvents", std::move(events)}});
}

absl::StatusOr<std::vector<SavedProfile>> ReadProfiles(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path));
  const absl::StatusOr<Json> report = ParseJsonText(text, "it");
  std::string fault = report.ok() ? "it has none" : std::string(report.status().message());
  if (report.ok()) {
    constexpr const char* kMisshapen = "a field is missing or of another type";
    try {
      std::vector<SavedProfile> profiles = ProfilesIn(*report);
      if (!profiles.empty()) return profiles;
    } catch (const std::logic_error&) {
      fault = kMisshapen;
    } catch (const std::runtime_error&) {
      fault = kMisshapen;
    }
  }
  return absl::InvalidArgumentError(absl::StrCat("cannot read a profile from ", path, " (", fault,
                                                 "); save the output of bench --profile --json"));
}

}  // namespace hvm::cli
