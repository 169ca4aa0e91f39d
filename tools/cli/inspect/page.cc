// The page is page.html with page.css and page.js in it, and the data that they show.
#include <filesystem>
#include <map>

#include "absl/strings/str_replace.h"
#include "tools/cli/inspect/page_text.h"
#include "tools/cli/inspect/view_json.h"
#include "tools/cli/watch/profile_json.h"

namespace hvm::cli {
namespace {

JsonObject PageData(const View& view, const SavedProfile* profile) {
  const Catalog& catalog = view.catalog;
  std::map<int, SavedProfile::Launch> times;  // A launch in a loop has the sum of its runs.
  for (size_t i = 0; profile != nullptr && i < profile->launches.size(); ++i) {
    const SavedProfile::Launch& timed = profile->launches[i];
    times[timed.launch].microseconds += timed.microseconds;
    times[timed.launch].overlapped_microseconds += timed.overlapped_microseconds;
  }
  JsonArray launches;
  JsonObject sources;
  for (const DryRun::Command& node : view.Nodes()) {
    JsonObject launch = LaunchJson(view, node.launch, view.run ? &node : nullptr);
    launch.insert({{"id", node.launch},
                   {"subject", catalog.Subject(node.launch)},
                   {"task", catalog.Task(node.launch)},
                   {"writes", List(view.OutputsOf(node))}});
    if (times.contains(node.launch)) {
      launch["us"] = times[node.launch].microseconds;
      launch["overlapped_us"] = times[node.launch].overlapped_microseconds;
    }
    launches.push_back(std::move(launch));
    sources[catalog.kernel_of(node.launch).name] =
        catalog.sources()[catalog.launches()[node.launch].kernel];
  }
  JsonObject data = SummaryJson(view);
  data["file"] = std::filesystem::path(catalog.file().path()).filename().string();
  data["launches"] = std::move(launches);
  data["sources"] = std::move(sources);
  return data;
}

}  // namespace

std::string ToHtml(const View& view, const SavedProfile* profile) {
  // With no '<' in it, no name can end the element that holds the data.
  const std::string data =
      absl::StrReplaceAll(OneLine(PageData(view, profile)), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(
      kPageHtml, {{"{{style}}", kPageCss}, {"{{script}}", kPageJs}, {"{{data}}", data}});
}

}  // namespace hvm::cli
