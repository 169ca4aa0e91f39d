#include "compiler/frontend/checkpoint/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/evaluator/bulk.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // As in the safetensors library.

constexpr std::array kPrefixes = {"",
                                  "model.",
                                  "transformer.",
                                  "bert.",
                                  "roberta.",
                                  "distilbert.",
                                  "language_model.",
                                  "language_model.model.",
                                  "model.language_model."};

std::optional<DType> FloatType(const std::string& element) {
  if (element == "F32") return DType::kF32;
  if (element == "F16") return DType::kF16;
  return element == "BF16" ? std::optional(DType::kBF16) : std::nullopt;
}

// A short run of noise, repeated. Its length is a prime, so no two rows are the same.
ir::Bytes Noise(const std::string& name, const ir::TensorType& type) {
  constexpr int64_t kPeriod = 1000003;
  const int64_t count = ir::ElementCount(type.shape).offset();
  const size_t size = ByteSize(type.dtype);
  const bool matrix = type.shape.size() > 1;
  const float middle = matrix || name.ends_with("bias") ? 0 : 1;
  const float reach =
      matrix ? std::sqrt(3.0F / static_cast<float>(type.shape.back().offset())) : 0.1F;
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> draw(middle - reach, middle + reach);
  const auto bytes = ir::AllocateLarge(count * size);
  for (int64_t i = 0; i < std::min(count, kPeriod); ++i) {
    const float value = draw(random);
    const uint16_t half = type.dtype == DType::kF16 ? FloatToF16(value) : FloatToBF16(value);
    std::memcpy(&bytes[i * size], size == 2 ? static_cast<const void*>(&half) : &value, size);
  }
  for (int64_t i = kPeriod; i < count; i += kPeriod) {
    std::memcpy(&bytes[i * size], bytes.get(), std::min(kPeriod, count - i) * size);
  }
  return {{bytes.get(), count * size}, bytes};
}

}  // namespace

std::map<std::string, Weights::Tensor> Weights::ReadFile(const std::string& path) {
  const ir::Bytes file = MapFile(path);
  const std::string_view text(reinterpret_cast<const char*>(file.span.data()), file.span.size());
  if (text.starts_with("version https://git-lfs")) {
    throw ir::GraphError(path + " is a Git LFS pointer, not the weights: run `git lfs pull`");
  }
  uint64_t length = 0;
  if (text.size() >= sizeof(length)) std::memcpy(&length, text.data(), sizeof(length));
  if (length == 0 || length > text.size() - sizeof(length)) {
    throw ir::GraphError(path + " is not a safetensors file, or is cut short");
  }
  if (length > kMaxHeaderBytes) {
    throw ir::GraphError(absl::StrCat("the header of ", path, " has ", length,
                                      " bytes, but the limit is ", kMaxHeaderBytes));
  }
  const Json header = Json::Parse(text.substr(sizeof(length), length), "the header of " + path);
  const std::span data = file.span.subspan(sizeof(length) + length);
  std::map<std::string, Tensor> tensors;
  for (const std::string& name : header.Keys()) {
    if (name == "__metadata__") continue;
    const Json offsets = header[name]["data_offsets"];
    const std::vector<Json> ends = offsets.Items();
    if (ends.size() != 2 || ends[0].Integer() < 0 || ends[0].Integer() > ends[1].Integer() ||
        ends[1].Integer() > std::ssize(data)) {
      offsets.Fail(
          absl::StrCat("but the file has ", data.size(), " bytes of data: is it cut short?"));
    }
    Tensor& tensor = tensors[name];
    tensor.element = header[name]["dtype"].Text();
    for (const Json& size : header[name]["shape"].Items())
      tensor.shape.emplace_back(size.Integer());
    tensor.bytes = {data.first(ends[1].Integer()).subspan(ends[0].Integer()), file.owner};
  }
  return tensors;
}

Weights Weights::Open(const std::string& folder) {
  Weights weights;
  weights.folder_ = folder;
  const Json index = Json::ReadIfPresent(folder + "/model.safetensors.index.json")["weight_map"];
  const std::string single = folder + "/model.safetensors";
  if (std::error_code error; std::filesystem::exists(single, error)) {
    weights.tensors_ = ReadFile(single);
  } else if (!index) {
    throw ir::GraphError(folder +
                         " has neither model.safetensors nor its index; other formats, such "
                         "as pytorch_model.bin, are not read");
  } else {
    std::map<std::string, std::map<std::string, Tensor>> shards;
    for (const std::string& name : index.Keys()) {
      const std::string shard = index[name].Text();
      if (shard.find('/') != std::string::npos) index[name].Fail("not a file of this folder");
      if (!shards.contains(shard)) shards[shard] = ReadFile(absl::StrCat(folder, "/", shard));
      if (!shards[shard].contains(name)) index[name].Fail("which does not hold that tensor");
      weights.tensors_[name] = shards[shard][name];
    }
  }
  std::map<DType, size_t> bytes = {{DType::kF32, 0}};
  for (const auto& [name, tensor] : weights.tensors_) {
    if (const auto dtype = FloatType(tensor.element)) bytes[*dtype] += tensor.bytes.span.size();
  }
  weights.dtype_ =
      std::ranges::max_element(bytes, {}, [](auto& entry) { return entry.second; })->first;
  return weights;
}

Weights Weights::Random(DType dtype) {
  Weights weights;
  weights.dtype_ = dtype;
  return weights;
}

const Weights::Tensor* Weights::Find(const std::string& name) const {
  const std::string old =
      absl::StrReplaceAll(name, {{"Norm.weight", "Norm.gamma"}, {"Norm.bias", "Norm.beta"}});
  for (const char* prefix : kPrefixes) {
    for (const std::string& spelling : {name, old}) {
      if (const auto it = tensors_.find(prefix + spelling); it != tensors_.end())
        return &it->second;
    }
  }
  return nullptr;
}

bool Weights::AreEqual(const std::string& first, const std::string& second) const {
  const Tensor* a = Find(first);
  const Tensor* b = Find(second);
  return a != nullptr && b != nullptr && a->element == b->element && a->shape == b->shape &&
         std::ranges::equal(a->bytes.span, b->bytes.span);
}

ir::ConstantPtr Weights::Get(const std::string& name, const ir::Shape& shape) const {
  if (!folder_) {
    const ir::TensorType type{dtype_, shape};
    return std::make_shared<const ir::Constant>(type, [=] { return Noise(name, type); });
  }
  const Tensor* tensor = Find(name);
  const auto fault = [&](const std::string& what) {
    return ir::GraphError(absl::StrCat("the tensor '", name, "' of ", *folder_, " ", what));
  };
  if (tensor == nullptr) throw fault("is missing");
  const std::optional<DType> dtype = FloatType(tensor->element);
  if (!dtype) throw fault("is " + tensor->element + "; only F32, F16 and BF16 are supported");
  if (tensor->shape != shape) {
    throw fault(absl::StrCat("is ", ir::ToString(tensor->shape), ", but config.json implies ",
                             ir::ToString(shape)));
  }
  if (ir::ElementCount(shape) * ByteSize(*dtype) != std::ssize(tensor->bytes.span)) {
    throw fault(
        absl::StrCat("has ", tensor->bytes.span.size(), " bytes, which does not suit its shape"));
  }
  return std::make_shared<const ir::Constant>(ir::TensorType{*dtype, shape}, tensor->bytes);
}

}  // namespace hvm::hf
