#include "compiler/frontend/checkpoint/gguf/model.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/frontend/checkpoint/gguf/settings.h"
#include "compiler/ir/graph.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/weights/rows.h"

namespace hvm::hf::gguf {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr auto kModules = std::to_array<Renaming>({
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {"output", "lm_head"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_sinks", "self_attn.sinks"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_exps", "mlp.experts.gate_proj"},
    {"ffn_up_exps", "mlp.experts.up_proj"},
    {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
    {"ffn_down_exps", "mlp.experts.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
});

// From [blk.N.]MODULE.LEAF. Empty if the module is unknown.
std::string NameInCheckpoint(const std::string& name, const Dialect& dialect) {
  const std::vector<std::string> parts = absl::StrSplit(name, '.');
  const bool is_in_layer = parts.size() == 4 && parts[0] == "blk";
  if (!is_in_layer && parts.size() != 2) return "";
  const std::string& own = parts.end()[-2];
  const auto* found = std::ranges::find(kModules, own, &Renaming::first);
  if (found == kModules.end()) return "";
  const std::string module(own == dialect.renaming.first ? dialect.renaming.second : found->second);
  const std::string layer = is_in_layer ? "layers." + parts[1] + "." : "";
  // These are parameters, and no modules.
  if (own.ends_with("_exps") || own == "attn_sinks")
    return layer + module + (parts.back() == "weight" ? "" : "_" + parts.back());
  return layer + module + "." + parts.back();
}

// The converter puts the two features that RoPE turns together side by side, where transformers has
// them half a head apart.
Weights::Update PairsApart(int64_t head_size) {
  return [head_size](const ir::ConstantPtr& stored, Layout /*layout*/) {
    const ir::TensorType& type = stored->type();
    const ir::Shape rows = {type.shape[0], type.shape.size() == 1 ? 1 : type.shape[1]};
    const ir::ConstantPtr picked = weights::PickRows({stored}, rows, [head_size](int64_t row) {
      const int64_t feature = row % head_size;
      return row - feature + (2 * feature % head_size) + (2 * feature / head_size);
    });
    if (rows == type.shape) return picked;
    return std::make_shared<const ir::Constant>(type, [picked] { return picked->Read(); });
  };
}

ir::ConstantPtr LessOne(const ir::ConstantPtr& stored, Layout /*layout*/) {
  ir::Graph folding("gain");
  ir::Value* gain = ops::Cast(folding.AddConstant(stored), DType::kF32);
  return ops::Sub(gain, ops::ScalarLike(gain, 1))->constant;
}

// gpt-oss's biases of the gate and of up, which the converter parts.
void InterleaveBiases(std::map<std::string, StoredTensor>& tensors, int64_t layer) {
  const std::string experts = absl::StrCat("layers.", layer, ".mlp.experts.");
  if (!tensors.contains(experts + "gate_proj_bias") || !tensors.contains(experts + "up_proj_bias"))
    return;
  StoredTensor gate = tensors.extract(experts + "gate_proj_bias").mapped();
  const StoredTensor up = tensors.extract(experts + "up_proj_bias").mapped();
  const ir::TensorType type = gate.AsConstant(gate.shape)->type();
  const int64_t count = ir::ElementCount(type.shape).offset();
  gate.bytes =
      weights::PickRows({gate.As(gate.element, type), up.As(gate.element, type)}, {2 * count, 1},
                        [count](int64_t i) { return (i % 2 * count) + (i / 2); })
          ->Read();
  gate.shape.back() = 2 * gate.shape.back();
  tensors[experts + "gate_up_proj_bias"] = gate;
}

// That of the weights, if they are all floats with the range of f32.
DType DefaultType(const File& file, const Dialect& dialect) {
  DType dtype = DType::kF32;
  for (const auto& [name, tensor] : file.tensors) {
    if (tensor.element == "BF16") dtype = DType::kBF16;
    if (tensor.element != "BF16" && tensor.element != "F32") return dialect.half;
  }
  return dtype;
}

}  // namespace

Model Translate(const File& file) {
  const Dialect& dialect = FindDialect(file);
  const Json config = ConfigOf(file, dialect);
  std::map<std::string, StoredTensor> tensors;
  for (auto [own, tensor] : file.tensors) {
    if (own == kRopeFactors) continue;
    const std::string name = NameInCheckpoint(own, dialect);
    if (name.ends_with("shared_expert_gate.weight") && tensor.shape.size() == 1)
      tensor.shape.insert(tensor.shape.begin(), 1);
    if (name.empty() || !tensors.emplace(name, tensor).second) {
      throw ir::GraphError(absl::StrCat(tensor.origin, " is no known part of a ",
                                        std::string(dialect.architecture), " model"));
    }
  }
  for (int64_t layer = 0; layer < config["num_hidden_layers"].Size(); ++layer)
    InterleaveBiases(tensors, layer);
  Weights weights = Weights::Of(tensors, file.path, DefaultType(file, dialect));
  for (const auto& [name, tensor] : tensors) {
    const bool is_rotated =
        absl::StrContains(name, ".q_proj.") || absl::StrContains(name, ".k_proj.");
    if (dialect.pairs_features && is_rotated)
      weights.Apply(name, PairsApart(config["head_dim"].Size()));
    if (dialect.adds_one && name.ends_with("norm.weight")) weights.Apply(name, LessOne);
  }
  return {config, std::move(weights)};
}

}  // namespace hvm::hf::gguf
