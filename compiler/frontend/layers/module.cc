#include "compiler/frontend/layers/module.h"

#include "compiler/ops/elementwise.h"

namespace hvm::hf {

ir::Value* Parameters::Load(const std::string& name, const ir::Shape& shape, Layout layout) {
  // So a head's weight is the very constant that a tied embedding reads.
  const ir::ConstantPtr stored = weights_.Get(name, shape, layout);
  ir::ConstantPtr& constant = converted_[stored];
  if (!constant) constant = ops::Cast(folding_.AddConstant(stored), dtype_)->constant;
  return folding_.AddConstant(constant, name);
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
  constexpr int64_t kMaxLayers = 1024;
  const Json count = config_["num_hidden_layers"];
  if (count.Size() > kMaxLayers) count.Fail("but the limit is " + std::to_string(kMaxLayers));
  std::vector<Module> layers;
  for (int64_t i = 0; i < count.Size(); ++i) {
    layers.emplace_back((*this)[list][std::to_string(i)]).layer_ = i;
  }
  return layers;
}

ir::Value* Module::Parameter(ir::Graph& graph, const std::string& leaf,
                             const ir::Shape& shape) const {
  const std::string name = (*this)[leaf].name();
  return graph.AddConstant(parameters_->Load(name, shape, Layout::kInputsFirst)->constant, name);
}

}  // namespace hvm::hf
