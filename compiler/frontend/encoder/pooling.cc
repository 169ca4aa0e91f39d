#include "compiler/frontend/encoder/pooling.h"

#include <array>
#include <filesystem>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

using ir::Value;

// A mode's name, and the flag that older files have for it. Their results join in this order.
constexpr auto kModes = std::to_array<std::pair<const char*, const char*>>({
    {"cls", "pooling_mode_cls_token"},
    {"max", "pooling_mode_max_tokens"},
    {"mean", "pooling_mode_mean_tokens"},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
    {"lasttoken", "pooling_mode_lasttoken"},
});

Value* OverTokens(ir::Fn combine, Value* x, Value* mask, double masked) {
  return ops::Reduce(combine, ops::Where(ops::Unsqueeze(mask, {2}), x, ops::ScalarLike(x, masked)),
                     {1}, false);
}

// Null for a mode that is not supported.
Value* PoolBy(const std::string& mode, Value* x, Value* mask) {
  if (mode == "cls") return ops::Squeeze(ops::Slice(x, 1, 0, 1), {1});
  if (mode == "max") return OverTokens(ir::Fn::kMax, x, mask, -1e9);
  if (mode != "mean" && mode != "mean_sqrt_len_tokens") return nullptr;
  Value* count = ops::Reduce(ir::Fn::kAdd, ops::Cast(mask, DType::kF32), {1}, true);
  count = ops::Max(count, ops::ScalarLike(count, 1e-9));
  return ops::Div(OverTokens(ir::Fn::kAdd, x, mask, 0), mode == "mean" ? count : ops::Sqrt(count));
}

Value* PoolAsConfigured(const Json& config, Value* x, Value* mask) {
  std::vector<Value*> parts;
  const auto add = [&](const std::string& mode, const Json& setting) {
    if (parts.emplace_back(PoolBy(mode, x, mask)) == nullptr) setting.Refuse();
  };
  if (const Json modes = config["pooling_mode"]) {
    for (const Json& mode : modes.is_array() ? modes.Items() : std::vector{modes})
      add(mode.Text(), mode);
  } else {
    for (const auto& [mode, flag] : kModes) {
      if (config[flag].Flag()) add(mode, config[flag]);
    }
  }
  if (parts.empty()) config.Fail("which names no pooling mode");
  return ops::Concat(parts, 1);
}

}  // namespace

Value* Pool(const std::string& folder, Value* x, Value* mask) {
  const Json lowers = Json::ReadIfPresent(folder + "/sentence_bert_config.json")["do_lower_case"];
  if (lowers.Flag()) lowers.Refuse();
  const Json prompts = Json::ReadIfPresent(folder + "/config_sentence_transformers.json");
  if (const Json name = prompts["default_prompt_name"];
      name && !prompts["prompts"][name.Text()].Text().empty()) {
    name.Refuse();
  }
  if (std::error_code error; !std::filesystem::exists(folder + "/modules.json", error)) {
    return PoolBy("mean", x, mask);
  }
  const Json modules = Json::Read(folder + "/modules.json");
  for (const Json& module : modules.Items()) {
    const std::string type = module["type"].Text();
    if (type.ends_with(".Pooling") && x->rank() == 3) {
      x = PoolAsConfigured(Json::Read(folder + "/" + module["path"].Text() + "/config.json"), x,
                           mask);
    } else if (type.ends_with(".Normalize") && x->rank() == 2) {
      Value* length = ops::Sqrt(ops::Reduce(ir::Fn::kAdd, ops::Mul(x, x), {1}, true));
      x = ops::Div(x, ops::Max(length, ops::ScalarLike(x, 1e-12)));
    } else if (!type.ends_with(".Transformer")) {
      module["type"].Refuse();
    }
  }
  if (x->rank() != 2) modules.Fail("which has no pooling");
  return x;
}

}  // namespace hvm::hf
