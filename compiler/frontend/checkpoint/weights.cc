#include "compiler/frontend/checkpoint/weights.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "compiler/frontend/checkpoint/noise.h"
#include "compiler/frontend/checkpoint/quantization/matrices.h"
#include "compiler/ir/graph.h"
#include "compiler/weights/channels.h"

namespace hvm::hf {
namespace {

// What classes put before their base model's names, which checkpoints may have or not.
constexpr std::array kPrefixes = {"model.",      "transformer.", "bert.",           "roberta.",
                                  "distilbert.", "mpnet.",       "language_model.", "backbone."};

std::string CanonicalName(std::string_view name) {
  const auto starts_name = [&](const char* prefix) { return name.starts_with(prefix); };
  while (std::ranges::any_of(kPrefixes, starts_name)) name.remove_prefix(name.find('.') + 1);
  return absl::StrReplaceAll(std::string(name),
                             {{"Norm.gamma", "Norm.weight"}, {"Norm.beta", "Norm.bias"}});
}

// Not counting scales, which may be wider than the model's own floats.
DType CommonestType(const std::map<std::string, StoredTensor>& tensors) {
  std::map<DType, size_t> bytes = {{DType::kF32, 0}};
  for (const auto& [name, tensor] : tensors) {
    const std::optional<DType> dtype = tensor.float_type();
    if (dtype && !absl::StrContains(name, "scale")) bytes[*dtype] += tensor.bytes.span.size();
  }
  return std::ranges::max_element(bytes, {}, [](auto& entry) { return entry.second; })->first;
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

Weights Weights::Open(Source& source, const Json& config, Quantization quantization) {
  const std::optional<std::string> file = FindFile(source, config);
  if (!file) {
    source.FailToFind(
        "weights in model.safetensors or in shards with an index. Other formats, such as "
        "pytorch_model.bin, are not read: load the model with transformers, and compile what "
        "save_pretrained writes. A GGUF model is named by its file, or as in OWNER/MODEL:Q4_K_M");
  }
  const std::map<std::string, StoredTensor> tensors = ReadSafetensors(source, *file);
  Weights weights = Of(tensors, source.folder(), CommonestType(tensors));
  weights.quantization_ = std::move(quantization);
  return weights;
}

Weights Weights::Of(const std::map<std::string, StoredTensor>& tensors, std::string place,
                    DType dtype) {
  Weights weights = Random(dtype);
  weights.place_ = std::move(place);
  for (const auto& [name, tensor] : tensors) {
    std::shared_ptr<Tensor>& slot = weights.Slot(UnquantizedName(name));
    if (slot) throw ir::GraphError(tensor.origin + " is another name for " + slot->stored.origin);
    slot = std::make_shared<Tensor>(Tensor{tensor, CanonicalName(name)});
  }
  return weights;
}

Weights Weights::Random(DType dtype, Quantization quantization) {
  Weights weights;
  weights.dtype_ = dtype;
  weights.quantization_ = std::move(quantization);
  return weights;
}

std::shared_ptr<Weights::Tensor>& Weights::Slot(const std::string& name) {
  return tensors_[CanonicalName(name)];
}

void Weights::Tie(const std::string& first, const std::string& second) {
  if (!place_) Slot(second) = std::make_shared<Tensor>();
  if (!Slot(first)) Slot(first) = Slot(second);
  if (!Slot(second)) Slot(second) = Slot(first);
}

void Weights::ShareIfEqual(const std::string& first, const std::string& second) {
  const Tensor* a = Slot(first).get();
  const Tensor* b = Slot(second).get();
  if (a == b || a == nullptr || b == nullptr || a->update || b->update) return;
  // Equal codes may have other scales.
  if (a->stored.float_type() && a->stored.element == b->stored.element &&
      a->stored.shape == b->stored.shape &&
      std::ranges::equal(a->stored.bytes.span, b->stored.bytes.span)) {
    Slot(first) = Slot(second);
  }
}

void Weights::Overwrite(const std::string& name, StoredTensor stored) {
  if (!Slot(name)) Slot(name) = std::make_shared<Tensor>();
  Slot(name)->stored = std::move(stored);
  Slot(name)->name = CanonicalName(name);
}

void Weights::Replace(const std::string& name, StoredTensor stored) {
  Slot(name) = std::make_shared<Tensor>(Tensor{std::move(stored), CanonicalName(name)});
}

void Weights::Apply(const std::string& name, Update update) {
  if (!Slot(name)) {
    throw ir::GraphError(absl::StrCat("the adapter changes '", name, "', which ",
                                      place_.value_or(""), " lacks; is that its base model?"));
  }
  Slot(name) =
      std::make_shared<Tensor>(Tensor{Slot(name)->stored, Slot(name)->name, std::move(update)});
}

Weights::Tensor& Weights::Require(const std::string& name) {
  std::shared_ptr<Tensor>& tensor = Slot(name);
  if (!tensor && !place_) tensor = std::make_shared<Tensor>();
  if (!tensor)
    throw ir::GraphError(absl::StrCat("the tensor '", name, "' of ", *place_, " is missing"));
  tensor->is_read = true;
  return *tensor;
}

ir::ConstantPtr Weights::Read(Tensor& tensor, const Pick& pick, const ir::Shape& shape,
                              Layout layout) {
  const auto take = [&](const std::string& name) {
    return Has(name) ? std::optional(pick(Require(name).stored)) : std::nullopt;
  };
  const StoredTensor stored = pick(tensor.stored);
  const bool has_codes = !stored.float_type() && shape.size() == 2;
  const ir::ConstantPtr constant =
      has_codes
          ? ReadQuantized({tensor.name, stored, take}, quantization_, {dequantized_, shape}, layout)
          : stored.AsConstant(shape);
  return tensor.update ? tensor.update(constant, layout) : constant;
}

ir::ConstantPtr Weights::Invent(const std::string& name, const ir::Shape& shape,
                                Layout layout) const {
  const std::string module(absl::StripSuffix(name, ".weight"));
  const bool is_expert = absl::StrContains(module, "experts.");
  const bool is_router = module.ends_with("gate") || absl::StrContains(module, "router");
  const bool is_linear = shape.size() == 2 && !module.ends_with("bias") && !is_router &&
                         (is_expert || layout == Layout::kOutputsFirst);
  const std::optional<Scheme> scheme = is_linear ? quantization_.SchemeOf(module) : std::nullopt;
  // Attention over noise gives all tokens much the same. Unless the experts outweigh it, the tokens
  // grow alike from layer to layer, and end up choosing the same experts.
  const float gain = is_expert ? 2.5F : 1;
  if (!scheme) return Noise(name, {dtype_, shape}, gain);
  if (layout == Layout::kOutputsFirst)
    return QuantizedNoise(name, {dequantized_, shape}, *scheme, dtype_, gain);
  return weights::Converted(
      QuantizedNoise(name, {dequantized_, {shape[1], shape[0]}}, *scheme, dtype_, gain),
      dequantized_,
      /*transposed=*/true);
}

ir::ConstantPtr Weights::Get(const std::string& name, const ir::Shape& shape, Layout layout) {
  Tensor& tensor = Require(name);
  if (!tensor.constant) {
    tensor.constant =
        place_ ? Read(tensor, std::identity(), shape, layout) : Invent(name, shape, layout);
  }
  return tensor.constant;
}

std::vector<ir::ConstantPtr> Weights::GetStack(const std::string& name, const ir::Shape& shape,
                                               Layout layout) {
  Tensor& tensor = Require(name);
  if (tensor.update) throw ir::GraphError("the adapter changes " + tensor.stored.origin);
  const int64_t count = shape[0].offset();
  const ir::Shape each = {shape[1], shape[2]};
  std::vector<ir::ConstantPtr> matrices;
  for (int64_t i = 0; i < count; ++i) {
    const auto pick = [&](const StoredTensor& whole) { return whole.Part(i, count); };
    matrices.push_back(place_ ? Read(tensor, pick, each, layout)
                              : Invent(absl::StrCat(name, ".", i), each, layout));
  }
  return matrices;
}

bool Weights::Has(const std::string& name) const {
  const auto found = tensors_.find(CanonicalName(name));
  return !place_ || (found != tensors_.end() && found->second);
}

// AutoGPTQ gives every layer a bias, of zeros if the model has none.
bool Weights::IsSpare(const Tensor& tensor) const {
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  return CalibratesActivations(tensor.name) ||
         (quantization_.packer() != Quantization::Packer::kNone && tensor.name.ends_with(".bias") &&
          std::ranges::all_of(tensor.stored.bytes.span, is_zero));
}

void Weights::RefuseUnread(const std::vector<std::string>& unneeded) const {
  for (const auto& [name, tensor] : tensors_) {
    const std::string dotted = "." + name + ".";
    const auto is_part = [&](const std::string& part) {
      return absl::StrContains(dotted, "." + part + ".");
    };
    if (!tensor || tensor->is_read || !place_) continue;
    if (IsSpare(*tensor) || std::ranges::any_of(unneeded, is_part)) continue;
    throw ir::GraphError(tensor->stored.origin +
                         " is no part of the model that config.json describes, so the checkpoint "
                         "may be of another class; if it is not needed, remove it");
  }
}

}  // namespace hvm::hf
