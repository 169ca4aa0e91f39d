#include "compiler/frontend/onnx/import.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/custom.h"
#include "compiler/frontend/onnx/expansion.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/frontend/onnx/signature.h"

namespace hvm::onnx {
namespace {

// One fact about the symbols can bring out another. Stopping early costs only simplicity.
constexpr int kMaxRounds = 4;
// Each joining of namesakes starts the import again. After so many, all the rest are joined.
constexpr int kMaxAttempts = 16;
constexpr int64_t kNewestOpset = 29;

// An opset may change what an operator means, as 13 did to Softmax, with nothing in a node to show
// it.
void RefuseLaterOpsets(const Model& model) {
  const auto version = [](const Opsets& opsets) { return opsets.contains("") ? opsets.at("") : 0; };
  int64_t newest = version(model.opsets);
  for (const auto& [name, function] : model.functions)
    newest = std::max(newest, version(function.opsets));
  if (newest <= kNewestOpset) return;
  throw ir::GraphError(absl::StrCat("opset ", newest,
                                    " is not supported; export the model with opset ", kNewestOpset,
                                    " or earlier, or upgrade hidet-vm"));
}

// Null if the signature has changed on the way, and the import must start again.
std::unique_ptr<ir::Graph> ImportGraph(Importer importer, Signature& signature) {
  importer.see_guard = [&](const ir::Guard& guard) {
    if (signature.JoinNamesakes(guard)) throw Interruption();
  };
  auto graph = std::make_unique<ir::Graph>("main");
  Scope scope(importer, *graph);
  Values outputs;
  try {
    outputs = scope.Run(signature.AddInputsTo(*graph));
  } catch (const Interruption&) {
    return nullptr;
  } catch (const ir::GraphError&) {
    if (signature.JoinAllNamesakes()) return nullptr;
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueInfo& declared = importer.model.graph.outputs[i];
    const std::string kind = scope.Held(outputs[i]) ? "sequence" : declared.kind;
    if (kind != "tensor") {
      throw ir::GraphError(
          absl::StrCat("output '", declared.name, "': the type ", kind, " is not supported"));
    }
    graph->AddOutput(declared.name, outputs[i]);
  }
  return graph;
}

ir::Module Import(const std::string& path, const OperatorTable& operators,
                  const ImportOptions& options) {
  const Model model = ReadModel(path);
  RefuseLaterOpsets(model);
  CheckExpansion(model, operators);
  operators.CheckSupported(model);
  TensorLoader loader(path, options.consult);
  Signature signature(model.graph.inputs, options);

  std::unique_ptr<ir::Graph> graph;
  int rounds = 0;
  for (int attempts = 1; !graph || (++rounds < kMaxRounds && signature.Learn(graph->guards()));
       ++attempts) {
    if (attempts == kMaxAttempts) signature.JoinAllNamesakes();
    graph = ImportGraph({model, operators, loader}, signature);
  }
  if (options.warn) std::ranges::for_each(signature.Narrowings(), options.warn);
  graph->Prune();
  ir::Module module;
  module.functions.push_back(std::move(graph));
  return module;
}

}  // namespace

absl::StatusOr<ir::Module> ImportOnnx(const std::string& path, const ImportOptions& options) {
  if (options.consult) {
    options.consult(path);
    std::ranges::for_each(options.operators, options.consult);
  }
  OperatorTable operators;
  try {
    for (const std::string& source : options.operators) operators.Add(ReadCustomOperator(source));
  } catch (const ir::GraphError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  try {
    return Import(path, operators, options);
  } catch (const ir::GraphError& error) {
    const std::string message = error.what();
    const bool names_file = message.starts_with("cannot read " + path);
    return absl::InvalidArgumentError(names_file ? message : absl::StrCat(path, ": ", message));
  }
}

}  // namespace hvm::onnx
