#include "compiler/lower/describe.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/printer.h"
#include "compiler/lower/cost.h"
#include "compiler/lower/signature.h"

namespace hvm::lower {
namespace {

using ValueNumbers = std::map<const ir::Value*, int>;

// An expression shares its parts and its text does not, so that could be of any length.
constexpr int64_t kMostPartsPrinted = 200;

// The place of `text` in `list`, to which it is added if it is new.
int AddOnce(const std::string& text, std::vector<std::string>& list) {
  const auto place = std::ranges::find(list, text) - list.begin();
  if (place == std::ssize(list)) list.push_back(text);
  return static_cast<int>(place);
}

const ir::Value* ValueOf(const codegen::Argument& argument) {
  if (const auto* stored = std::get_if<codegen::Stored>(&argument)) return stored->value;
  const auto* packed = std::get_if<codegen::Packed>(&argument);
  return packed != nullptr ? packed->source : nullptr;
}

int PlaceAmongArguments(const ir::Value* value, const codegen::Launch& launch) {
  const auto found = std::ranges::find(launch.arguments, value, ValueOf);
  return found == launch.arguments.end() ? -1 : static_cast<int>(found - launch.arguments.begin());
}

std::string ValueName(const ir::Value* value, const ValueNumbers& numbers) {
  return numbers.contains(value) ? absl::StrCat("x", numbers.at(value)) : "a constant";
}

std::string ArgumentText(const codegen::Argument& argument, const ValueNumbers& numbers) {
  if (const auto* packed = std::get_if<codegen::Packed>(&argument)) {
    return absl::StrCat(ValueName(packed->source, numbers), " (", packed->form, ")");
  }
  if (const ir::Value* value = ValueOf(argument)) return ValueName(value, numbers);
  if (const auto* size = std::get_if<codegen::Size>(&argument)) return ir::ToString(size->value);
  if (std::holds_alternative<codegen::Scratch>(argument)) return "scratch";
  return std::holds_alternative<codegen::StatusWord>(argument) ? "status word" : "error code";
}

// As in "x2[i0, i1] = Add(x0[i0, i1], x1[i1])".
std::string Formula(const ir::Node& node, const ValueNumbers& numbers) {
  std::map<const ir::ExprNode*, int64_t> parts;
  ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    int64_t count = 1;
    for (const ir::Expr& arg : part->args) count += parts[arg.get()];
    parts[part.get()] = std::min(count, kMostPartsPrinted);
  });
  const std::string element = ValueName(node.result(), numbers) + ir::ToString(node.compute->axes);
  if (parts[node.compute->body.get()] == kMostPartsPrinted) {
    return element + " is too long to print: see the kernel's source";
  }
  const auto renumber = [&](int operand, DType dtype, const ir::Position& position) {
    return ir::Load(numbers.at(node.operands[operand]), dtype, position);
  };
  return element + " = " + ir::ToString(ir::Substitute(node.compute->body, {}, {}, renumber));
}

std::string Definition(const std::vector<const ir::Node*>& nodes, const fusion::Group& group,
                       const ValueNumbers& numbers) {
  const auto labels = [&](const auto& values) {
    return absl::StrJoin(values, ", ", [&](std::string* text, const ir::Value* value) {
      *text += ValueName(value, numbers);
    });
  };
  std::map<int, const ir::Value*> inputs;
  for (const ir::Node* node : nodes) {
    for (const ir::Value* operand : node->operands) {
      if (std::ranges::count(nodes, operand->producer) == 0) inputs[numbers.at(operand)] = operand;
    }
  }
  std::string text;
  for (const auto& [number, input] : inputs) {
    absl::StrAppend(&text, ValueName(input, numbers), ": ", ir::TypeAndStorage(*input), "\n");
  }
  for (const ir::Node* node : nodes) {
    absl::StrAppend(&text, labels(node->results), " = ", node->op, "(", labels(node->operands),
                    ")");
    if (!node->attributes.empty()) absl::StrAppend(&text, " ", ir::ToString(node->attributes));
    for (const ir::Value* result : node->results) {
      const bool is_stored = std::ranges::count(group.outputs, result) != 0;
      absl::StrAppend(&text, result == node->result() ? " : " : ", ",
                      is_stored ? ir::TypeAndStorage(*result) : ir::ToString(result->type));
    }
    text += "\n";
    if (node->compute) absl::StrAppend(&text, "    ", Formula(*node, numbers), "\n");
  }
  return absl::StrCat(text, "return ", labels(group.outputs), "\n");
}

}  // namespace

Describer::Describer(const Step& step) : step_(step) {
  for (const ir::Value* output : step.group.outputs) {
    shared_.info.outputs.push_back(SpecOf(output->name, {output->storage.dtype, output->shape()}));
    shared_.details.placements.push_back({.order = output->storage.order});
  }
  const ir::Node& root = *step.group.root;
  if (step.group.anchor != fusion::Anchor::kNone) shared_.details.anchor = root.op;
  if (!root.sources.empty()) shared_.details.root_node = root.sources.front();
}

Description Describer::Describe(const codegen::Variant& variant, const codegen::Launch& launch,
                                const std::string& previous,
                                const std::vector<std::string>& origins) {
  const fusion::Group& group = step_.group;
  Description description = shared_;
  schema::LaunchInfo& info = description.info;
  schema::LaunchDetails& details = description.details;
  info.schedule = launch.description;
  std::vector<const ir::Node*> nodes;
  if (launch.absorbs_offer) nodes = group.offer->nodes();
  std::ranges::copy(group.nodes(), std::back_inserter(nodes));
  for (const ir::Node* node : nodes) {
    info.ops.push_back(node->op);
    for (const std::string& source : node->sources) {
      if (!source.empty()) AddOnce(source, info.nodes);
    }
  }

  if (!previous.empty()) info.inputs.push_back(previous);
  Numbers numbers;
  std::set<int> taken;  // Two results of one launch have the same origin.
  for (size_t i = 0; i < origins.size(); ++i) {
    if (origins[i].empty()) continue;
    const int number = AddOnce(origins[i], info.inputs);
    if (taken.insert(number).second) numbers.emplace(ValueOf(launch.arguments[i]), number);
  }
  auto next = static_cast<int>(info.inputs.size());
  const auto number = [&](const ir::Value* value) {
    if (numbers.emplace(value, next).second) ++next;
  };
  for (const ir::Node* node : nodes) {
    std::ranges::for_each(node->operands, number);
    std::ranges::for_each(node->results, number);
  }
  std::ranges::for_each(group.inputs, number);
  std::string& definition = definitions_[numbers];
  if (definition.empty()) definition = Definition(nodes, group, numbers);
  details.definition = definition;
  for (const codegen::Argument& argument : launch.arguments) {
    details.arguments.push_back(ArgumentText(argument, numbers));
  }

  const std::span<const codegen::Launch> later(&launch + 1, &variant.launches.back() + 1);
  for (size_t i = 0; i < group.outputs.size(); ++i) {
    const auto writes = [&](const codegen::Launch& other) {
      return PlaceAmongArguments(group.outputs[i], other) >= 0;
    };
    if (std::ranges::any_of(later, writes)) continue;
    details.placements[i].argument = PlaceAmongArguments(group.outputs[i], launch);
  }
  const auto is_gemm = [](const codegen::Launch& each) { return each.kernel.gemm.has_value(); };
  const bool multiplies =
      std::ranges::any_of(variant.launches, is_gemm) ? is_gemm(launch) : later.empty();
  details.flops = ir::ToString(multiplies ? Flops(group) : 0);
  details.bytes = ir::ToString(TouchedBytes(step_, launch, later.empty()));
  return description;
}

}  // namespace hvm::lower
