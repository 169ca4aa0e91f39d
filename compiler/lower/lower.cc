#include "compiler/lower/lower.h"

#include "absl/strings/str_cat.h"
#include "compiler/lower/emitter.h"
#include "compiler/lower/signature.h"
#include "compiler/toolchain/headers.h"

namespace hvm::lower {
namespace {

schema::Function LowerEntry(const ScheduledGraph& scheduled, Tables& tables) {
  const ir::Graph& graph = *scheduled.graph;
  schema::Assembler code(graph.name(), SignatureOf(graph));
  Emitter out{code, tables, DimEmitter(code)};
  BindSymbols(graph, code, out.dims);
  std::vector<Tensor> inputs;
  for (int i = 0; i < std::ssize(graph.inputs()); ++i) {
    inputs.push_back({code.Input(i), absl::StrCat("@in:", i)});
  }
  EmitGraph(out, scheduled, Role::kEntry, inputs);
  code.Return();
  return std::move(code).Finish();
}

}  // namespace

Lowered Lower(const std::vector<ScheduledGraph>& functions) {
  Lowered lowered;
  Tables tables(lowered);
  for (const ScheduledGraph& function : functions) {
    lowered.program.functions.push_back(LowerEntry(function, tables));
  }
  // With these, a kernel's source can be compiled again, whatever becomes of the templates.
  std::string sources;
  for (const toolchain::Source& source : lowered.sources) sources += source.text;
  for (const toolchain::Header& header : toolchain::IncludedBy(sources)) {
    lowered.details.headers[header.path] = header.text;
  }
  return lowered;
}

void DeclareNeeds(const schedule::Target& target, const toolchain::Toolchain& toolchain,
                  schema::Program& program) {
  program.target = target.name;
  program.features = target.features;
  for (const std::string& feature : VmFeaturesOf(program)) program.features.push_back(feature);
  program.min_driver = toolchain.min_driver();
}

}  // namespace hvm::lower
