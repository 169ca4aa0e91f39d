#include "compiler/frontend/checkpoint/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/evaluator/bulk.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {
namespace {

// What classes put before their base model's names, which checkpoints may have or not.
constexpr std::array kPrefixes = {"model.",   "transformer.", "bert.",
                                  "roberta.", "distilbert.",  "language_model."};

std::string CanonicalName(std::string_view name) {
  const auto starts_name = [&](const char* prefix) { return name.starts_with(prefix); };
  while (std::ranges::any_of(kPrefixes, starts_name)) name.remove_prefix(name.find('.') + 1);
  return absl::StrReplaceAll(std::string(name),
                             {{"Norm.gamma", "Norm.weight"}, {"Norm.beta", "Norm.bias"}});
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

std::optional<std::string> Weights::FindFile(Source& source, const Json& config) {
  if (const Json named = config["transformers_weights"]) {
    const std::string file = source.FileName(named);
    if (!file.ends_with(".safetensors") && !file.ends_with(".safetensors.index.json"))
      named.Fail("which is no safetensors file or index");
    return file;
  }
  for (const char* file : {"model.safetensors", "model.safetensors.index.json"}) {
    if (source.Fetch(file)) return file;
  }
  return std::nullopt;
}

Weights Weights::Open(Source& source, const Json& config) {
  const std::optional<std::string> file = FindFile(source, config);
  if (!file) {
    source.FailToFind(
        "weights in model.safetensors or in shards with an index; other formats, such as "
        "pytorch_model.bin, are not read");
  }
  Weights weights;
  weights.folder_ = source.folder();
  std::map<DType, size_t> bytes = {{DType::kF32, 0}};
  for (const auto& [name, tensor] : ReadSafetensors(source, *file)) {
    if (const std::shared_ptr<Tensor>& twin = weights.Slot(name))
      throw ir::GraphError(tensor.origin + " is another name for " + twin->stored.origin);
    weights.Replace(name, tensor);
    if (const auto dtype = tensor.float_type()) bytes[*dtype] += tensor.bytes.span.size();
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

std::shared_ptr<Weights::Tensor>& Weights::Slot(const std::string& name) {
  return tensors_[CanonicalName(name)];
}

void Weights::Tie(const std::string& first, const std::string& second) {
  if (!folder_) Slot(second) = std::make_shared<Tensor>();
  if (!Slot(first)) Slot(first) = Slot(second);
  if (!Slot(second)) Slot(second) = Slot(first);
}

void Weights::ShareIfEqual(const std::string& first, const std::string& second) {
  const Tensor* a = Slot(first).get();
  const Tensor* b = Slot(second).get();
  if (a == b || a == nullptr || b == nullptr || a->update || b->update) return;
  if (a->stored.element == b->stored.element && a->stored.shape == b->stored.shape &&
      std::ranges::equal(a->stored.bytes.span, b->stored.bytes.span)) {
    Slot(first) = Slot(second);
  }
}

void Weights::Overwrite(const std::string& name, StoredTensor stored) {
  if (!Slot(name)) Slot(name) = std::make_shared<Tensor>();
  Slot(name)->stored = std::move(stored);
}

void Weights::Replace(const std::string& name, StoredTensor stored) {
  Slot(name) = std::make_shared<Tensor>(Tensor{std::move(stored)});
}

void Weights::Apply(const std::string& name, Update update) {
  if (!Slot(name)) {
    throw ir::GraphError(absl::StrCat("the adapter changes '", name, "', which ",
                                      folder_.value_or(""), " lacks; is that its base model?"));
  }
  Slot(name) = std::make_shared<Tensor>(Tensor{Slot(name)->stored, std::move(update)});
}

ir::ConstantPtr Weights::Get(const std::string& name, const ir::Shape& shape, Layout layout) {
  std::shared_ptr<Tensor>& tensor = Slot(name);
  if (!folder_) {
    const ir::TensorType type{dtype_, shape};
    if (!tensor) tensor = std::make_shared<Tensor>();
    if (!tensor->constant)
      tensor->constant = std::make_shared<ir::Constant>(type, [=] { return Noise(name, type); });
    return tensor->constant;
  }
  if (!tensor)
    throw ir::GraphError(absl::StrCat("the tensor '", name, "' of ", *folder_, " is missing"));
  if (!tensor->constant) {
    tensor->constant = tensor->stored.AsConstant(shape);
    if (tensor->update) tensor->constant = tensor->update(tensor->constant, layout);
  }
  return tensor->constant;
}

void Weights::RefuseUnread(const std::vector<std::string>& unneeded) const {
  for (const auto& [name, tensor] : tensors_) {
    const std::string dotted = "." + name + ".";
    const auto is_part = [&](const std::string& part) {
      return absl::StrContains(dotted, "." + part + ".");
    };
    if (!tensor || tensor->constant || std::ranges::any_of(unneeded, is_part)) continue;
    throw ir::GraphError(tensor->stored.origin +
                         " is no part of the model that config.json describes, so the checkpoint "
                         "may be of another class; if it is not needed, remove it");
  }
}

}  // namespace hvm::hf
