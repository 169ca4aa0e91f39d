#include "schema/program.h"

#include <algorithm>

namespace hvm::schema {
namespace {

constexpr const char* kMultiprocessorsFeature = "multiprocessors";
// Its steps take inputs that a VM which knows only one KV cache cannot fill.
constexpr const char* kStatePoolsFeature = "state_pools";

}  // namespace

bool HasGemm(const Program& program) {
  return std::ranges::any_of(program.kernels, [](auto& kernel) { return kernel.gemm.has_value(); });
}

std::vector<std::string> VmFeaturesOf(const Program& program) {
  const auto asks_the_gpu = [](const Function& function) {
    return std::ranges::count(function.code, Opcode::kMultiprocessors, &Instruction::opcode) > 0;
  };
  const auto has_state = [](const Function& function) {
    return std::ranges::any_of(function.signature.inputs, &TensorSpec::is_state);
  };
  std::vector<std::string> features;
  if (std::ranges::any_of(program.functions, has_state)) features.emplace_back(kStatePoolsFeature);
  if (HasGemm(program)) features.emplace_back(kGemmFeature);
  if (std::ranges::any_of(program.functions, asks_the_gpu))
    features.emplace_back(kMultiprocessorsFeature);
  return features;
}

bool IsVmFeature(const std::string& feature) {
  return feature == kGemmFeature || feature == kMultiprocessorsFeature ||
         feature == kStatePoolsFeature;
}

std::string ToString(const Dim& dim) { return dim.size >= 0 ? std::to_string(dim.size) : dim.text; }

std::string TypeString(const TensorSpec& spec) {
  std::string text = std::string(Name(spec.dtype)) + "[";
  for (const Dim& dim : spec.shape) {
    if (&dim != spec.shape.data()) text += ", ";
    text += ToString(dim);
  }
  return text + "]";
}

}  // namespace hvm::schema
