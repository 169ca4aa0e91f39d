// The C++17 interface of libhvm: owning wrappers of hvm.h, whose comments give the contracts.
// Failures throw hvm::Error.
//
//   hvm::Model model("model.hvm");
//   hvm::Executor executor(model);
//   hvm::Tensors outputs = executor.Run({{"ids", HVM_I64, {1, 128}, ids.data()}});
//   const auto* logits = static_cast<const float*>(outputs[0].data);
#ifndef HVM_HVM_HPP_
#define HVM_HVM_HPP_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "hvm/hvm.h"

namespace hvm {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(hvm_error_kind kind, const std::string& message)
      : std::runtime_error(message), kind_(kind) {}

  hvm_error_kind kind() const { return kind_; }

 private:
  hvm_error_kind kind_;
};

// A view of memory that someone else owns.
struct Tensor {
  std::string name;
  hvm_dtype dtype = HVM_F32;
  std::vector<int64_t> shape;
  void* data = nullptr;
  hvm_memory memory = HVM_HOST;
  // NOLINTNEXTLINE(readability-redundant-member-init): callers may leave it out with no warning.
  std::vector<int64_t> strides{};  // In elements. Empty means dense and row-major.
};

struct TensorInfo {
  std::string name;
  hvm_dtype dtype = HVM_F32;
  std::vector<int64_t> shape;     // -1 where a dimension is not constant.
  std::vector<std::string> dims;  // Each dimension as text.
};

struct SymbolInfo {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  int64_t typical = 0;
};

struct ModelOptions {
  std::string device;  // "cpu", "cuda", "cuda:N" or "auto". Empty means the file's own kind.
};

struct ExecutorOptions {
  void* stream = nullptr;
  int threads = 0;
  bool graphs = true;
};

namespace detail {

struct Free {
  void operator()(hvm_error* error) const { hvm_error_free(error); }
  void operator()(hvm_tensors* tensors) const { hvm_tensors_free(tensors); }
  void operator()(hvm_model* model) const { hvm_model_free(model); }
  void operator()(hvm_executor* executor) const { hvm_executor_free(executor); }
};

template <typename T>
using Handle = std::unique_ptr<T, Free>;

inline void Check(hvm_error* error) {
  if (error == nullptr) return;
  const Handle<hvm_error> owner(error);
  throw Error(hvm_error_get_kind(error), hvm_error_get_message(error));
}

// Describes `tensors` in `views`, whose capacity is reused from run to run.
inline const hvm_tensor* View(const std::vector<Tensor>& tensors, std::vector<hvm_tensor>& views) {
  views.clear();
  for (const Tensor& tensor : tensors) {
    if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size()) {
      throw Error(HVM_ERROR_INVALID_ARGUMENT,
                  "tensor '" + tensor.name + "' needs one stride for each dimension, or none");
    }
    views.push_back({sizeof(hvm_tensor), tensor.name.c_str(), tensor.data, tensor.dtype,
                     tensor.memory, tensor.shape.size(), tensor.shape.data(),
                     tensor.strides.empty() ? nullptr : tensor.strides.data()});
  }
  return views.data();
}

inline TensorInfo Describe(const hvm_tensor_info& info) {
  return {info.name, info.dtype, std::vector<int64_t>(info.shape, info.shape + info.rank),
          std::vector<std::string>(info.dims, info.dims + info.rank)};
}

}  // namespace detail

// Dense tensors and the memory that they point to.
class Tensors {
 public:
  Tensors() = default;
  // Takes ownership of `handle`.
  explicit Tensors(hvm_tensors* handle) : handle_(handle) {
    for (size_t i = 0; i < hvm_tensors_count(handle); ++i) {
      const hvm_tensor& tensor = *hvm_tensors_get(handle, i);
      views_.push_back({tensor.name, tensor.dtype,
                        std::vector<int64_t>(tensor.shape, tensor.shape + tensor.rank), tensor.data,
                        tensor.memory});
    }
  }

  const std::vector<Tensor>& views() const { return views_; }
  size_t size() const { return views_.size(); }
  auto begin() const { return views_.begin(); }
  auto end() const { return views_.end(); }
  const Tensor& operator[](size_t index) const { return views_.at(index); }

  const Tensor& at(const std::string& name) const {
    for (const Tensor& tensor : views_) {
      if (tensor.name == name) return tensor;
    }
    throw Error(HVM_ERROR_INVALID_ARGUMENT, "there is no tensor named '" + name + "'");
  }

 private:
  detail::Handle<hvm_tensors> handle_;
  std::vector<Tensor> views_;
};

// Immutable: share one between threads.
class Model {
 public:
  explicit Model(const std::string& path, const ModelOptions& options = {}) {
    hvm_model_options raw = {};
    raw.struct_size = sizeof(raw);
    raw.device = options.device.empty() ? nullptr : options.device.c_str();
    hvm_model* handle = nullptr;
    detail::Check(hvm_model_load(path.c_str(), &raw, &handle));
    handle_.reset(handle);
  }
  // Takes ownership of `handle`.
  explicit Model(hvm_model* handle) : handle_(handle) {}

  hvm_model* handle() const { return handle_.get(); }
  std::string device() const { return hvm_model_device(handle()); }
  std::string target() const { return hvm_model_target(handle()); }

  std::vector<TensorInfo> inputs() const {
    std::vector<TensorInfo> infos(hvm_model_input_count(handle()));
    for (size_t i = 0; i < infos.size(); ++i) {
      infos[i] = detail::Describe(*hvm_model_input(handle(), i));
    }
    return infos;
  }

  std::vector<TensorInfo> outputs() const {
    std::vector<TensorInfo> infos(hvm_model_output_count(handle()));
    for (size_t i = 0; i < infos.size(); ++i) {
      infos[i] = detail::Describe(*hvm_model_output(handle(), i));
    }
    return infos;
  }

  std::vector<SymbolInfo> symbols() const {
    std::vector<SymbolInfo> infos(hvm_model_symbol_count(handle()));
    for (size_t i = 0; i < infos.size(); ++i) {
      const hvm_symbol_info& symbol = *hvm_model_symbol(handle(), i);
      infos[i] = {symbol.name, symbol.min, symbol.max, symbol.typical};
    }
    return infos;
  }

  // Dense copies of `tensors` in new host or device memory.
  Tensors Copy(const std::vector<Tensor>& tensors, hvm_memory memory) const {
    std::vector<hvm_tensor> views;
    hvm_tensors* copies = nullptr;
    detail::Check(hvm_model_copy_tensors(handle(), detail::View(tensors, views), tensors.size(),
                                         memory, &copies));
    return Tensors(copies);
  }

 private:
  detail::Handle<hvm_model> handle_;
};

// For one thread at a time.
class Executor {
 public:
  explicit Executor(const Model& model, const ExecutorOptions& options = {}) {
    hvm_executor_options raw = {};
    raw.struct_size = sizeof(raw);
    raw.stream = options.stream;
    raw.threads = options.threads;
    raw.disable_graphs = options.graphs ? 0 : 1;
    hvm_executor* handle = nullptr;
    detail::Check(hvm_executor_create(model.handle(), &raw, &handle));
    handle_.reset(handle);
  }

  hvm_executor* handle() const { return handle_.get(); }

  // The outputs' names, types and shapes, with no data.
  Tensors OutputShapes(const std::vector<Tensor>& inputs) {
    hvm_tensors* outputs = nullptr;
    detail::Check(hvm_executor_output_shapes(handle(), detail::View(inputs, inputs_), inputs.size(),
                                             &outputs));
    return Tensors(outputs);
  }

  Tensors Run(const std::vector<Tensor>& inputs, hvm_memory memory = HVM_HOST) {
    hvm_tensors* outputs = nullptr;
    detail::Check(
        hvm_executor_run(handle(), detail::View(inputs, inputs_), inputs.size(), memory, &outputs));
    return Tensors(outputs);
  }

  void RunInto(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    detail::Check(hvm_executor_run_into(handle(), detail::View(inputs, inputs_), inputs.size(),
                                        detail::View(outputs, outputs_), outputs.size()));
  }

  [[nodiscard]] Tensors Enqueue(const std::vector<Tensor>& inputs, hvm_memory memory) {
    hvm_tensors* outputs = nullptr;
    detail::Check(hvm_executor_enqueue(handle(), detail::View(inputs, inputs_), inputs.size(),
                                       memory, &outputs));
    return Tensors(outputs);
  }

  void EnqueueInto(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    detail::Check(hvm_executor_enqueue_into(handle(), detail::View(inputs, inputs_), inputs.size(),
                                            detail::View(outputs, outputs_), outputs.size()));
  }

  void Wait() const { detail::Check(hvm_executor_wait(handle())); }

  // Whether all enqueued runs are over.
  bool Poll() const {
    int32_t done = 0;
    detail::Check(hvm_executor_poll(handle(), &done));
    return done != 0;
  }

 private:
  detail::Handle<hvm_executor> handle_;
  std::vector<hvm_tensor> inputs_;
  std::vector<hvm_tensor> outputs_;
};

// The target that suits GPU number `index` best, such as "sm_90a". Throws if there is no such GPU.
inline std::string GpuTarget(int index = 0) {
  std::array<char, 32> target = {};
  detail::Check(hvm_gpu_target(index, target.data(), target.size()));
  return target.data();
}

}  // namespace v1
}  // namespace hvm

#endif  // HVM_HVM_HPP_
