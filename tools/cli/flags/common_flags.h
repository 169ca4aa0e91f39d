// What the flags of several commands are made of.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "tools/cli/tensors/dims.h"

namespace hvm::cli {

// The headings in --help of the flags that suit only one kind of model.
inline constexpr const char* kForTensors = "For tensors";
inline constexpr const char* kForDecoders = "For decoders";
inline constexpr const char* kForEncoders = "For encoders";
inline constexpr const char* kForSources = "For a model that is not compiled yet";

enum class DimForm : uint8_t { kSize, kRange };

// An unset shell variable must not turn a flag off.
inline CLI::Validator NotEmpty() {
  return {[](const std::string& text) { return text.empty() ? "the path is empty" : ""; }, ""};
}

inline CLI::Option* AddDims(CLI::App& command, std::vector<DimRange>& dims, DimForm form) {
  const auto store = [&dims, form](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const absl::StatusOr<DimRange> dim = ParseDim(text);
      if (!dim.ok()) throw CLI::ValidationError("--dim", std::string(dim.status().message()));
      if (form == DimForm::kSize && dim->min != dim->max) {
        throw CLI::ValidationError("--dim", "found the range '" + text + "'; expected NAME=N");
      }
      for (const DimRange& earlier : dims) {
        if (earlier.name != dim->name) continue;
        throw CLI::ValidationError("--dim", "'" + dim->name + "' is given twice");
      }
      dims.push_back(*dim);
    }
  };
  return command.add_option_function<std::vector<std::string>>("--dim", store)
      ->allow_extra_args(false)
      ->option_text(form == DimForm::kSize ? "NAME=N" : "NAME=N|MIN:MAX[:TYPICAL]");
}

// The name of one of the group's flags that was given, or nothing.
inline std::string GivenFlag(const CLI::App& command, const std::string& group) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() == group && option->count() > 0) return option->get_name();
  }
  return "";
}

}  // namespace hvm::cli
