// Implements hvm/compiler.h.
#include <filesystem>
#include <optional>
#include <string>

#include "compiler/api/cached_compile.h"
#include "compiler/api/source_model.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/kernel_cache.h"
#include "hvm/compiler.h"
#include "schema/base/c_abi.h"
#include "schema/base/status.h"

namespace hvm {
namespace {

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

absl::Status CompileToFile(const std::string& source, const std::string& output,
                           const hvm_compile_options& given) {
  HVM_ASSIGN_OR_RETURN(const CompileOptions options, ToCompileOptions(given));
  absl::Status clash;
  const auto protect = [&](const std::string& path) {
    if (std::error_code missing; !std::filesystem::equivalent(path, output, missing)) return;
    clash = absl::InvalidArgumentError(
        absl::StrCat("the output ", output, " is a source of the model: choose another path"));
  };
  protect(source);
  protect(options.tuning.records);
  HVM_RETURN_IF_ERROR(clash);
  absl::StatusOr<SourceModel> model =
      ImportSource(source, given, options, [&](const SourceFile& file) { protect(file.path); });
  HVM_RETURN_IF_ERROR(clash);
  HVM_RETURN_IF_ERROR(model.status());
  return Compile(model->module, output, model->options, std::move(model->assets));
}

}  // namespace
}  // namespace hvm

struct hvm_cached_model {
  hvm::toolchain::ModelEntry entry;
};

hvm_error* hvm_compile(const char* source, const char* output, const hvm_compile_options* options) {
  return hvm::c_abi::Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(hvm::c_abi::CheckNotNull(source, "source"));
    HVM_RETURN_IF_ERROR(hvm::c_abi::CheckNotNull(output, "output"));
    HVM_ASSIGN_OR_RETURN(const auto given, hvm::c_abi::ReadStruct(options, "hvm_compile_options"));
    return hvm::CompileToFile(source, output, given);
  });
}

hvm_error* hvm_compile_cached(const char* source, const hvm_compile_options* options,
                              hvm_cached_model** model) {
  return hvm::c_abi::Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(hvm::c_abi::CheckNotNull(model, "model"));
    *model = nullptr;
    HVM_RETURN_IF_ERROR(hvm::c_abi::CheckNotNull(source, "source"));
    HVM_ASSIGN_OR_RETURN(const auto given, hvm::c_abi::ReadStruct(options, "hvm_compile_options"));
    HVM_ASSIGN_OR_RETURN(const auto compile_options, hvm::ToCompileOptions(given));
    HVM_ASSIGN_OR_RETURN(auto entry, hvm::CompileCached(source, given, compile_options));
    *model = new hvm_cached_model{std::move(entry)};
    return absl::OkStatus();
  });
}

const char* hvm_cached_model_get_path(const hvm_cached_model* model) {
  return model != nullptr ? model->entry.path().c_str() : "";
}

void hvm_cached_model_free(hvm_cached_model* model) { delete model; }

hvm_error* hvm_cache_status(const char* directory, hvm_cache_info* info) {
  return hvm::c_abi::Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(hvm::c_abi::CheckNotNull(info, "info"));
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
