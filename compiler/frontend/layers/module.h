// A layer's place in a checkpoint: its name, under which its weights are, and the configuration.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/weights.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

// A model's weights as constants. Each is made once, so all of the model's functions share it.
class Parameters {
 public:
  // The graphs are built in `dtype`, and will be converted to `stored` if that differs.
  Parameters(Weights& weights, DType dtype, DType stored)
      : weights_(weights), dtype_(dtype), stored_(stored) {}

  DType stored() const { return stored_; }

  // A weight outside any function, for Derive to fold with others.
  ir::Value* Load(const std::string& name, const ir::Shape& shape,
                  Layout layout = Layout::kOutputsFirst);
  // The matrices of a weight that has three axes. Each call makes them anew.
  std::vector<ir::ConstantPtr> LoadStack(const std::string& name, const ir::Shape& shape,
                                         Layout layout = Layout::kOutputsFirst);
  // In f32, with all the precision that it is stored with.
  ir::Value* LoadWide(const std::string& name, const ir::Shape& shape);
  bool Has(const std::string& name) const { return weights_.Has(name); }
  // The constant that `make` folds from loaded weights. `name` identifies it.
  ir::Value* Derive(ir::Graph& graph, const std::string& name,
                    const std::function<ir::Value*()>& make);

 private:
  Weights& weights_;
  DType dtype_;
  DType stored_;
  ir::Graph folding_{"weights"};
  std::map<ir::ConstantPtr, ir::ConstantPtr> converted_;
  std::map<std::string, ir::ConstantPtr> derived_;
};

// Modules are named as transformers names them, as in model["layers.0"]["mlp"].
class Module {
 public:
  // The whole model.
  Module(Json config, Parameters& parameters)
      : config_(std::move(config)), parameters_(&parameters) {}

  Module operator[](const std::string& child) const;
  // The num_hidden_layers children of `list`.
  std::vector<Module> Layers(const std::string& list) const;

  // The same module under another configuration.
  Module With(Json config) const;

  const std::string& name() const { return name_; }
  // Of the layer that it is, or is part of.
  int64_t layer() const { return layer_; }
  const Json& config() const { return config_; }
  Parameters& parameters() const { return *parameters_; }

  // Its weight called `leaf`, as in "weight" or "bias". A matrix is [inputs, outputs].
  ir::Value* Parameter(ir::Graph& graph, const std::string& leaf, const ir::Shape& shape) const;
  // The same in f32, whatever the model's type.
  ir::Value* WideParameter(ir::Graph& graph, const std::string& leaf, const ir::Shape& shape) const;
  // Random weights have every name.
  bool Has(const std::string& leaf) const { return parameters_->Has((*this)[leaf].name()); }
  // Makes it the source of the nodes that follow, which profiles and errors show.
  void Enter(ir::Graph& graph) const { graph.SetSources({name_}); }

 private:
  Json config_;
  Parameters* parameters_;
  std::string name_;
  int64_t layer_ = 0;
};

// The numbers of `count` layers from `first` on, which no model reads. Null is none.
std::vector<int64_t> SpareLayers(int64_t first, const Json& count);

}  // namespace hvm::hf
