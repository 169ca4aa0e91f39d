#include "compiler/frontend/layers/layers.h"

#include <cstring>
#include <memory>

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

Value* Silu(Value* x) { return ops::Mul(x, ops::Sigmoid(x)); }

Value* Weigh(Value* normalized, Value* weight, Norm norm) {
  if (norm != Norm::kRmsFromOne) return ops::Mul(normalized, weight);
  // Adding the one beforehand would round it to the weight's type.
  return ops::Map("scale_from_one", {normalized, weight}, normalized->dtype(),
                  [](const std::vector<ir::Expr>& e) { return e[0] * (ir::Float(1) + e[1]); });
}

Value* OneAfterAnother(const std::vector<Value*>& parts) { return ops::Concat(parts, 0); }

// A row of each constant in turn.
Value* RowByRow(const std::vector<Value*>& parts) {
  std::vector<ir::ConstantPtr> constants;
  for (const Value* part : parts) constants.push_back(part->constant);
  ir::TensorType type = parts.front()->type;
  const int64_t rows = type.shape[0].offset();
  const int64_t row_bytes = constants.front()->count() / rows * ByteSize(type.dtype);
  type.shape[0] = rows * std::ssize(parts);
  const auto produce = [=] {
    const int64_t count = std::ssize(constants);
    const int64_t size = count * rows * row_bytes;
    const auto joined = std::make_shared_for_overwrite<std::byte[]>(size);
    for (int64_t part = 0; part < count; ++part) {
      const ir::Bytes bytes = constants[part]->Read();
      for (int64_t row = 0; row < rows; ++row) {
        std::memcpy(&joined[(row * count + part) * row_bytes], &bytes.span[row * row_bytes],
                    row_bytes);
      }
    }
    return ir::Bytes{std::span(joined.get(), size), joined};
  };
  return parts.front()->graph->AddConstant(std::make_shared<ir::Constant>(type, produce));
}

}  // namespace

int64_t LayerCount(const Json& count) {
  constexpr int64_t kMaxLayers = 1024;
  if (count.Size() > kMaxLayers) count.Fail("but the limit is " + std::to_string(kMaxLayers));
  return count.Size();
}

Activation FindActivation(const Json& name) {
  const std::string text = name.Text();
  if (text == "silu" || text == "swish") return Silu;
  if (text == "gelu" || text == "gelu_python") return ops::Gelu;
  if (text == "gelu_new" || text == "gelu_pytorch_tanh" || text == "gelu_fast")
    return ops::GeluTanh;
  if (text == "relu") return ops::Relu;
  name.Refuse();
}

Value* Layers::Load(const std::string& name, const ir::Shape& shape) {
  return ops::Cast(folding_.AddConstant(weights_.Get(name, shape)), dtype_);
}

Value* Layers::Shared(ir::Graph& graph, const std::string& name,
                      const std::function<Value*()>& make) {
  ir::ConstantPtr& constant = constants_[name];
  if (!constant) constant = make()->constant;
  return graph.AddConstant(constant, name);
}

Value* Layers::Parameter(ir::Graph& graph, const std::string& name, const ir::Shape& shape) {
  return Shared(graph, name, [&] { return Load(name, shape); });
}

Value* Layers::Linear(Value* x, const std::vector<Projection>& projections, bool bias) {
  return Project(x, projections, bias, OneAfterAnother);
}

Value* Layers::GatedLinear(Value* x, const Projection& gate, const Projection& up, bool bias,
                           Activation activation) {
  Value* pairs = Project(x, {gate, up}, bias, RowByRow);
  Value* gates = activation(ops::Slice(pairs, -1, 0, gate.outputs, 2));
  return ops::Mul(gates, ops::Slice(pairs, -1, 1, up.outputs, 2));
}

Value* Layers::Project(Value* x, const std::vector<Projection>& projections, bool bias, Join join) {
  const auto stack = [&](const std::string& suffix, const ir::Shape& row) {
    std::vector<Value*> parts;
    for (const Projection& projection : projections) {
      ir::Shape shape = row;
      shape.insert(shape.begin(), projection.outputs);
      // As a parameter, a head's weight is the very constant that a tied embedding reads.
      const std::string part = projection.name + suffix;
      parts.push_back(row.empty() ? Load(part, shape) : Parameter(folding_, part, shape));
    }
    return join(parts);
  };
  const std::string& name = projections.front().name;
  x->graph->SetSources({name});
  Value* y = ops::Matmul(x, Shared(*x->graph, name + ".weight'", [&] {
                           return ops::Transpose(stack(".weight", {x->dim(-1)}), {1, 0});
                         }));
  return bias ? ops::Add(y, Shared(*x->graph, name + ".bias", [&] { return stack(".bias", {}); }))
              : y;
}

Value* Layers::TransposedLinear(Value* x, const Projection& projection) {
  const auto& [name, outputs] = projection;
  x->graph->SetSources({name});
  return ops::Add(ops::Matmul(x, Parameter(*x->graph, name + ".weight", {x->dim(-1), outputs})),
                  Parameter(*x->graph, name + ".bias", {outputs}));
}

Value* Layers::Normalize(Value* x, const std::string& name, Norm norm, double epsilon) {
  x->graph->SetSources({name});
  Value* y = ops::Normalize(x, epsilon, norm == Norm::kLayer);
  y = Weigh(y, Parameter(*x->graph, name + ".weight", {x->dim(-1)}), norm);
  if (norm != Norm::kLayer) return y;
  return ops::Add(y, Parameter(*x->graph, name + ".bias", {x->dim(-1)}));
}

Value* Layers::NormalizeHeads(Value* x, const std::vector<Projection>& runs, Norm norm,
                              double epsilon) {
  const std::string& name = runs.front().name;
  x->graph->SetSources({name});
  Value* weight = Shared(*x->graph, name + ".weight'", [&] {
    std::vector<Value*> rows;
    for (const Projection& run : runs) {
      rows.insert(rows.end(), run.outputs,
                  ops::Unsqueeze(Load(run.name + ".weight", {x->dim(-1)}), {0}));
    }
    return OneAfterAnother(rows);
  });
  return Weigh(ops::Normalize(x, epsilon, false), weight, norm);
}

Value* Layers::Embed(Value* ids, const std::string& name, int64_t rows, int64_t width) {
  ids->graph->SetSources({name});
  return ops::Gather(Parameter(*ids->graph, name + ".weight", {rows, width}), ids, 0);
}

}  // namespace hvm::hf
