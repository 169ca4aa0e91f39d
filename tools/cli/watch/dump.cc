#include "tools/cli/watch/dump.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/files.h"
#include "tools/cli/printable.h"
#include "tools/cli/tensors/npy.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {

absl::Status Dump::BeginRun(const vm::WatchedRegion& watched, int64_t run,
                            const std::vector<std::optional<Array>>& inputs) {
  folder_ = root_;
  if (HasState(watched.function) || run > 0) {
    folder_ /= absl::StrFormat("step%04d-%s", run, FileName(watched.function.name));
  }
  position_ = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const std::string name = FileName(watched.function.signature.inputs[i].name);
    HVM_RETURN_IF_ERROR(WriteWholeFile(folder_ / absl::StrCat("in", i, "-", name, ".npy"),
                                       {EncodeNpy(*inputs[i])}));
  }
  return absl::OkStatus();
}

absl::Status Dump::See(const Stop& stop) {
  if (stop.launch < 0) return absl::OkStatus();
  const LaunchFacts& launch = catalog_.launches()[stop.launch];
  const std::string stem = absl::StrFormat("%05d-at%d-%s", position_++, stop.launch,
                                           FileName(catalog_.kernel_of(stop.launch).name));
  std::string text = absl::StrCat("launch: @", stop.launch, "\n");
  for (const std::string& node : launch.nodes)
    absl::StrAppend(&text, "node: ", Printable(node), "\n");
  text += "inputs:\n";
  for (size_t i = 0; i < stop.inputs.size(); ++i) {
    absl::StrAppend(&text, "  ", i, " <- ", Printable(stop.inputs[i]), "\n");
  }
  text += "outputs:\n";
  for (const Written& written : stop.outputs) {
    const std::string file = absl::StrCat(stem, ".out", written.output, ".npy");
    HVM_RETURN_IF_ERROR(WriteWholeFile(folder_ / file, {EncodeNpy(written.array)}));
    const schema::TensorSpec& spec = launch.outputs[written.output];
    absl::StrAppend(&text, "  ", written.output, " -> ", file, "\n");
    if (!spec.name.empty()) absl::StrAppend(&text, "    name: ", Printable(spec.name), "\n");
    if (written.is_flattened) {
      absl::StrAppend(&text, "    flat, in the order that it is stored, from ",
                      Printable(TypeString(spec)), "\n");
    }
    absl::StrAppend(&text, "    ", Summary(written.array), "\n");
  }
  return WriteWholeFile(folder_ / (stem + ".txt"), {text, catalog_.Task(stop.launch)});
}

}  // namespace hvm::cli
