#include "compiler/frontend/onnx/call.h"

#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/exact_dim.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ir/limits.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/control.h"
#include "compiler/ops/elementwise.h"

namespace hvm::onnx {
namespace {

using ir::GraphError;
using ir::Shape;
using ir::Value;

template <typename T>
T Only(const std::vector<T>& list, const std::string& name, const char* kind) {
  if (list.size() == 1) return list.front();
  throw GraphError(absl::StrCat("the attribute '", name, "' must be ", kind));
}

int64_t Narrow(int64_t value, const std::string& name) {
  if (std::in_range<int32_t>(value)) return value;
  throw GraphError(
      absl::StrCat("the attribute '", name, "' has ", value, ", which exceeds 32 bits"));
}

Shape DimsWithin(Value* value, const std::string& what, ir::Bounds bounds) {
  if (!ir::StaticShape(value->shape())) {
    throw GraphError(absl::StrCat("'", what, "' has the shape ", ir::ToString(value->shape()),
                                  "; a number of entries that varies is not supported"));
  }
  ir::CheckLimit(absl::StrCat("'", what, "'").c_str(), ir::ElementCount(value->shape()).offset(),
                 "entries", ir::kMaxListedSizes);
  if (IsFloat(value->dtype())) value = ops::Cast(value, DType::kI64);
  if (value->constant || value->elements) {
    const auto elements = value->constant ? value->constant->Elements() : *value->elements;
    if (std::optional<Shape> dims = ExactDims(*value->graph, elements)) return *dims;
  }
  return ops::Read(value, what, bounds);
}

}  // namespace

Shape DimsOf(Value* value, const std::string& what) {
  return DimsWithin(value, what, {-ir::kUnbounded, ir::kUnbounded});
}

Shape SizesOf(Value* value, const std::string& what) {
  Shape sizes = DimsWithin(value, what, {});
  for (const ir::Dim& size : sizes) {
    value->graph->RequireLessEqual(0, size, absl::StrCat("'", what, "' must not be negative"));
  }
  return sizes;
}

void RequireRank(const Value* value, int rank, const std::string& what) {
  if (value->rank() == rank) return;
  throw GraphError(
      absl::StrCat("'", what, "' is ", ir::ToString(value->type), ", but must have rank ", rank));
}

void RequireSaturation(Call& call, DType to) {
  if (call.Flag("saturate", true) || to != DType::kF8E4M3) return;
  throw GraphError("a conversion to float8e4m3fn that does not saturate is not supported");
}

Call::Call(Scope& scope, const Node& node)
    : scope_(scope), node_(node), attributes_(scope.AttributesOf(node)) {
  Ignore({"consumed_inputs", "broadcast", "is_test"});  // From before opset 7.
}

ir::Graph& Call::graph() const { return scope_.graph(); }
int64_t Call::opset() const { return scope_.OpsetOf(node_); }

Value* Call::FindInput(int index) {
  if (index >= input_count()) return nullptr;
  if (inputs_) return (*inputs_)[index];
  used_inputs_.insert(index);
  return scope_.Find(node_.inputs[index]);
}

Value* Call::AnyInput(int index) {
  Value* value = FindInput(index);
  if (!value) throw GraphError(absl::StrCat("input ", index, " is missing"));
  return value;
}

Value* Call::Input(int index) {
  Value* value = AnyInput(index);
  if (Held(value))
    throw GraphError(absl::StrCat("input ", index, " must be a tensor, not a sequence"));
  return value;
}

Value* Call::OptionalInput(int index) { return FindInput(index) ? Input(index) : nullptr; }

Values Call::Inputs() {
  Values inputs = {Input(0)};
  while (std::ssize(inputs) < input_count()) inputs.push_back(Input(std::ssize(inputs)));
  return inputs;
}

std::optional<weights::Codes> Call::FourBitInput(int index) {
  if (inputs_ || index >= input_count()) return std::nullopt;
  used_inputs_.insert(index);
  return scope_.FindCodes(node_.inputs[index]);
}

int Call::input_count() const {
  return static_cast<int>(inputs_ ? inputs_->size() : node_.inputs.size());
}

Shape Call::Dims(int index, const std::string& what) { return DimsOf(Input(index), what); }
Shape Call::Sizes(int index, const std::string& what) { return SizesOf(Input(index), what); }

ir::Dim Call::OneDim(int index, const std::string& what) {
  const Shape dims = Dims(index, what);
  if (dims.size() != 1) throw GraphError(absl::StrCat("'", what, "' must be one number"));
  return dims.front();
}

std::optional<Shape> Call::MovedDims(const std::string& name, int index) {
  if (OptionalInput(index)) return Dims(index, name);
  if (!Has(name)) return std::nullopt;
  const Integers integers = WideInts(name);
  ir::CheckLimit(absl::StrCat("'", name, "'").c_str(), std::ssize(integers), "entries",
                 ir::kMaxListedSizes);
  return Shape(integers.begin(), integers.end());
}

const Sequence& Call::SequenceInput(int index) {
  if (const Sequence* sequence = Held(AnyInput(index))) return *sequence;
  throw GraphError(absl::StrCat("input ", index, " must be a sequence"));
}

Value* Call::Hold(Sequence sequence) { return scope_.Hold(std::move(sequence)); }
const Sequence* Call::Held(const Value* value) const { return scope_.Held(value); }

int Call::output_count() const { return static_cast<int>(node_.outputs.size()); }

bool Call::Wants(int output) const {
  return output < output_count() && !node_.outputs[output].empty();
}

const Attribute* Call::Find(const std::string& name, bool required) {
  used_attributes_.insert(name);
  if (Has(name)) return attributes_.at(name);
  if (required) throw GraphError(absl::StrCat("the attribute '", name, "' is missing"));
  return nullptr;
}

int64_t Call::Int(const std::string& name, std::optional<int64_t> fallback) {
  const int64_t value = WideInt(name, fallback);
  return Has(name) ? Narrow(value, name) : value;
}

int64_t Call::WideInt(const std::string& name, std::optional<int64_t> fallback) {
  const Attribute* attribute = Find(name, !fallback);
  return attribute ? Only(attribute->integers, name, "an integer") : *fallback;
}

int Call::Axis(const std::string& name, int64_t fallback, int rank) {
  return ops::ResolveAxis(Int(name, fallback), rank);
}

double Call::Float(const std::string& name, std::optional<double> fallback) {
  const Attribute* attribute = Find(name, !fallback);
  if (attribute == nullptr) return *fallback;
  // ONNX's float attributes are f32, so the Python package gives an f64 graph's as tensors.
  return Only(attribute->tensor ? attribute->tensor->reals : attribute->reals, name, "a float");
}

std::string Call::String(const std::string& name, const char* fallback) {
  const Attribute* attribute = Find(name, !fallback);
  return attribute ? Only(attribute->strings, name, "a string") : fallback;
}

int Call::Choice(const std::string& name, std::initializer_list<const char*> choices) {
  const std::string chosen = String(name, *choices.begin());
  std::string listed;
  for (const char* const& choice : choices) {
    if (chosen == choice) return static_cast<int>(&choice - choices.begin());
    absl::StrAppend(&listed, listed.empty() ? "" : ", ", choice);
  }
  throw GraphError(absl::StrCat(name, " '", chosen, "' is not supported; these are: ", listed));
}

Integers Call::Ints(const std::string& name, const Integers& fallback) {
  for (const int64_t value : WideInts(name)) Narrow(value, name);
  return WideInts(name, fallback);
}

Integers Call::WideInts(const std::string& name, const Integers& fallback) {
  const Attribute* attribute = Find(name, /*required=*/false);
  return attribute ? attribute->integers : fallback;
}

std::vector<double> Call::Floats(const std::string& name) {
  const Attribute* attribute = Find(name, /*required=*/false);
  return attribute ? attribute->reals : std::vector<double>();
}

std::vector<std::string> Call::Strings(const std::string& name) {
  const Attribute* attribute = Find(name, /*required=*/false);
  return attribute ? attribute->strings : std::vector<std::string>();
}

DType Call::Type(const std::string& name, std::optional<DType> fallback) {
  const int64_t number = fallback ? Int(name, 0) : Int(name);
  return number == 0 && fallback ? *fallback : ElementType(number);
}

Value* Call::Tensor(const std::string& name) {
  const Attribute* attribute = Find(name, /*required=*/true);
  if (!attribute->tensor) throw GraphError(absl::StrCat("'", name, "' must be a tensor"));
  return scope_.Load(*attribute->tensor);
}

const Graph& Call::Subgraph(const std::string& name) {
  const Attribute* attribute = Find(name, /*required=*/true);
  if (!attribute->graph) throw GraphError(absl::StrCat("'", name, "' must be a graph"));
  return *attribute->graph;
}

void Call::Ignore(std::initializer_list<const char*> names) {
  used_attributes_.insert(names.begin(), names.end());
}

Values Call::Import(const Graph& subgraph, ops::Region& region, const Values& inputs) {
  return scope_.Nested(subgraph, &region).Run(inputs);
}

Values Call::Import(const Graph& subgraph, const Values& inputs) {
  return scope_.Nested(subgraph, nullptr).Run(inputs);
}

Value* Call::As(const std::string& op, Values inputs) {
  return AllAs(op, std::move(inputs)).front();
}

Values Call::AllAs(const std::string& op, Values inputs) {
  return AllAs(scope_.importer().operators.Find(op)->import, std::move(inputs));
}

Values Call::AllAs(const std::function<Results(Call&)>& import, Values inputs) {
  Call other = *this;
  other.inputs_ = std::move(inputs);
  Values results = import(other).values;
  used_attributes_ = other.used_attributes_;
  return results;
}

bool Call::Decide(const ir::Dim& condition, bool usual) { return scope_.Decide(condition, usual); }

void Call::CheckAllUsed() const {
  for (const auto& [name, attribute] : attributes_) {
    if (used_attributes_.contains(name) || name.starts_with('_')) continue;
    throw GraphError(absl::StrCat("the attribute '", name, "' is not supported"));
  }
  for (int index = 0; index < input_count(); ++index) {
    if (used_inputs_.contains(index) || !scope_.Find(node_.inputs[index])) continue;
    throw GraphError(
        absl::StrCat("input ", index, " ('", node_.inputs[index], "') is not supported"));
  }
}

}  // namespace hvm::onnx
