// The layers that model families are made of. Each takes the name of a module in the checkpoint.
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

using Activation = ir::Value* (*)(ir::Value*);
// By its name in config.json.
Activation FindActivation(const Json& name);

// Refuses more layers than any model has.
int64_t LayerCount(const Json& count);

struct Projection {
  std::string name;
  int64_t outputs;
};

enum class Norm : uint8_t {
  kLayer,
  kRms,
  kRmsFromOne,  // Its weight is the scale less one.
};

// The graphs that one Layers builds share their constants.
class Layers {
 public:
  // `dtype` is the type of activations and weights.
  Layers(const Weights& weights, DType dtype) : weights_(weights), dtype_(dtype) {}

  const Weights& weights() const { return weights_; }
  DType dtype() const { return dtype_; }

  // The projections' results side by side, from one matmul.
  ir::Value* Linear(ir::Value* x, const std::vector<Projection>& projections, bool bias);
  // activation(gate(x)) * up(x). The two take turns at the columns of one matmul, so that its
  // epilogue has both. They have as many outputs.
  ir::Value* GatedLinear(ir::Value* x, const Projection& gate, const Projection& up, bool bias,
                         Activation activation);
  // One whose weight is stored [inputs, outputs], with a bias.
  ir::Value* TransposedLinear(ir::Value* x, const Projection& projection);
  ir::Value* Normalize(ir::Value* x, const std::string& name, Norm norm, double epsilon);
  // One RMS norm of x[tokens, heads, size], with a module's weight for each run of heads.
  ir::Value* NormalizeHeads(ir::Value* x, const std::vector<Projection>& runs, Norm norm,
                            double epsilon);
  ir::Value* Embed(ir::Value* ids, const std::string& name, int64_t rows, int64_t width);

 private:
  // One tensor of the projections' weights, or of their biases, whose first axis is the outputs.
  using Join = ir::Value* (*)(const std::vector<ir::Value*>& parts);

  ir::Value* Project(ir::Value* x, const std::vector<Projection>& projections, bool bias,
                     Join join);
  ir::Value* Load(const std::string& name, const ir::Shape& shape);
  // The constant that `make` builds from Load, made once.
  ir::Value* Shared(ir::Graph& graph, const std::string& name,
                    const std::function<ir::Value*()>& make);
  ir::Value* Parameter(ir::Graph& graph, const std::string& name, const ir::Shape& shape);

  const Weights& weights_;
  DType dtype_;
  ir::Graph folding_{"weights"};
  std::map<std::string, ir::ConstantPtr> constants_;
};

}  // namespace hvm::hf
