// The front end for Hugging Face checkpoints.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

struct ImportOptions {
  std::optional<DType> dtype;  // By default, the weights' own.
  bool random_weights = false;
};

// As schema/language_model.h lays down. The constants are views of the mapped files.
struct Checkpoint {
  ir::Module module;
  std::optional<DType> dtype;  // For CompileOptions, if the module is not in it already.
  std::map<std::string, std::string> assets;
  std::set<std::string> state;
};

absl::StatusOr<Checkpoint> ImportCheckpoint(const std::string& folder,
                                            const ImportOptions& options = {});

}  // namespace hvm::hf
