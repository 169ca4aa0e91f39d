#include "tools/cli/inspect/view_json.h"

#include <map>

namespace hvm::cli {
namespace {

Json DimJson(const schema::Dim& dim) { return dim.size >= 0 ? Json(dim.size) : Json(dim.text); }

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

JsonObject SymbolJson(const schema::Symbol& symbol) {
  return {{"name", symbol.name},
          {"min", symbol.min},
          {"max", symbol.max == INT64_MAX ? Json() : Json(symbol.max)},
          {"typical", symbol.typical}};
}

JsonObject RunJson(const DryRun& run) {
  const auto buffer = [&](const lower::Trace::Buffer& each) -> JsonObject {
    return {{"offset", each.offset},
            {"bytes", each.bytes},
            {"first", run.plan.launches[each.first]},
            {"last", run.plan.launches[each.last]}};
  };
  return {{"dims", Table(run.sizes)},
          {"launches", List(run.plan.launches)},
          {"arena_bytes", run.plan.arena_bytes},
          {"peak_live_bytes", run.plan.peak_live_bytes},
          {"buffers", List(run.plan.buffers, buffer)}};
}

}  // namespace

JsonObject TensorJson(const schema::TensorSpec& spec) {
  return {{"name", spec.name}, {"dtype", Name(spec.dtype)}, {"shape", List(spec.shape, DimJson)}};
}

JsonObject SummaryJson(const View& view) {
  const schema::Container& file = view.catalog.file();
  const schema::Program& program = view.catalog.program();
  return {{"producer", file.manifest().producer},
          {"file_bytes", file.file_bytes()},
          {"targets", List(file.manifest().programs, [](const auto& each) { return each.target; })},
          {"target", program.target},
          {"features", List(program.features)},
          {"functions", List(program.functions, [](const auto& each) { return each.name; })},
          {"function", program.functions[view.function].name},
          {"inputs", List(view.signature().inputs, TensorJson)},
          {"outputs", List(view.signature().outputs, TensorJson)},
          {"symbols", List(view.signature().symbols, SymbolJson)},
          {"weight_bytes", view.WeightBytes()},
          {"kernels", program.kernels.size()},
          {"kernel_bytes", view.KernelBytes()},
          {"run", view.run ? Json(RunJson(*view.run)) : Json()}};
}

JsonObject LaunchJson(const View& view, int launch, const DryRun::Command* command) {
  const LaunchFacts& info = view.catalog.launches()[launch];
  const schema::Kernel& kernel = view.catalog.kernel_of(launch);
  return {{"name", kernel.name},
          {"hash", TextOrNull(KernelHash(kernel))},
          {"ops", List(info.ops)},
          {"anchor", TextOrNull(info.anchor)},
          {"nodes", List(info.nodes)},
          {"schedule", info.schedule},
          {"grid", command != nullptr ? Json(List(command->grid)) : Json()},
          {"block", kernel.threads},
          {"cluster", JsonArray{kernel.cluster_x, kernel.cluster_y, kernel.cluster_z}},
          {"shared_bytes", kernel.shared_bytes},
          {"inputs", List(command != nullptr ? command->inputs : info.inputs)},
          {"outputs", List(info.outputs, TensorJson)}};
}

std::string ToJson(const View& view) {
  const std::vector<DryRun::Command> nodes = view.Nodes();
  std::map<int, const DryRun::Command*> in_run;
  for (const DryRun::Command& node : nodes) in_run[node.launch] = view.run ? &node : nullptr;
  JsonArray launches;
  for (int launch = 0; launch < std::ssize(view.catalog.launches()); ++launch) {
    launches.push_back(LaunchJson(view, launch, in_run[launch]));
  }
  JsonObject json = SummaryJson(view);
  json["launches"] = std::move(launches);
  return Indented(json);
}

}  // namespace hvm::cli
