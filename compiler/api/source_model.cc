#include "compiler/api/source_model.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/checkpoint/import.h"
#include "schema/base/c_abi.h"
#include "schema/base/status.h"

namespace hvm {
namespace {

absl::StatusOr<SourceModel> ImportCheckpointSource(
    const std::string& source, const hvm_compile_options& given, CompileOptions options,
    const std::function<void(const SourceFile&)>& consult) {
  if (given.dim_count > 0) {
    return absl::InvalidArgumentError("a checkpoint has no dimensions to set");
  }
  if (given.operator_count > 0) {
    return absl::InvalidArgumentError("custom operators are for an ONNX model, not a checkpoint");
  }
  const hf::ImportOptions import_options{
      .dtype = options.dtype,
      .random_weights = given.random_weights != 0,
      .reporter = {options.progress, options.tuning.log,
                   [&](const auto&... names) { consult({names...}); }}};
  HVM_ASSIGN_OR_RETURN(hf::Checkpoint checkpoint, hf::ImportCheckpoint(source, import_options));
  options.dtype = checkpoint.dtype;
  return SourceModel{std::move(checkpoint.module), options, std::move(checkpoint.assets)};
}

}  // namespace

absl::StatusOr<onnx::ImportOptions> OnnxOptionsOf(const hvm_compile_options& given) {
  onnx::ImportOptions options;
  if (given.log != nullptr) {
    options.warn = [given](const std::string& line) {
      given.log(given.log_context, 1, line.c_str());
    };
  }
  for (size_t i = 0; i < given.dim_count; ++i) {
    HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(given.dims, "dims"));
    HVM_ASSIGN_OR_RETURN(const hvm_dim_range dim,
                         c_abi::ReadStruct(given.dims, "hvm_dim_range", i));
    HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(dim.name, "hvm_dim_range::name"));
    onnx::DimRange range{dim.min, dim.max};
    if (dim.typical != 0) range.typical = dim.typical;
    if (!options.dims.emplace(dim.name, range).second) {
      return absl::InvalidArgumentError(absl::StrCat("dimension '", dim.name, "' is given twice"));
    }
  }
  for (size_t i = 0; i < given.operator_count; ++i) {
    HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(given.operators, "operators"));
    HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(given.operators[i], "operators[i]"));
    options.operators.emplace_back(given.operators[i]);
  }
  return options;
}

absl::StatusOr<SourceModel> ImportSource(const std::string& source,
                                         const hvm_compile_options& given, CompileOptions options,
                                         const std::function<void(const SourceFile&)>& consult) {
  if (hf::IsCheckpoint(source)) return ImportCheckpointSource(source, given, options, consult);
  if (given.random_weights != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("random weights are for a checkpoint, which ", source, " is not"));
  }
  HVM_ASSIGN_OR_RETURN(onnx::ImportOptions import_options, OnnxOptionsOf(given));
  import_options.consult = [&](const std::string& path) { consult({.name = path, .path = path}); };
  HVM_ASSIGN_OR_RETURN(ir::Module module, onnx::ImportOnnx(source, import_options));
  return SourceModel{std::move(module), std::move(options)};
}

}  // namespace hvm
