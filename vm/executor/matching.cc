#include "vm/executor/matching.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

void AppendSpec(std::string& list, const schema::TensorSpec& spec) {
  absl::StrAppend(&list, list.empty() ? "'" : ", '", spec.name, "' (", TypeString(spec), ")");
}

absl::Status CheckType(const char* role, const schema::TensorSpec& spec, const TensorView& tensor) {
  const auto mismatch = [&](const std::string& difference) {
    return Invalid(role, " '", spec.name, "' has the wrong ", difference, ": it is ",
                   TypeString(tensor.dtype, tensor.shape), ", but the model needs ",
                   TypeString(spec));
  };
  if (tensor.dtype != spec.dtype) return mismatch("type");
  // A run may omit an output's leading axes of size 1, and checks its shape then.
  const bool may_omit =
      std::string_view(role) == "output" && tensor.shape.size() < spec.shape.size() &&
      std::ranges::any_of(spec.shape, [](const schema::Dim& dim) { return dim.size < 0; });
  if (may_omit) return absl::OkStatus();
  if (tensor.shape.size() != spec.shape.size()) return mismatch("rank");
  for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
    if (spec.shape[axis].size >= 0 && spec.shape[axis].size != tensor.shape[axis]) {
      return mismatch(absl::StrCat("size along axis ", axis));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MatchByName(const char* role, const std::vector<schema::TensorSpec>& specs,
                         std::span<const TensorView> tensors,
                         std::vector<const TensorView*>& matches) {
  matches.assign(specs.size(), nullptr);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorView& tensor = tensors[i];
    // Callers mostly keep the model's order, which saves the search.
    size_t index = i;
    if (index >= specs.size() || specs[index].name != tensor.name) {
      index = std::ranges::find(specs, tensor.name, &schema::TensorSpec::name) - specs.begin();
    }
    if (index == specs.size()) {
      std::string known;
      for (const schema::TensorSpec& spec : specs) AppendSpec(known, spec);
      return Invalid("the model has no ", role, " '", tensor.name, "'; it has ",
                     known.empty() ? "none" : known);
    }
    if (matches[index] != nullptr) return Invalid(role, " '", tensor.name, "' is given twice");
    HVM_RETURN_IF_ERROR(CheckType(role, specs[index], tensor));
    matches[index] = &tensor;
  }
  return absl::OkStatus();
}

absl::Status CheckNoneMissing(const std::vector<schema::TensorSpec>& inputs,
                              const std::vector<const TensorView*>& matches) {
  std::string missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (matches[i] == nullptr) AppendSpec(missing, inputs[i]);
  }
  return missing.empty() ? absl::OkStatus() : Invalid("an input is missing: ", missing);
}

}  // namespace hvm::vm
