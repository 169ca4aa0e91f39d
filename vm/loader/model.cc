#include "vm/loader/model.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "schema/base/status.h"
#include "schema/encoder_signature.h"
#include "vm/device/cpu/cpu_device.h"
#include "vm/device/transfer.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

absl::StatusOr<std::unique_ptr<Device>> LoadDevice(const schema::Container& container,
                                                   const LoadOptions& options) {
  const auto is_cpu = [](const schema::Program& program) { return program.target == "cpu"; };
  const bool only_cpu = std::ranges::all_of(container.manifest().programs, is_cpu);
  const bool has_cpu = std::ranges::any_of(container.manifest().programs, is_cpu);
  const std::string& name = options.device;

  if (name == "cpu" || (only_cpu && (name.empty() || name == "auto"))) return cpu::Load(container);
  int index = 0;
  if (!name.empty() && name != "auto" && name != "cuda" &&
      !(name.starts_with("cuda:") && absl::SimpleAtoi(name.substr(5), &index) && index >= 0)) {
    return Invalid("the device '", name, "' is unknown; use cpu, cuda, cuda:N or auto");
  }
  if (only_cpu) {
    return Unsupported("it has only a cpu program; compile it with a GPU's --target, as in sm_90a");
  }
  auto gpu = cuda::Load(container, options.driver, index);
  if (name == "auto" && has_cpu && absl::IsFailedPrecondition(gpu.status())) {
    return cpu::Load(container);
  }
  return gpu;
}

absl::StatusOr<schema::LanguageModel> ReadLanguageModel(const std::string& description,
                                                        const schema::Signature& signature) {
  HVM_ASSIGN_OR_RETURN(schema::LanguageModel model, schema::DecodeLanguageModel(description));
  if (model.kind == schema::LanguageModel::Kind::kEncoder) {
    HVM_RETURN_IF_ERROR(schema::encoder::CheckSignature(signature, model));
  }
  return model;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(const std::string& path,
                                                         const LoadOptions& options) {
  HVM_ASSIGN_OR_RETURN(schema::Container container, schema::Container::Open(path));
  const std::shared_ptr<Model> model(new Model(std::move(container)));
  auto device = LoadDevice(model->container_, options);
  // The container's own errors name the file.
  if (absl::IsDataLoss(device.status())) return device.status();
  if (!device.ok()) return Prefixed("cannot run " + path, device.status());
  model->device_ = *std::move(device);
  HVM_RETURN_IF_ERROR(model->container_.Detach());
  // Only now: a later kind of model is refused above, for the feature that it lists.
  HVM_ASSIGN_OR_RETURN(const auto description, model->ReadAsset(schema::kLanguageModelAsset));
  if (description) {
    auto decoded = ReadLanguageModel(*description, model->signature());
    if (!decoded.ok()) return Prefixed(path + " is malformed", decoded.status());
    model->language_model_ = *std::move(decoded);
  }
  return model;
}

std::shared_ptr<const Model> Model::Watched(const std::shared_ptr<const Model>& model,
                                            Watcher& watcher) {
  auto watched = std::make_shared<Model>(*model);
  watched->device_ = {model, &model->device()};  // The device refers to the original's manifest.
  watched->watcher_ = &watcher;
  return watched;
}

absl::StatusOr<std::optional<std::string>> Model::ReadAsset(const std::string& name) const {
  const std::vector<schema::Asset>& assets = container_.manifest().assets;
  const auto found = std::ranges::find(assets, name, &schema::Asset::name);
  if (found == assets.end()) return std::nullopt;
  return container_.Read(found->data);
}

absl::Status Model::CheckData(const TensorView& tensor) const {
  if (tensor.bytes() == 0) return absl::OkStatus();
  if (tensor.data == nullptr) return Invalid("tensor '", tensor.name, "' has no data");
  if (tensor.memory == MemoryKind::kHost) return absl::OkStatus();
  HVM_ASSIGN_OR_RETURN(const bool is_reachable, device_->CanAddress(tensor.data));
  if (!is_reachable) {
    return Invalid("tensor '", tensor.name, "' is marked HVM_DEVICE, but ", device_->name(),
                   " cannot reach its data; mark host memory HVM_HOST");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<OwnedTensor>> Model::Copy(std::span<const TensorView> tensors,
                                                     MemoryKind memory) const {
  std::vector<OwnedTensor> copies;
  for (const TensorView& tensor : tensors) {
    HVM_RETURN_IF_ERROR(CheckData(tensor));
    copies.push_back(
        {tensor.name, tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}, nullptr, memory});
    HVM_RETURN_IF_ERROR(AllocateData(*device_, copies.back()));
  }
  HVM_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device_->NewQueue({.threads = 1}));
  Transfer transfer(*device_, *queue);
  absl::Status status;
  for (size_t i = 0; i < tensors.size() && status.ok(); ++i) {
    status = transfer.Gather(tensors[i], copies[i].data.get());
  }
  status.Update(queue->Synchronize());
  HVM_RETURN_IF_ERROR(status);
  return copies;
}

}  // namespace hvm::vm
