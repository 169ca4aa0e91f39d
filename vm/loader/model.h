// A verified file with one of its programs loaded on a device. It is immutable, and no longer
// needs the file.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/container.h"
#include "schema/language_model.h"
#include "schema/program.h"
#include "vm/device/cuda/cuda_device.h"
#include "vm/device/device.h"
#include "vm/tensor.h"

namespace hvm::vm {

class Watcher;

struct LoadOptions {
  std::string device;  // As in hvm_model_options, with empty for NULL.
  std::string driver = cuda::kDriverLibrary;
};

class Model {
 public:
  static absl::StatusOr<std::shared_ptr<const Model>> Load(const std::string& path,
                                                           const LoadOptions& options);

  // The same weights and kernels, but every run goes through `watcher`, which must outlive it.
  static std::shared_ptr<const Model> Watched(const std::shared_ptr<const Model>& model,
                                              Watcher& watcher);

  // It has every segment but the weights.
  const schema::Container& container() const { return container_; }
  Watcher* watcher() const { return watcher_; }
  const Device& device() const { return *device_; }
  const schema::Program& program() const { return device_->program(); }
  const schema::Signature& signature() const { return program().functions.front().signature; }

  // Empty for a model that takes tensors.
  const std::optional<schema::LanguageModel>& language_model() const { return language_model_; }
  // Empty if the file has no such asset.
  absl::StatusOr<std::optional<std::string>> ReadAsset(const std::string& name) const;

  // Fails for data that is missing, or that is not in the memory that the tensor claims.
  absl::Status CheckData(const TensorView& tensor) const;

  // Dense copies in new memory, complete on return.
  absl::StatusOr<std::vector<OwnedTensor>> Copy(std::span<const TensorView> tensors,
                                                MemoryKind memory) const;

 private:
  explicit Model(schema::Container container) : container_(std::move(container)) {}

  schema::Container container_;
  std::optional<schema::LanguageModel> language_model_;
  std::shared_ptr<const Device> device_;
  Watcher* watcher_ = nullptr;
};

}  // namespace hvm::vm
