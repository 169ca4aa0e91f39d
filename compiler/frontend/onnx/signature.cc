#include "compiler/frontend/onnx/signature.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/tensors.h"
#include "compiler/ir/limits.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::GraphError;

constexpr int64_t kTypicalLength = 128;
// How far above its minimum a symbol is searched for the first size that a guard allows.
constexpr int64_t kMaxRaise = 4096;
// A name with more uses, such as that of a decoder's past, is taken at its word.
constexpr int kMaxNamesakes = 8;

std::string NameOf(const ValueInfo& input, size_t axis) {
  const std::string& name = std::get<std::string>((*input.shape)[axis]);
  const bool unnamed = name.empty() || name == "?" || name == "None" || name == "-1";
  return unnamed ? absl::StrCat(input.name, "_", axis) : name;
}

DType CheckedType(const ValueInfo& input) {
  try {
    if (input.kind != "tensor") throw GraphError("the type " + input.kind + " is not supported");
    if (!input.shape) throw GraphError("an unknown rank is not supported; export it with a shape");
    ir::CheckLimit("it", std::ssize(*input.shape), "axes", ir::kMaxRank);
    return ElementType(input.element_type);
  } catch (const GraphError& error) {
    throw GraphError(absl::StrCat("input '", input.name, "': ", error.what()));
  }
}

Dim MakeSize(const std::string& name, const DimRange& range, int64_t typical) {
  const int64_t chosen = range.typical.value_or(std::max(range.min, std::min(typical, range.max)));
  if (range.min < 0 || chosen < range.min || chosen > range.max) {
    throw GraphError(absl::StrCat("the dimension '", name, "' needs 0 <= MIN <= TYPICAL <= MAX"));
  }
  return range.min == range.max ? range.min : Dim::Symbol(name, {range.min, range.max}, chosen);
}

// A name such as "past + seq", in terms of the other names.
struct Sum {
  Dim value;
  int names = 0;
};

std::optional<Sum> ParseSum(const std::string& text, const std::map<std::string, Dim>& sizes) {
  if (text.find('+') == std::string::npos) return std::nullopt;
  Sum sum;
  std::istringstream stream(text);
  for (std::string term; std::getline(stream, term, '+');) {
    absl::StripAsciiWhitespace(&term);
    if (int32_t number = 0; absl::SimpleAtoi(term, &number)) {
      sum.value = sum.value + number;
    } else if (sizes.contains(term)) {
      sum = {sum.value + sizes.at(term), sum.names + 1};
    } else {
      return std::nullopt;
    }
  }
  return sum;
}

std::vector<Dim> SymbolsOf(const Dim& dim) {
  std::vector<Dim> symbols;
  ir::ForEachLeaf(dim, [&](const Dim& leaf) {
    if (std::ranges::find(symbols, leaf) == symbols.end()) symbols.push_back(leaf);
  });
  return symbols;
}

Dim With(const Dim& dim, const std::string& symbol, const Dim& value) {
  return ir::Substitute(dim, [&](const ir::Atom& atom) {
    return atom.name == symbol ? std::optional(value) : std::nullopt;
  });
}

}  // namespace

Signature::Signature(const std::vector<ValueInfo>& inputs, const ImportOptions& options)
    : options_(options) {
  const auto size_of = [&](const std::string& name, int64_t typical) {
    return MakeSize(name, options.dims.contains(name) ? options.dims.at(name) : DimRange(),
                    typical);
  };
  for (const ValueInfo& input : inputs) {
    ir::TensorType type = {CheckedType(input)};
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      if (const int64_t* size = std::get_if<int64_t>(&(*input.shape)[axis])) {
        type.shape.emplace_back(*size);
        continue;
      }
      const std::string name = NameOf(input, axis);
      if (sizes_.emplace(name, size_of(name, axis == 0 ? 1 : kTypicalLength)).second) {
        order_.push_back(name);
      }
      type.shape.push_back(sizes_.at(name));
    }
    inputs_.push_back({input.name, type});
  }

  std::string known;
  for (const std::string& name : order_) {
    absl::StrAppend(&known, known.empty() ? "" : ", ", name);
    const std::optional<Sum> sum = ParseSum(name, sizes_);
    if (!sum || options.dims.contains(name)) continue;
    // Exporters write "past + 1" for what is past + seq in a prefill, so that is only a hint.
    Replace(name, sum->names > 1 ? sum->value : size_of(name, ir::Typical(sum->value)));
  }
  for (const auto& [name, range] : options.dims) {
    if (sizes_.contains(name)) continue;
    throw GraphError(absl::StrCat("no input has a dimension '", name, "'; ",
                                  known.empty() ? "all of its sizes are fixed" : "it has ", known));
  }
  SeparateNamesakes(inputs);
}

void Signature::SeparateNamesakes(const std::vector<ValueInfo>& inputs) {
  std::map<std::string, int> all_uses;
  for (const Input& input : inputs_) {
    for (const Dim& size : input.type.shape) ++all_uses[ir::ToString(size)];
  }
  std::map<std::string, int> uses;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs_[i].type.shape.size(); ++axis) {
      Dim& size = inputs_[i].type.shape[axis];
      const ir::Atom* symbol = size.atom();
      if (symbol == nullptr || symbol->name != NameOf(inputs[i], axis)) continue;
      const int use = ++uses[symbol->name];
      const std::string name = absl::StrCat(symbol->name, ".", use);
      if (use == 1 || all_uses[symbol->name] > kMaxNamesakes || sizes_.contains(name)) continue;
      declared_names_[name] = symbol->name;
      order_.push_back(name);
      size = sizes_[name] = Dim::Symbol(name, symbol->bounds, symbol->typical);
    }
  }
}

const std::string& Signature::DeclaredName(const std::string& symbol) const {
  const auto found = declared_names_.find(symbol);
  return found == declared_names_.end() ? symbol : found->second;
}

bool Signature::JoinNamesakes(const ir::Guard& guard) {
  if (guard.relation != ir::Guard::Relation::kEqual || declared_names_.empty()) return false;
  Dim difference = guard.b - guard.a;
  const std::vector<Dim> symbols = SymbolsOf(difference);
  std::map<std::string, std::vector<Dim>> by_name;
  for (const Dim& symbol : symbols) by_name[DeclaredName(symbol.atom()->name)].push_back(symbol);
  // With three or more, as in a sum of two that must equal another such, it is not clear which.
  std::erase_if(by_name, [](const auto& entry) { return entry.second.size() != 2; });
  for (auto& [name, pair] : by_name) {
    std::ranges::sort(pair, {}, [](const Dim& symbol) { return symbol.atom()->name; });
    difference = With(difference, pair[1].atom()->name, pair[0]);
  }
  if (by_name.empty() || difference != 0) return false;
  for (const auto& [name, pair] : by_name) Replace(pair[1].atom()->name, pair[0]);
  return true;
}

bool Signature::JoinAllNamesakes() {
  bool joined = false;
  for (const auto& [symbol, name] : declared_names_) {
    const Dim first = sizes_.at(name);
    const ir::Atom* own = sizes_.at(symbol).atom();
    if (own == nullptr || own->name != symbol || ir::Mentions(first, sizes_.at(symbol))) continue;
    Replace(symbol, first);
    joined = true;
  }
  return joined;
}

std::vector<ir::Value*> Signature::AddInputsTo(ir::Graph& graph) const {
  std::vector<ir::Value*> values;
  for (const Input& input : inputs_) values.push_back(graph.AddInput(input.name, input.type));
  return values;
}

bool Signature::Learn(const std::vector<ir::Guard>& guards) {
  const auto is_ours = [&](const Dim& symbol) { return sizes_.contains(symbol.atom()->name); };
  bool learnt = false;
  for (const ir::Guard& guard : guards) {
    if (!std::ranges::all_of(SymbolsOf(guard.b - guard.a), is_ours)) continue;
    const Dim slack = Updated(guard.b - guard.a);
    const bool equal = guard.relation == ir::Guard::Relation::kEqual;
    learnt |= equal ? LearnEquality(slack) || LearnNotEmpty(slack, guard.message)
                    : LearnBounds(slack, guard.message);
  }
  return learnt;
}

std::vector<std::string> Signature::Narrowings() const {
  std::vector<std::string> sentences;
  for (const auto& [name, range] : options_.dims) {
    const ir::Bounds bounds = ir::BoundsOf(sizes_.at(name));
    if (min_reasons_.contains(name)) {
      sentences.push_back(absl::StrCat("the dimension '", name, "' starts at ", bounds.min,
                                       ", not at ", range.min, ": ", min_reasons_.at(name)));
    }
    if (max_reasons_.contains(name) && range.max != ir::kUnbounded) {
      sentences.push_back(absl::StrCat("the dimension '", name, "' ends at ", bounds.max,
                                       ", not at ", range.max, ": ", max_reasons_.at(name)));
    }
  }
  return sentences;
}

bool Signature::LearnEquality(const Dim& zero) {
  for (const std::string& name : std::views::reverse(order_)) {
    const Dim symbol = sizes_.at(name);
    if (!symbol.atom() || symbol.atom()->name != name || options_.dims.contains(DeclaredName(name)))
      continue;
    for (const Dim& value : {symbol - zero, symbol + zero}) {
      if (ir::Mentions(value, symbol) || !ir::ProveLessEqual(0, value)) continue;
      Replace(name, value);
      return true;
    }
  }
  return false;
}

// x[-n:] has n elements unless n is 0. A graph that counts on that is simpler if n is positive.
bool Signature::LearnNotEmpty(const Dim& zero, const std::string& reason) {
  return std::ranges::any_of(SymbolsOf(zero), [&](const Dim& size) {
    const ir::Atom& symbol = *size.atom();
    if (symbol.bounds.min != 0 || With(zero, symbol.name, 0) == 0) return false;
    const Dim positive = Dim::Symbol(symbol.name, {1, symbol.bounds.max}, 1);
    return With(zero, symbol.name, positive) == 0 && LearnBounds(size - 1, reason);
  });
}

bool Signature::LearnBounds(const Dim& slack, const std::string& reason) {
  const std::vector<Dim> symbols = SymbolsOf(slack);
  if (symbols.size() != 1) return false;
  const ir::Atom& symbol = *symbols.front().atom();
  const auto slack_at = [&](int64_t size) { return *With(slack, symbol.name, size).constant(); };

  ir::Bounds bounds = symbol.bounds;
  while (slack_at(bounds.min) < 0) {
    if (++bounds.min > symbol.bounds.min + kMaxRaise) return false;
  }
  const int64_t slope = slack.terms().front().coefficient;
  if (slope < 0 && slope >= -ir::kUnbounded && slack == slope * symbols.front() + slack.offset()) {
    bounds.max = std::min(bounds.max, slack.offset() / -slope);
  }
  if (bounds.min >= bounds.max) return false;
  if (bounds.min == symbol.bounds.min && bounds.max == symbol.bounds.max) return false;
  if (bounds.min != symbol.bounds.min) min_reasons_[symbol.name] = reason;
  if (bounds.max != symbol.bounds.max) max_reasons_[symbol.name] = reason;
  Replace(symbol.name,
          Dim::Symbol(symbol.name, bounds, std::clamp(symbol.typical, bounds.min, bounds.max)));
  return true;
}

Dim Signature::Updated(const Dim& dim) const {
  return ir::Substitute(dim, [&](const ir::Atom& atom) { return sizes_.at(atom.name); });
}

void Signature::Replace(const std::string& symbol, const Dim& value) {
  for (auto& [name, size] : sizes_) size = With(size, symbol, value);
  for (Input& input : inputs_) {
    for (Dim& size : input.type.shape) size = With(size, symbol, value);
  }
}

}  // namespace hvm::onnx
