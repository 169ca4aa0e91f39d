#include "compiler/frontend/onnx/scope.h"

#include <algorithm>
#include <exception>
#include <span>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/custom.h"
#include "compiler/ir/limits.h"

namespace hvm::onnx {
namespace {

using ir::GraphError;
using ir::Value;

// Each node keeps the path of calls that led to it, so a long one counts as more nodes.
constexpr int64_t kPathBytesPerNode = 512;

}  // namespace

Scope::Scope(Importer& importer, ir::Graph& graph)
    : importer_(importer),
      graph_(&graph),
      source_(&importer.model.graph),
      frame_{&importer.model.opsets} {}

Scope Scope::Inner(const Graph& source, ir::Graph& graph) {
  Scope scope(importer_, graph);
  scope.source_ = &source;
  scope.depth_ = depth_ + 1;
  ir::CheckLimit("the model", scope.depth_, "or more levels of subgraphs and function calls",
                 kMaxNesting);
  Scope& decider = host_ != nullptr ? *host_ : *this;
  if (&graph == graph_) {
    scope.host_ = &decider;
  } else {
    scope.decisions_ = decider.decisions_;
    scope.forks_ = decider.forks_;
  }
  return scope;
}

Scope Scope::Nested(const Graph& subgraph, ops::Region* region) {
  Scope scope = Inner(subgraph, region ? region->graph() : *graph_);
  scope.frame_ = frame_;
  scope.outer_ = this;
  scope.region_ = region;
  return scope;
}

Values Scope::Run(const Values& inputs) {
  if (inputs.size() != source_->inputs.size()) {
    throw GraphError(
        absl::StrCat("a graph of ", source_->inputs.size(), " inputs is given ", inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) values_[source_->inputs[i].name] = inputs[i];
  Count(source_->nodes.size());
  const std::vector<std::string> outer_sources = graph_->sources();
  Values outputs = RunFrom(0, {}).values;
  graph_->SetSources(outer_sources);
  return outputs;
}

void Scope::Count(size_t nodes) {
  importer_.nodes +=
      static_cast<int64_t>(nodes) * (1 + (std::ssize(frame_.prefix) / kPathBytesPerNode));
  ir::CheckLimit("the model", importer_.nodes,
                 "nodes or more once its functions and loops are expanded", kMaxNodes);
}

void Scope::ImportNode(const Node& node) {
  graph_->SetSources({frame_.prefix + node.name});
  const size_t guards = graph_->guards().size();
  try {
    const Values results = Import(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      if (i >= results.size() || !results[i]) {
        throw GraphError(absl::StrCat("output ", i, " ('", name, "') is not supported"));
      }
      if (results[i]->name.empty()) results[i]->name = frame_.prefix + name;
      values_[name] = results[i];
    }
  } catch (const Interruption&) {
    throw;
  } catch (const std::out_of_range&) {
    throw GraphError(absl::StrCat(node.op, " node '", node.name,
                                  "': an input or an attribute has too few axes or entries"));
  } catch (const std::exception& error) {
    // A malformed node can also be caught by the IR's own checks.
    throw GraphError(absl::StrCat(node.op, " node '", node.name, "': ", error.what()));
  }
  std::ranges::for_each(std::span(graph_->guards()).subspan(guards), importer_.see_guard);
}

ops::Yield Scope::Outputs() {
  Values outputs;
  for (const ValueInfo& output : source_->outputs) {
    outputs.push_back(Find(output.name));
    if (!outputs.back()) throw GraphError(absl::StrCat("output '", output.name, "' has no value"));
  }
  return {outputs, ir::Shape(outputs.size())};
}

Values Scope::Import(const Node& node) {
  const ops::CustomOperator* custom = importer_.operators.FindCustom(node.op);
  const Function* function = importer_.model.FindFunction(node);
  if (function && !custom) return Inline(node, *function);
  Call call(*this, node);
  Results results =
      custom ? ImportCustom(call, *custom) : importer_.operators.Find(node.op)->import(call);
  call.CheckAllUsed();
  return std::move(results.values);
}

Values Scope::Inline(const Node& node, const Function& function) {
  Scope scope = Inner(function.body, *graph_);
  scope.frame_ = {&function.opsets, AttributesOf(node), frame_.prefix + node.name + "/"};
  for (const auto& [name, value] : function.defaults) scope.frame_.arguments.emplace(name, &value);
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(Find(name));
  inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
  return scope.Run(inputs);
}

Value* Scope::Find(const std::string& name) {
  if (name.empty()) return nullptr;
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const auto initializer = source_->initializers.find(name);
  // The cases of one graph share its weights.
  if (initializer != source_->initializers.end() && !(outer_ && outer_->source_ == source_)) {
    return values_[name] = Load(initializer->second);
  }
  if (!outer_) throw GraphError(absl::StrCat("nothing before it defines '", name, "'"));
  Value* outer = outer_->Find(name);
  if (!outer || !region_) return values_[name] = outer;
  const Sequence* sequence = Held(outer);
  if (!sequence) return values_[name] = region_->Capture(outer);
  Values captured;
  for (Value* tensor : sequence->tensors()) captured.push_back(region_->Capture(tensor));
  return values_[name] = Hold(sequence->With(*graph_, captured));
}

Value* Scope::Hold(Sequence sequence) {
  Value* handle = graph_->AddConstant(ir::MakeConstant({DType::kBool, {0}}, {}));
  importer_.sequences.emplace(handle->constant, std::move(sequence));
  return handle;
}

const Sequence* Scope::Held(const Value* value) const {
  const auto found = importer_.sequences.find(value ? value->constant : nullptr);
  return found == importer_.sequences.end() ? nullptr : &found->second;
}

std::optional<weights::Codes> Scope::FindCodes(const std::string& name) {
  if (name.empty() || values_.contains(name)) return std::nullopt;
  if (const auto found = source_->initializers.find(name); found != source_->initializers.end()) {
    return importer_.loader.LoadCodes(found->second);
  }
  return outer_ ? outer_->FindCodes(name) : std::nullopt;
}

Value* Scope::Load(const Tensor& tensor) {
  return graph_->AddConstant(importer_.loader.Load(tensor), tensor.name);
}

int64_t Scope::OpsetOf(const Node& node) const {
  for (const Opsets* opsets : {frame_.opsets, &importer_.model.opsets}) {
    if (opsets->contains(node.domain)) return opsets->at(node.domain);
  }
  throw GraphError("the model does not say which opset it uses");
}

std::map<std::string, const Attribute*> Scope::AttributesOf(const Node& node) const {
  std::map<std::string, const Attribute*> attributes;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.reference.empty()) {
      attributes[name] = &attribute;
    } else if (frame_.arguments.contains(attribute.reference)) {
      attributes[name] = frame_.arguments.at(attribute.reference);
    }
  }
  return attributes;
}

}  // namespace hvm::onnx
