#include "compiler/frontend/onnx/operators.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/ops/custom_operator.h"

namespace hvm::onnx {
namespace {

constexpr size_t kMaxNodesNamed = 3;

struct Exclusion {
  const char* kind;
  std::string_view words;  // An operator is of this kind if its name contains one of them.
};

constexpr auto kExclusions = std::to_array<Exclusion>({
    {"gradients and optimisers", "ai.onnx.preview.training."},
    {"the ML domain", "ai.onnx.ml."},
    {"strings", "String Regex TfIdf"},
    {"mapping a sequence", "SequenceMap"},
    {"optionals", "Optional"},
    {"image decoding", "ImageDecoder"},
});

std::string Remark(const std::string& op) {
  for (auto [kind, words] : kExclusions) {
    while (!words.empty()) {
      const std::string_view word = words.substr(0, words.find(' '));
      if (op.find(word) != std::string::npos) return absl::StrCat(" (out of scope: ", kind, ")");
      words.remove_prefix(std::min(word.size() + 1, words.size()));
    }
  }
  return "";
}

std::string ListNodes(const std::vector<std::string>& names) {
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxNodesNamed); ++i) {
    absl::StrAppend(&list, i == 0 ? "'" : ", '", names[i], "'");
  }
  if (names.size() <= kMaxNodesNamed) return list;
  return absl::StrCat(list, " and ", names.size() - kMaxNodesNamed, " more");
}

}  // namespace

OperatorTable::OperatorTable()
    : families_{
          {"Elementwise", ElementwiseRows()},
          {"Activations", ActivationRows()},
          {"Constants and shapes", ShapeRows()},
          {"Slicing and joining", SliceRows()},
          {"Reductions", ReductionRows()},
          {"Matrices", MatrixRows()},
          {"Convolution and pooling", WindowRows()},
          {"Normalization", NormalizationRows()},
          {"Resizing", ResizeRows()},
          {"Sampling", SamplingRows()},
          {"Scattering", ScatterRows()},
          {"Sorting", SortingRows()},
          {"Attention", AttentionRows()},
          {"ONNX Runtime's attention", FusedAttentionRows()},
          {"ONNX Runtime's decoders", OrtDecoderRows()},
          {"Recurrent layers", RecurrentRows()},
          {"Quantization", QuantizationRows()},
          {"ONNX Runtime's QOperators", QOperatorRows()},
          {"Signals", SignalRows()},
          {"Random numbers", RandomRows()},
          {"Losses", LossRows()},
          {"Sequences", SequenceRows()},
          {"Control flow and sizes that come from data", ControlRows()},
      } {
  for (const Family& family : families_) {
    for (const Row& row : family.rows) rows_.emplace(row.op, row);
  }
}

void OperatorTable::Add(const ops::CustomOperator& op) {
  const ops::CustomOperator& first =
      *customs_.try_emplace(op.name, std::make_shared<ops::CustomOperator>(op)).first->second;
  if (first.source == op.source) return;
  throw ir::GraphError(absl::StrCat(first.file, " and ", op.file, " both define ", op.name));
}

const ops::CustomOperator* OperatorTable::FindCustom(const std::string& op) const {
  const auto found = customs_.find(op);
  return found == customs_.end() ? nullptr : found->second.get();
}

const Row* OperatorTable::Find(const std::string& op) const {
  const auto found = rows_.find(op);
  return found == rows_.end() ? nullptr : &found->second;
}

void OperatorTable::CheckSupported(const Model& model) const {
  std::map<std::string, std::vector<std::string>> missing;
  std::set<const Function*> visited;
  const std::function<void(const Graph&)> scan = [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (FindCustom(node.op)) continue;
      const Function* function = model.FindFunction(node);
      if (!function && !Find(node.op)) missing[node.op].push_back(node.name);
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) scan(*attribute.graph);
      }
      if (!function || !visited.insert(function).second) continue;
      scan(function->body);
      for (const auto& [name, attribute] : function->defaults) {
        if (attribute.graph) scan(*attribute.graph);
      }
    }
  };
  scan(model.graph);
  if (missing.empty()) return;

  std::string message =
      "these operators are not supported (docs/operators.md lists those that are):";
  for (const auto& [op, nodes] : missing) {
    absl::StrAppend(&message, "\n  ", op, Remark(op), " at ", ListNodes(nodes));
  }
  const auto has_domain = [](const auto& entry) {
    return entry.first.find('.') != entry.first.npos;
  };
  if (std::ranges::any_of(missing, has_domain)) {
    message +=
        "\nAn operator of your own can be given as CUDA source: see docs/custom-operators.md.";
    for (const auto& [name, op] : customs_) {
      absl::StrAppend(&message, "\n  ", op->file, " defines ", name);
    }
  }
  throw ir::GraphError(message);
}

std::string OperatorTable::Markdown() const {
  std::string supported = "| Family | Operators |\n|---|---|\n";
  std::string limits = "| Operator | Limits |\n|---|---|\n";
  for (const Family& family : families_) {
    absl::StrAppend(&supported, "| ", family.title, " |");
    for (const Row& row : family.rows) {
      absl::StrAppend(&supported, &row == &family.rows.front() ? " " : ", ", row.op);
      if (*row.limits) absl::StrAppend(&limits, "| ", row.op, " | ", row.limits, " |\n");
    }
    supported += " |\n";
  }
  return absl::StrCat(supported, "\n", limits);
}

}  // namespace hvm::onnx
