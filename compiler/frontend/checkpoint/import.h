// The front end for Hugging Face checkpoints.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/frontend/checkpoint/reporter.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

struct ImportOptions {
  std::optional<DType> dtype;  // By default, the weights' own.
  bool random_weights = false;
  Reporter reporter;
};

// As schema/language_model.h lays down. The constants are views of the mapped files.
struct Checkpoint {
  ir::Module module;
  std::optional<DType> dtype;  // For CompileOptions, if the module is not in it already.
  std::map<std::string, std::string> assets;
};

// Whether it is a folder, a GGUF file, or a name on the hub.
bool IsCheckpoint(const std::string& source);

absl::StatusOr<Checkpoint> ImportCheckpoint(const std::string& source,
                                            const ImportOptions& options = {});

}  // namespace hvm::hf
