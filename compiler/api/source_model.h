// From what hvm_compile takes as a source, through the front end that reads it, to a module.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/frontend/onnx/import.h"
#include "compiler/ir/graph.h"
#include "compiler/pipeline.h"
#include "hvm/compiler.h"

namespace hvm {

// A file that a front end reads, or looks for and does without.
struct SourceFile {
  std::string checkpoint;  // A folder or a hub name. Empty for the files of an ONNX model.
  std::string name;        // Within the checkpoint, or else the same as `path`.
  std::string path;
};

struct SourceModel {
  ir::Module module;
  CompileOptions options;
  Assets assets;
};

absl::StatusOr<onnx::ImportOptions> OnnxOptionsOf(const hvm_compile_options& given);

// `options` are what `given` says. `consult` hears of each file before it is read.
absl::StatusOr<SourceModel> ImportSource(const std::string& source,
                                         const hvm_compile_options& given, CompileOptions options,
                                         const std::function<void(const SourceFile&)>& consult);

}  // namespace hvm
