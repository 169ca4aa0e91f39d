#include "tools/cli/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schema/status.h"
#include "tools/cli/array_files.h"
#include "tools/cli/errors.h"

namespace hvm::cli {
namespace {

using Sizes = std::map<std::string, int64_t>;

// Names and paths may both contain '=', so the model's names and the file system decide.
std::optional<std::string> NameIn(const std::string& argument,
                                  const std::vector<TensorInfo>& declared) {
  for (const TensorInfo& input : declared) {
    if (argument.starts_with(input.name + "=")) return input.name;
  }
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || access(argument.c_str(), F_OK) == 0) return std::nullopt;
  return argument.substr(0, equals);
}

absl::StatusOr<NamedArrays> ReadArgument(const std::string& argument,
                                         const std::vector<TensorInfo>& declared) {
  const std::optional<std::string> name = NameIn(argument, declared);
  if (!name) return ReadNpz(argument);
  HVM_ASSIGN_OR_RETURN(Array array, ReadNpy(argument.substr(name->size() + 1)));
  NamedArrays arrays;
  arrays.push_back({*name, std::move(array)});
  return arrays;
}

absl::Status ConvertToDeclaredType(NamedArray& input, const std::vector<TensorInfo>& declared) {
  const auto info = std::ranges::find(declared, input.name, &TensorInfo::name);
  if (info == declared.end()) return absl::OkStatus();
  const DType from = input.array.dtype;
  const auto to = static_cast<DType>(info->dtype);
  if (from == to) return absl::OkStatus();
  HVM_ASSIGN_OR_RETURN(
      input.array, InContext(absl::StrCat("input '", input.name, "'"), Convert(input.array, to)));
  absl::FPrintF(stderr, "Converted input '%s' from %s to %s.\n", input.name, Name(from), Name(to));
  return absl::OkStatus();
}

absl::StatusOr<Sizes> SymbolSizes(const Model& model, const std::vector<DimRange>& dims) {
  const std::vector<SymbolInfo> symbols = model.symbols();
  Sizes sizes;
  for (const SymbolInfo& symbol : symbols) sizes[symbol.name] = symbol.typical;
  for (const DimRange& dim : dims) {
    const auto symbol = std::ranges::find(symbols, dim.name, &SymbolInfo::name);
    if (symbol == symbols.end()) {
      const std::string known = absl::StrJoin(
          symbols, ", ", [](std::string* text, const SymbolInfo& each) { *text += each.name; });
      return absl::InvalidArgumentError(absl::StrFormat(
          "the model has no dimension '%s'; it has %s", dim.name, known.empty() ? "none" : known));
    }
    if (dim.min < symbol->min || dim.min > symbol->max) {
      return absl::InvalidArgumentError(
          absl::StrFormat("dimension '%s' is %d, but the model was compiled for %d to %d", dim.name,
                          dim.min, symbol->min, symbol->max));
    }
    sizes[dim.name] = dim.min;
  }
  return sizes;
}

// The value of a symbol, or of a sum of symbols and numbers such as "past + length".
std::optional<int64_t> Evaluate(const std::string& dim, const Sizes& sizes) {
  if (sizes.contains(dim)) return sizes.at(dim);
  int64_t sum = 0;
  for (const absl::string_view term : absl::StrSplit(dim, " + ")) {
    int64_t value = 0;
    if (const auto symbol = sizes.find(std::string(term)); symbol != sizes.end()) {
      value = symbol->second;
    } else if (!absl::SimpleAtoi(term, &value)) {
      return std::nullopt;
    }
    if (__builtin_add_overflow(sum, value, &sum)) return std::nullopt;
  }
  return sum;
}

absl::StatusOr<Array> Sample(const TensorInfo& input, const Sizes& sizes, std::mt19937& random) {
  std::vector<int64_t> shape;
  for (const std::string& dim : input.dims) {
    const std::optional<int64_t> size = Evaluate(dim, sizes);
    if (!size) {
      return absl::InvalidArgumentError(
          absl::StrFormat("no sample can be made with the dimension '%s'; use --input", dim));
    }
    shape.push_back(*size);
  }
  HVM_ASSIGN_OR_RETURN(Array array, Zeros(static_cast<DType>(input.dtype), std::move(shape)));
  std::normal_distribution<float> real;
  std::uniform_int_distribution<int> whole(0, array.dtype == DType::kU8 ? UINT8_MAX : 1);
  for (int64_t i = 0; i < array.size(); ++i) {
    SetElement(array, i, IsFloat(array.dtype) ? real(random) : static_cast<float>(whole(random)));
  }
  return array;
}

}  // namespace

absl::StatusOr<NamedArrays> ReadInputs(const Model& model,
                                       const std::vector<std::string>& arguments) {
  const std::vector<TensorInfo> declared = model.inputs();
  NamedArrays inputs;
  for (const std::string& argument : arguments) {
    HVM_ASSIGN_OR_RETURN(NamedArrays arrays, ReadArgument(argument, declared));
    for (NamedArray& input : arrays) {
      if (Find(inputs, input.name) != nullptr) {
        return absl::InvalidArgumentError(
            absl::StrFormat("input '%s' is given a second time by %s", input.name, argument));
      }
      HVM_RETURN_IF_ERROR(ConvertToDeclaredType(input, declared));
      inputs.push_back(std::move(input));
    }
  }
  return inputs;
}

absl::StatusOr<NamedArrays> SampleInputs(const Model& model, const std::vector<DimRange>& dims) {
  HVM_ASSIGN_OR_RETURN(const Sizes sizes, SymbolSizes(model, dims));
  std::mt19937 random;
  NamedArrays inputs;
  for (const TensorInfo& input : model.inputs()) {
    HVM_ASSIGN_OR_RETURN(Array array, InContext(absl::StrCat("input '", input.name, "'"),
                                                Sample(input, sizes, random)));
    absl::FPrintF(stderr, "Input '%s' is a sample: %s.\n", input.name, TypeText(array));
    inputs.push_back({input.name, std::move(array)});
  }
  return inputs;
}

}  // namespace hvm::cli
