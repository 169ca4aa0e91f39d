// What lies behind the opaque handles of hvm.h.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "hvm/hvm.h"
#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/cancellation.h"
#include "vm/loader/model.h"
#include "vm/process.h"
#include "vm/tensor.h"

struct hvm_tensors {
  std::vector<hvm::vm::OwnedTensor> owned;
  std::vector<hvm_tensor> views;
};

struct hvm_canceller {
  hvm::vm::Cancellation cancellation = hvm::vm::Cancellation::New();
};

struct hvm_model {
  // What an hvm_tensor_info points to.
  struct Shape {
    std::vector<int64_t> sizes;
    std::vector<std::string> texts;
    std::vector<const char*> text_pointers;
  };

  std::shared_ptr<const hvm::vm::Model> model;
  std::vector<std::unique_ptr<Shape>> shapes;
  std::vector<hvm_tensor_info> inputs;
  std::vector<hvm_tensor_info> outputs;
  std::vector<hvm_symbol_info> symbols;
  hvm::vm::HomeProcess home;
};

namespace hvm::vm {

struct ExecutorOptions;

// hvm_model_load, with the choice of a driver.
absl::StatusOr<hvm_model*> LoadModel(const std::string& path, const LoadOptions& options);

hvm_model* NewModel(std::shared_ptr<const Model> model);
hvm_tensors* NewTensors(std::vector<OwnedTensor> tensors);

// These check what the caller gave. A forked child may use a model on the CPU, but no other.
absl::Status CheckModel(const hvm_model* model);
absl::StatusOr<MemoryKind> ReadMemoryKind(hvm_memory memory);
absl::Status CheckThreads(int32_t threads);
absl::StatusOr<ExecutorOptions> ReadExecutorOptions(const hvm_executor_options* options);
absl::Status ReadTensors(const hvm_tensor* tensors, size_t count, std::vector<TensorView>& views);

inline Cancellation ReadCanceller(const hvm_canceller* canceller) {
  return canceller == nullptr ? Cancellation() : canceller->cancellation;
}

inline std::optional<std::string_view> ReadString(const hvm_string& text) {
  if (text.data == nullptr) return std::nullopt;
  return std::string_view(text.data, text.size);
}

template <typename T>
absl::StatusOr<std::span<const T>> ReadArray(const T* data, size_t count, const char* name) {
  if (count > 0) HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(data, name));
  return std::span(data, count);
}

}  // namespace hvm::vm
