#include "vm/interpreter/symbols.h"

#include "vm/errors.h"

namespace hvm::vm {

void Symbols::Reset(std::span<const TensorView> inputs) {
  inputs_ = inputs;
  bindings_.assign(signature_.symbols.size(), std::nullopt);
}

absl::Status Symbols::Bind(int64_t symbol, int64_t value, int64_t input, int64_t axis) {
  const schema::Symbol& declared = signature_.symbols[symbol];
  std::optional<Binding>& earlier = bindings_[symbol];
  if (earlier && earlier->value != value) {
    return Invalid("the inputs disagree on ", declared.name, ": it is ", earlier->value, " by ",
                   Place(earlier->input, earlier->axis), " but ", value, " by ",
                   Place(input, axis));
  }
  if (value < declared.min || value > declared.max) {
    const std::string range = declared.max == schema::Symbol().max
                                  ? absl::StrCat(declared.min, " or more")
                                  : absl::StrCat(declared.min, " to ", declared.max);
    return Invalid(declared.name, " is ", value, " by ", Place(input, axis),
                   ", but the model was compiled for ", range,
                   "; change the input, or compile with a wider --dim");
  }
  if (!earlier) earlier = {value, input, axis};
  return absl::OkStatus();
}

absl::Status Symbols::CheckDim(int64_t input, int64_t axis, int64_t value) const {
  if (inputs_[input].shape[axis] == value) return absl::OkStatus();
  return Invalid(Place(input, axis), " must be ", ToString(signature_.inputs[input].shape[axis]),
                 ", which is ", value, Describe());
}

std::string Symbols::Describe() const {
  std::string text;
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if (const std::optional<Binding>& binding = bindings_[i]) {
      absl::StrAppend(&text, text.empty() ? " (with " : ", ", signature_.symbols[i].name, " = ",
                      binding->value);
    }
  }
  return text.empty() ? text : text + ")";
}

std::string Symbols::Place(int64_t input, int64_t axis) const {
  const TensorView& tensor = inputs_[input];
  return absl::StrCat("axis ", axis, " of input '", tensor.name, "' (",
                      TypeString(tensor.dtype, tensor.shape), ")");
}

}  // namespace hvm::vm
