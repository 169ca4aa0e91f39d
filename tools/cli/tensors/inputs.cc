#include "tools/cli/tensors/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/errors.h"
#include "tools/cli/tensors/array_files.h"

namespace hvm::cli {
namespace {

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

schema::Signature InputSignature(const Model& model) {
  schema::Signature signature;
  for (const TensorInfo& input : model.inputs()) {
    signature.inputs.push_back({input.name, static_cast<DType>(input.dtype)});
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      signature.inputs.back().shape.push_back({input.shape[axis], input.dims[axis]});
    }
  }
  for (const SymbolInfo& symbol : model.symbols()) {
    signature.symbols.push_back({symbol.name, symbol.min, symbol.max, symbol.typical});
  }
  return signature;
}

absl::StatusOr<Array> Sample(DType dtype, const Shape& shape, std::mt19937& random) {
  HVM_ASSIGN_OR_RETURN(Array array, Zeros(dtype, shape));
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
  const schema::Signature signature = InputSignature(model);
  HVM_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, InputShapes(signature, dims));
  std::mt19937 random;
  NamedArrays inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const schema::TensorSpec& input = signature.inputs[i];
    HVM_ASSIGN_OR_RETURN(Array array, Sample(input.dtype, shapes[i], random));
    absl::FPrintF(stderr, "Input '%s' is a sample: %s.\n", input.name, TypeText(array));
    inputs.push_back({input.name, std::move(array)});
  }
  return inputs;
}

}  // namespace hvm::cli
