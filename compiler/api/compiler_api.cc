// Implements hvm/compiler.h.
#include <filesystem>
#include <optional>
#include <string>

#include "compiler/frontend/checkpoint/import.h"
#include "compiler/frontend/onnx/import.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/kernel_cache.h"
#include "hvm/compiler.h"
#include "schema/base/c_abi.h"
#include "schema/base/status.h"

namespace hvm {
namespace {

using c_abi::CheckNotNull;
using c_abi::ReadStruct;
using toolchain::KernelCache;

std::string CacheDirectory(const char* directory) {
  return directory != nullptr ? directory : KernelCache::DefaultDirectory();
}

absl::StatusOr<std::optional<DType>> StorageType(hvm_precision precision) {
  switch (precision) {
    case HVM_PRECISION_MODEL:
      return std::nullopt;
    case HVM_PRECISION_F32:
    case HVM_PRECISION_TF32:
      return DType::kF32;
    case HVM_PRECISION_F16:
      return DType::kF16;
    case HVM_PRECISION_BF16:
      return DType::kBF16;
    default:
      return absl::InvalidArgumentError(
          absl::StrCat("`precision` is ", precision, ", which is no HVM_PRECISION_ constant"));
  }
}

absl::StatusOr<CompileOptions> ToCompileOptions(const hvm_compile_options& given) {
  CompileOptions options{.tf32 = given.precision == HVM_PRECISION_TF32,
                         .cache_directory = CacheDirectory(given.cache_directory)};
  if (given.targets != nullptr) options.targets = given.targets;
  HVM_ASSIGN_OR_RETURN(options.dtype, StorageType(given.precision));
  options.fuses = given.disable_fusion == 0;
  if (given.dump_directory != nullptr) options.dump_directory = given.dump_directory;
  if (given.quantize != nullptr) {
    options.quantize = weights::FindFormat(given.quantize);
    if (!options.quantize) {
      return absl::InvalidArgumentError(
          absl::StrCat("`quantize` is '", given.quantize, "', not int8, fp8, int4 or NULL"));
    }
  }
  if (given.search_space < 0 || given.search_space > 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("`search_space` is ", given.search_space, ", not 0, 1 or 2"));
  }
  options.tuning.search_space = given.search_space;
  if (given.tuning_records != nullptr) options.tuning.records = given.tuning_records;
  if (given.log != nullptr) {
    options.tuning.log = [given](bool warning, const std::string& line) {
      given.log(given.log_context, warning ? 1 : 0, line.c_str());
    };
  }
  if (given.progress != nullptr) {
    options.progress = [given](const std::string& stage, size_t done, size_t total) {
      given.progress(given.progress_context, stage.c_str(), done, total);
    };
  }
  return options;
}

absl::StatusOr<onnx::ImportOptions> ToImportOptions(const hvm_compile_options& given) {
  onnx::ImportOptions options;
  if (given.log != nullptr) {
    options.warn = [given](const std::string& line) {
      given.log(given.log_context, 1, line.c_str());
    };
  }
  for (size_t i = 0; i < given.dim_count; ++i) {
    HVM_RETURN_IF_ERROR(CheckNotNull(given.dims, "dims"));
    HVM_ASSIGN_OR_RETURN(const hvm_dim_range dim, ReadStruct(given.dims, "hvm_dim_range", i));
    HVM_RETURN_IF_ERROR(CheckNotNull(dim.name, "hvm_dim_range::name"));
    onnx::DimRange range{dim.min, dim.max};
    if (dim.typical != 0) range.typical = dim.typical;
    if (!options.dims.emplace(dim.name, range).second) {
      return absl::InvalidArgumentError(absl::StrCat("dimension '", dim.name, "' is given twice"));
    }
  }
  for (size_t i = 0; i < given.operator_count; ++i) {
    HVM_RETURN_IF_ERROR(CheckNotNull(given.operators, "operators"));
    HVM_RETURN_IF_ERROR(CheckNotNull(given.operators[i], "operators[i]"));
    options.operators.emplace_back(given.operators[i]);
  }
  return options;
}

absl::Status CompileCheckpoint(const std::string& source, const std::string& output,
                               const hvm_compile_options& given, CompileOptions options) {
  if (given.dim_count > 0) {
    return absl::InvalidArgumentError("a checkpoint has no dimensions to set");
  }
  if (given.operator_count > 0) {
    return absl::InvalidArgumentError("custom operators are for an ONNX model, not a checkpoint");
  }
  const hf::ImportOptions import_options{.dtype = options.dtype,
                                         .random_weights = given.random_weights != 0,
                                         .reporter = {options.progress, options.tuning.log}};
  HVM_ASSIGN_OR_RETURN(hf::Checkpoint checkpoint, hf::ImportCheckpoint(source, import_options));
  options.dtype = checkpoint.dtype;
  return Compile(checkpoint.module, output, options, std::move(checkpoint.assets));
}

}  // namespace
}  // namespace hvm

hvm_error* hvm_compile(const char* source, const char* output, const hvm_compile_options* options) {
  return hvm::c_abi::Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(hvm::CheckNotNull(source, "source"));
    HVM_RETURN_IF_ERROR(hvm::CheckNotNull(output, "output"));
    if (std::error_code missing; std::filesystem::equivalent(source, output, missing)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", output, " is the source model: choose another path"));
    }
    HVM_ASSIGN_OR_RETURN(const auto given, hvm::ReadStruct(options, "hvm_compile_options"));
    HVM_ASSIGN_OR_RETURN(const auto compile_options, hvm::ToCompileOptions(given));
    if (hvm::hf::IsCheckpoint(source)) {
      return hvm::CompileCheckpoint(source, output, given, compile_options);
    }
    if (given.random_weights != 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("random weights are for a checkpoint, which ", source, " is not"));
    }
    HVM_ASSIGN_OR_RETURN(const auto import_options, hvm::ToImportOptions(given));
    for (const std::string& path : import_options.operators) {
      if (std::error_code missing; !std::filesystem::equivalent(path, output, missing)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", output, " is an operator's source: choose another path"));
    }
    HVM_ASSIGN_OR_RETURN(const auto module, hvm::onnx::ImportOnnx(source, import_options));
    return hvm::Compile(module, output, compile_options);
  });
}

hvm_error* hvm_cache_status(const char* directory, hvm_cache_info* info) {
  return hvm::c_abi::Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(hvm::CheckNotNull(info, "info"));
    if (info->struct_size < sizeof(hvm_cache_info)) {
      return absl::InvalidArgumentError("set `struct_size` to sizeof(hvm_cache_info)");
    }
    const hvm::KernelCache cache(hvm::CacheDirectory(directory));
    HVM_ASSIGN_OR_RETURN(const hvm::KernelCache::Usage usage, cache.Measure());
    *info = {.struct_size = info->struct_size, .entries = usage.entries, .bytes = usage.bytes};
    cache.directory().copy(info->directory, sizeof(info->directory) - 1);
    return absl::OkStatus();
  });
}

hvm_error* hvm_cache_clear(const char* directory) {
  return hvm::c_abi::Guarded(
      [&] { return hvm::KernelCache(hvm::CacheDirectory(directory)).Clear(); });
}
