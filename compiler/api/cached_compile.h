// Compiles a source once, and finds the result in the cache from then on.
//
// A model's key is a digest of the settings and of every file that its front end consulted. Which
// files those are is known only after an import, so the cache also keeps the last import's list.
// While each file on it is as it was, the import would go the same way, and is skipped.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/model_cache.h"
#include "hvm/compiler.h"

namespace hvm {

// `options` are what `given` says.
absl::StatusOr<toolchain::ModelEntry> CompileCached(const std::string& source,
                                                    const hvm_compile_options& given,
                                                    const CompileOptions& options);

}  // namespace hvm
