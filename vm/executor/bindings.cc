#include "vm/executor/bindings.h"

#include <algorithm>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/executor/matching.h"

namespace hvm::vm {
namespace {

bool RepeatsElements(const TensorView& tensor) {
  if (tensor.IsDense()) return false;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] == 0) return true;
  }
  return false;
}

}  // namespace

Bindings::Bindings(const Model& model, const schema::Signature& signature, Queue& queue,
                   const Arena& arena, Arena& staging, int32_t* status)
    : model_(model),
      signature_(signature),
      staging_(staging),
      transfer_(model.device(), queue),
      known_on_device_(signature_.inputs.size() + signature_.outputs.size()) {
  bases_.resize(kFirstCallerSlot + known_on_device_.size());
  bases_[kArenaSlot] = reinterpret_cast<int64_t>(arena.base());
  bases_[kStatusSlot] = reinterpret_cast<int64_t>(status);
}

absl::Status Bindings::SetInputs(std::span<const TensorView> inputs) {
  HVM_RETURN_IF_ERROR(MatchByName("input", signature_.inputs, inputs, matches_));
  HVM_RETURN_IF_ERROR(CheckNoneMissing(signature_.inputs, matches_));
  inputs_.clear();
  input_dims_.clear();
  for (const TensorView* input : matches_) {
    inputs_.push_back(*input);
    input_dims_.insert(input_dims_.end(), input->shape.begin(), input->shape.end());
  }
  return absl::OkStatus();
}

absl::Status Bindings::SetDestination(const Destination& destination) {
  HVM_RETURN_IF_ERROR(MatchByName("output", signature_.outputs, destination.given, matches_));
  for (size_t i = 0; i < inputs_.size(); ++i) HVM_RETURN_IF_ERROR(CheckData(inputs_[i], i));
  for (size_t i = 0; i < matches_.size(); ++i) {
    if (matches_[i] == nullptr) continue;
    HVM_RETURN_IF_ERROR(CheckData(*matches_[i], inputs_.size() + i));
    if (RepeatsElements(*matches_[i])) {
      return Invalid("output '", matches_[i]->name,
                     "' has a stride of 0, so its elements share memory");
    }
  }
  destination_ = destination;
  if (destination.created != nullptr) destination.created->resize(signature_.outputs.size());
  staged_outputs_.clear();
  staged_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status Bindings::PlaceOutput(size_t index, std::span<const int64_t> shape) {
  const schema::TensorSpec& spec = signature_.outputs[index];
  const size_t position = inputs_.size() + index;
  TensorView tensor = {.dtype = spec.dtype, .shape = shape};
  if (destination_.created != nullptr) {
    OwnedTensor& created = (*destination_.created)[index];
    created = {spec.name, spec.dtype, {shape.begin(), shape.end()}, nullptr, destination_.memory};
    HVM_RETURN_IF_ERROR(AllocateData(model_.device(), created));
    tensor = created.view();
  } else if (matches_[index] != nullptr) {
    tensor = *matches_[index];
    if (!std::ranges::equal(tensor.shape, shape)) {
      return Invalid("output '", spec.name, "' is ", TypeString(tensor.dtype, tensor.shape),
                     ", but these inputs give ", TypeString(spec.dtype, shape));
    }
  }
  const bool is_wanted = tensor.data != nullptr;
  if (is_wanted && IsUsableInPlace(tensor) &&
      (destination_.may_overwrite_inputs || !OverlapsAnInput(tensor))) {
    SetBase(position, tensor.data);
    return absl::OkStatus();
  }
  HVM_ASSIGN_OR_RETURN(std::byte * stand_in, Stage(tensor.bytes()));
  if (is_wanted) staged_outputs_.push_back({stand_in, tensor});
  SetBase(position, stand_in);
  return absl::OkStatus();
}

absl::Status Bindings::PlaceInputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    std::byte* data = inputs_[i].data;
    if (!IsUsableInPlace(inputs_[i])) {
      HVM_ASSIGN_OR_RETURN(data, Stage(inputs_[i].bytes()));
      HVM_RETURN_IF_ERROR(transfer_.Gather(inputs_[i], data));
    }
    SetBase(i, data);
  }
  return absl::OkStatus();
}

absl::Status Bindings::CopyOutputs() {
  for (const StagedOutput& output : staged_outputs_) {
    HVM_RETURN_IF_ERROR(transfer_.Scatter(output.data, output.destination));
  }
  return absl::OkStatus();
}

absl::Status Bindings::CheckData(const TensorView& tensor, size_t position) {
  if (tensor.data != nullptr && tensor.data == known_on_device_[position]) return absl::OkStatus();
  HVM_RETURN_IF_ERROR(model_.CheckData(tensor));
  if (tensor.memory == MemoryKind::kDevice && tensor.bytes() > 0) {
    known_on_device_[position] = tensor.data;
  }
  return absl::OkStatus();
}

// An empty tensor's pointer may be anything, so it too gets a stand-in.
bool Bindings::IsUsableInPlace(const TensorView& tensor) const {
  return (tensor.memory == MemoryKind::kDevice || model_.device().is_host()) &&
         reinterpret_cast<uintptr_t>(tensor.data) % kKernelAlignment == 0 && tensor.IsDense() &&
         tensor.bytes() > 0;
}

bool Bindings::OverlapsAnInput(const TensorView& tensor) const {
  const std::span<const std::byte> written = tensor.Extent();
  return std::ranges::any_of(inputs_, [&](const TensorView& input) {
    const std::span<const std::byte> read = input.Extent();
    return std::less()(read.data(), written.data() + written.size()) &&
           std::less()(written.data(), read.data() + read.size());
  });
}

absl::StatusOr<std::byte*> Bindings::Stage(int64_t bytes) {
  const int64_t end = staged_bytes_ + AlignUp(std::max<int64_t>(bytes, 1), kArenaAlignment);
  HVM_RETURN_IF_ERROR(staging_.Grow(end));
  return staging_.base() + std::exchange(staged_bytes_, end);
}

void Bindings::SetBase(size_t position, const std::byte* data) {
  bases_[kFirstCallerSlot + position] = reinterpret_cast<int64_t>(data);
}

}  // namespace hvm::vm
