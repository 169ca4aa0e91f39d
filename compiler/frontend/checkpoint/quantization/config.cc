#include "compiler/frontend/checkpoint/quantization/config.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace hvm::hf {
namespace {

constexpr int64_t kWhole = Scheme::kWhole;
constexpr const char* kEveryModule = "";
constexpr const char* kHeadModule = "^lm_head$";
constexpr const char* kUseTheOriginal =
    "; compile the checkpoint that it was made from, with --quantize";

constexpr Scheme kMxfp4Scheme = {weights::kE2M1, {1, 32}, DType::kBF16};
constexpr Scheme kNvfp4Scheme = {weights::kE2M1, {1, 16}, DType::kF8E4M3};
constexpr Scheme kMxfp8Scheme = {weights::kE4M3, {1, 32}, DType::kBF16};

// In lower case. A missing setting is the first of the `choices`.
std::string OneOf(const Json& setting, std::initializer_list<std::string> choices) {
  std::string choice = setting ? absl::AsciiStrToLower(setting.Text()) : *choices.begin();
  if (std::ranges::count(choices, choice) == 0) {
    setting.Fail(
        absl::StrCat("but only these are read: ", absl::StrJoin(choices, ", "), kUseTheOriginal));
  }
  return choice;
}

// Lists of modules hold names, their first or last parts, globs and regular expressions.
std::string ModulePattern(const std::string& entry) {
  if (entry.starts_with("re:")) return "^(" + entry.substr(3) + ")";
  return "(^|\\.)(" + absl::StrReplaceAll(entry, {{".*", ".*"}, {"*", ".*"}}) + ")($|\\.)";
}

int64_t GroupSize(const Json& size) { return !size || size.Integer() == -1 ? kWhole : size.Size(); }

std::array<int64_t, 2> BlockShape(const Json& sizes) {
  const std::vector<Json> items = sizes.Items();
  if (items.size() != 2) sizes.Fail("not two sizes");
  return {items[0].Size(), items[1].Size()};
}

Scheme WholeNumbers(int64_t bits, const std::array<int64_t, 2>& block, bool is_symmetric) {
  const weights::Code narrow = is_symmetric ? weights::kI4 : weights::kU4;
  return {bits > 4 ? weights::kI8 : narrow, block, std::nullopt, !is_symmetric};
}

Scheme GptqScheme(const Json& settings) {
  const Json bits = settings["bits"];
  if (bits.Size() != 2 && bits.Size() != 4 && bits.Size() != 8)
    bits.Fail(absl::StrCat("but only 2, 4 and 8 are read", kUseTheOriginal));
  return WholeNumbers(bits.Size(), {1, GroupSize(settings["group_size"])},
                      !settings["sym"] || settings["sym"].Flag());
}

// compressed-tensors' QuantizationArgs.
Scheme GroupScheme(const Json& arguments) {
  const Json group_size = arguments["group_size"];
  const std::string strategy =
      OneOf(arguments["strategy"], {"tensor", "channel", "group", "tensor_group", "block"});
  std::array<int64_t, 2> block = {1, GroupSize(group_size)};
  if (strategy == "tensor" && !group_size) block[0] = kWhole;
  if (strategy == "block") block = BlockShape(arguments["block_structure"]);
  const Json bits = arguments["num_bits"];
  const int64_t width = bits ? bits.Size() : 8;
  if (OneOf(arguments["type"], {"int", "float"}) == "int") {
    if (width > 8) bits.Refuse();
    return WholeNumbers(width, block, !arguments["symmetric"] || arguments["symmetric"].Flag());
  }
  if (width == 4) return block == kMxfp4Scheme.block ? kMxfp4Scheme : kNvfp4Scheme;
  if (width != 8) bits.Refuse();
  return block == kMxfp8Scheme.block ? kMxfp8Scheme : Scheme{weights::kE4M3, block};
}

}  // namespace

Quantization::Quantization(const Json& config) {
  const char* key = "quantization_config";
  const Json settings = config[key].Or(config["text_config"][key]);
  if (!settings.is_set()) return;
  if (!settings["quant_method"].Or(settings["quant_algo"]).Or(settings["producer"])) {
    settings.Fail(
        absl::StrCat("which has no quant_method, like MLX's, and is not read", kUseTheOriginal));
  }
  const std::string method =
      OneOf(settings["quant_method"],
            {"modelopt", "fp8", "fbgemm_fp8", "mxfp4", "awq", "gptq", "compressed-tensors"});
  Exclude(settings["modules_to_not_convert"].Or(settings["ignored_layers"]));
  if (method == "mxfp4") {
    Assign(settings, ModulePattern("experts"), kMxfp4Scheme);
  } else if (method == "compressed-tensors") {
    ReadCompressedTensors(settings);
  } else if (method == "modelopt") {
    ReadModelOpt(settings);
  } else {
    if (!settings["lm_head"].Flag()) Assign(settings, kHeadModule, std::nullopt);
    if (method == "awq") ReadAwq(settings);
    if (method == "gptq") ReadGptq(settings);
    if (method == "fp8") ReadFp8(settings);
    if (method == "fbgemm_fp8") Assign(settings, kEveryModule, {{weights::kE4M3, {1, kWhole}}});
  }
}

void Quantization::Assign(const Json& origin, const std::string& pattern,
                          std::optional<Scheme> scheme) {
  rules_.push_back({origin, Regex(pattern), scheme});
}

void Quantization::Exclude(const Json& modules) {
  for (const Json& entry : modules.Items())
    Assign(entry, ModulePattern(entry.Text()), std::nullopt);
}

void Quantization::ReadFp8(const Json& settings) {
  const Json sizes = settings["weight_block_size"];
  const std::array<int64_t, 2> block = sizes ? BlockShape(sizes) : std::array{kWhole, kWhole};
  Assign(settings, kEveryModule, {{weights::kE4M3, block, DType::kF32}});
  // No module gets this far. It is transformers' default, for BlockSizes.
  if (!sizes) Assign(settings, kEveryModule, {{weights::kE4M3, {128, 128}}});
}

void Quantization::ReadAwq(const Json& settings) {
  packer_ = Packer::kAwq;
  OneOf(settings["version"].Or(settings["format"]), {"gemm"});
  if (const Json backend = settings["backend"]; backend && backend.Text() == "llm-awq")
    backend.Refuse();
  if (const Json bits = settings["bits"]; bits && bits.Size() != 4) bits.Refuse();
  Assign(settings, kEveryModule, WholeNumbers(4, {1, GroupSize(settings["group_size"])}, false));
}

void Quantization::ReadGptq(const Json& settings) {
  const Json format = settings["checkpoint_format"].Or(settings["format"]);
  packer_ = OneOf(format, {"gptq", "gptq_v2"}) == "gptq" ? Packer::kGptq : Packer::kGptqV2;
  for (const Json& variant : {settings["is_marlin_format"], settings["adapter"],
                              settings["rotation"], settings["meta"]["rotation"]}) {
    if (variant.is_set()) variant.Refuse();
  }
  // GPTQModel's exceptions: "-:" leaves modules out, and "+:" gives them other settings.
  const Json exceptions = settings["dynamic"];
  for (const std::string& key : exceptions.Keys()) {
    const bool excludes = key.starts_with("-:");
    const std::string pattern = key.substr(excludes || key.starts_with("+:") ? 2 : 0);
    Assign(exceptions, "^(" + pattern + ")",
           excludes ? std::nullopt
                    : std::optional(GptqScheme(exceptions[key].WithDefaults(settings))));
  }
  Assign(settings, kEveryModule, GptqScheme(settings));
}

void Quantization::ReadModelOpt(const Json& settings) {
  const Json inner = settings["quantization"].Or(settings);
  const std::string algorithm = OneOf(
      inner["quant_algo"],
      {"fp8", "fp8_per_channel_per_token", "mxfp8", "nvfp4", "w4a16_nvfp4", "mixed_precision"});
  Exclude(inner["ignore"].Or(inner["exclude_modules"]));
  if (settings["config_groups"]) return ReadGroups(settings["config_groups"]);
  const Scheme fp8 = {weights::kE4M3, {algorithm == "fp8" ? kWhole : 1, kWhole}};
  const Scheme eight_bits = algorithm == "mxfp8" ? kMxfp8Scheme : fp8;
  Assign(settings, kEveryModule, algorithm.ends_with("nvfp4") ? kNvfp4Scheme : eight_bits);
}

void Quantization::ReadCompressedTensors(const Json& settings) {
  OneOf(settings["sparsity_config"]["format"], {"dense"});
  // Rotations that are applied as the model runs. Those that were folded into weights need nothing.
  const Json transforms = settings["transform_config"]["config_groups"];
  for (const std::string& name : transforms.Keys()) {
    for (const Json& use : transforms[name]["apply"].Items())
      OneOf(use["location"], {"weight_input", "weight_output"});
  }
  const Json groups = settings["config_groups"];
  for (const std::string& name : groups.Keys()) {
    if (!groups[name]["weights"]) continue;
    OneOf(groups[name]["format"].Or(settings["format"]),
          {"pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
           "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"});
  }
  Exclude(settings["ignore"]);
  ReadGroups(groups);
}

void Quantization::ReadGroups(const Json& groups) {
  std::vector<Scheme> by_class;  // A module's name counts before its class.
  for (const std::string& name : groups.Keys()) {
    if (!groups[name]["weights"]) continue;
    const Scheme scheme = GroupScheme(groups[name]["weights"]);
    for (const Json& target : groups[name]["targets"].Items()) {
      if (target.Text() == "Linear") by_class.push_back(scheme);
      Assign(target, ModulePattern(target.Text()), scheme);
    }
  }
  for (const Scheme& scheme : by_class) Assign(groups, kEveryModule, scheme);
}

std::vector<int64_t> Quantization::BlockSizes(int axis) const {
  std::vector<int64_t> sizes;
  for (const Rule& rule : rules_) {
    if (rule.scheme && std::ranges::count(sizes, rule.scheme->block[axis]) == 0)
      sizes.push_back(rule.scheme->block[axis]);
  }
  return sizes;
}

std::optional<Scheme> Quantization::SchemeOf(const std::string& module) const {
  for (const Rule& rule : rules_) {
    for (const char* prefix : {"", "model.", "model.language_model.", "language_model.model."}) {
      const std::optional<bool> matches = rule.pattern.Search(prefix + module);
      if (!matches) rule.origin.Fail("which cannot be matched as a regular expression");
      if (*matches) return rule.scheme;
    }
  }
  return std::nullopt;
}

}  // namespace hvm::hf
