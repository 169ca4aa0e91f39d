#include <cstdlib>
#include <utility>

#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/api/handles.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

hvm_tensor_info Describe(const schema::TensorSpec& spec, hvm_model& owner) {
  hvm_model::Shape& shape = *owner.shapes.emplace_back(std::make_unique<hvm_model::Shape>());
  for (const schema::Dim& dim : spec.shape) {
    shape.sizes.push_back(dim.size);
    shape.texts.push_back(ToString(dim));
  }
  for (const std::string& text : shape.texts) shape.text_pointers.push_back(text.c_str());
  return {.struct_size = sizeof(hvm_tensor_info),
          .name = spec.name.c_str(),
          .dtype = static_cast<hvm_dtype>(spec.dtype),
          .rank = spec.shape.size(),
          .shape = shape.sizes.data(),
          .dims = shape.text_pointers.data()};
}

template <typename Info>
const Info* At(const std::vector<Info>& infos, size_t index) {
  return index < infos.size() ? &infos[index] : nullptr;
}

}  // namespace

absl::StatusOr<hvm_model*> LoadModel(const std::string& path, const LoadOptions& options) {
  HVM_ASSIGN_OR_RETURN(std::shared_ptr<const Model> model, Model::Load(path, options));
  return NewModel(std::move(model));
}

absl::Status CheckModel(const hvm_model* model) {
  HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(model, "model"));
  return model->model->device().is_host() ? absl::OkStatus() : model->home.Check("model");
}

hvm_model* NewModel(std::shared_ptr<const Model> model) {
  auto handle = std::make_unique<hvm_model>();
  handle->model = std::move(model);
  const schema::Signature& signature = handle->model->signature();
  for (const auto& spec : signature.inputs) handle->inputs.push_back(Describe(spec, *handle));
  for (const auto& spec : signature.outputs) handle->outputs.push_back(Describe(spec, *handle));
  for (const schema::Symbol& symbol : signature.symbols) {
    handle->symbols.push_back(
        {sizeof(hvm_symbol_info), symbol.name.c_str(), symbol.min, symbol.max, symbol.typical});
  }
  return handle.release();
}

}  // namespace hvm::vm

namespace vm = hvm::vm;
using hvm::c_abi::CheckNotNull;
using hvm::c_abi::Guarded;

const char* hvm_version() { return HVM_VERSION_STRING; }

hvm_error_kind hvm_error_get_kind(const hvm_error* error) { return error->kind; }
const char* hvm_error_get_message(const hvm_error* error) { return error->message; }

void hvm_error_free(hvm_error* error) {
  if (error != nullptr && error->is_allocated) std::free(error);
}

hvm_error* hvm_model_load(const char* path, const hvm_model_options* options, hvm_model** model) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(path, "path"));
    HVM_RETURN_IF_ERROR(CheckNotNull(model, "model"));
    HVM_ASSIGN_OR_RETURN(const auto given, hvm::c_abi::ReadStruct(options, "hvm_model_options"));
    const std::string device = given.device == nullptr ? "" : given.device;
    HVM_ASSIGN_OR_RETURN(*model, vm::LoadModel(path, {.device = device}));
    return absl::OkStatus();
  });
}

void hvm_model_free(hvm_model* model) {
  if (model != nullptr && (model->model->device().is_host() || model->home.is_current()))
    delete model;
}

hvm_model_kind hvm_model_get_kind(const hvm_model* model) {
  const auto& language = model->model->language_model();
  if (!language) return HVM_MODEL_TENSORS;
  const bool is_decoder = language->kind == hvm::schema::LanguageModel::Kind::kDecoder;
  return is_decoder ? HVM_MODEL_DECODER : HVM_MODEL_ENCODER;
}

const char* hvm_model_device(const hvm_model* model) {
  return model->model->device().name().c_str();
}

const char* hvm_model_target(const hvm_model* model) {
  return model->model->program().target.c_str();
}

size_t hvm_model_input_count(const hvm_model* model) { return model->inputs.size(); }
size_t hvm_model_output_count(const hvm_model* model) { return model->outputs.size(); }
size_t hvm_model_symbol_count(const hvm_model* model) { return model->symbols.size(); }

const hvm_tensor_info* hvm_model_input(const hvm_model* model, size_t index) {
  return vm::At(model->inputs, index);
}

const hvm_tensor_info* hvm_model_output(const hvm_model* model, size_t index) {
  return vm::At(model->outputs, index);
}

const hvm_symbol_info* hvm_model_symbol(const hvm_model* model, size_t index) {
  return vm::At(model->symbols, index);
}

hvm_error* hvm_model_copy_tensors(const hvm_model* model, const hvm_tensor* tensors, size_t count,
                                  hvm_memory memory, hvm_tensors** copies) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(vm::CheckModel(model));
    HVM_RETURN_IF_ERROR(CheckNotNull(copies, "copies"));
    std::vector<vm::TensorView> views;
    HVM_RETURN_IF_ERROR(vm::ReadTensors(tensors, count, views));
    HVM_ASSIGN_OR_RETURN(const vm::MemoryKind kind, vm::ReadMemoryKind(memory));
    HVM_ASSIGN_OR_RETURN(std::vector<vm::OwnedTensor> owned, model->model->Copy(views, kind));
    *copies = vm::NewTensors(std::move(owned));
    return absl::OkStatus();
  });
}

hvm_error* hvm_gpu_target(int32_t index, char* target, size_t capacity) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(target, "target"));
    HVM_ASSIGN_OR_RETURN(const std::string name,
                         vm::cuda::GpuTarget(vm::cuda::kDriverLibrary, index));
    if (name.size() >= capacity) {
      return vm::Invalid("the target needs ", name.size() + 1, " bytes, not ", capacity);
    }
    target[name.copy(target, name.size())] = '\0';
    return absl::OkStatus();
  });
}
