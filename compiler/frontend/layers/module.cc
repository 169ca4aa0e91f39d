#include "compiler/frontend/layers/module.h"

#include <algorithm>
#include <numeric>

#include "compiler/ops/elementwise.h"

namespace hvm::hf {
namespace {

constexpr int64_t kMaxLayers = 1024;

}  // namespace

ir::Value* Parameters::Load(const std::string& name, const ir::Shape& shape, Layout layout) {
  // So a head's weight is the very constant that a tied embedding reads.
  const ir::ConstantPtr stored = weights_.Get(name, shape, layout);
  ir::ConstantPtr& constant = converted_[stored];
  if (!constant) constant = ops::Cast(folding_.AddConstant(stored), dtype_)->constant;
  return folding_.AddConstant(constant, name);
}

std::vector<ir::ConstantPtr> Parameters::LoadStack(const std::string& name, const ir::Shape& shape,
                                                   Layout layout) {
  std::vector<ir::ConstantPtr> matrices = weights_.GetStack(name, shape, layout);
  for (ir::ConstantPtr& one : matrices)
    one = ops::Cast(folding_.AddConstant(one), dtype_)->constant;
  return matrices;
}

ir::Value* Parameters::LoadWide(const std::string& name, const ir::Shape& shape) {
  return ops::Cast(folding_.AddConstant(weights_.Get(name, shape, Layout::kInputsFirst)),
                   DType::kF32);
}

ir::Value* Parameters::Derive(ir::Graph& graph, const std::string& name,
                              const std::function<ir::Value*()>& make) {
  ir::ConstantPtr& constant = derived_[name];
  if (!constant) constant = make()->constant;
  return graph.AddConstant(constant, name);
}

Module Module::operator[](const std::string& child) const {
  Module module = *this;
  module.name_ = name_.empty() ? child : name_ + "." + child;
  return module;
}

std::vector<Module> Module::Layers(const std::string& list) const {
  const Json count = config_["num_hidden_layers"];
  if (count.Size() > kMaxLayers) count.Fail("but the limit is " + std::to_string(kMaxLayers));
  std::vector<Module> layers;
  for (int64_t i = 0; i < count.Size(); ++i) {
    layers.emplace_back((*this)[list][std::to_string(i)]).layer_ = i;
  }
  return layers;
}

std::vector<int64_t> SpareLayers(int64_t first, const Json& count) {
  std::vector<int64_t> layers(count ? std::clamp<int64_t>(count.Integer(), 0, kMaxLayers) : 0);
  std::iota(layers.begin(), layers.end(), first);
  return layers;
}

Module Module::With(Json config) const {
  Module module = *this;
  module.config_ = std::move(config);
  return module;
}

ir::Value* Module::Parameter(ir::Graph& graph, const std::string& leaf,
                             const ir::Shape& shape) const {
  const std::string name = (*this)[leaf].name();
  return graph.AddConstant(parameters_->Load(name, shape, Layout::kInputsFirst)->constant, name);
}

ir::Value* Module::WideParameter(ir::Graph& graph, const std::string& leaf,
                                 const ir::Shape& shape) const {
  const std::string name = (*this)[leaf].name();
  return parameters_->Derive(graph, name, [&] { return parameters_->LoadWide(name, shape); });
}

}  // namespace hvm::hf
