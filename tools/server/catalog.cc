#include "tools/server/catalog.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_join.h"

namespace hvm::server {
namespace {

Task TaskOf(const Model& model) {
  if (model.kind() == HVM_MODEL_DECODER) return Task::kGenerate;
  if (model.kind() != HVM_MODEL_ENCODER) return Task::kTensors;
  return model.outputs().at(0).name == "scores" ? Task::kScore : Task::kEmbed;
}

template <typename Setting>
std::optional<Setting> SettingOf(const ByModel<Setting>& settings, const std::string& name) {
  if (settings.contains(name)) return settings.at(name);
  return settings.contains("") ? std::optional(settings.at("")) : std::nullopt;
}

int64_t BudgetOf(const Budgets& budgets, const std::string& name) {
  return SettingOf(budgets, name).value_or(0);
}

// A setting that applies to no model is a mistake.
template <typename Setting>
void CheckSettings(const ByModel<Setting>& settings, const char* flag, bool is_for_decoders,
                   const std::list<ServedModel>& models) {
  for (const auto& setting : settings) {
    const std::string& name = setting.first;
    const auto takes_it = [&](const ServedModel& model) {
      return (model.task == Task::kGenerate) == is_for_decoders &&
             (name.empty() || name == model.name);
    };
    if (std::ranges::any_of(models, takes_it)) continue;
    throw std::runtime_error(absl::StrCat(
        flag, " is for ", is_for_decoders ? "decoders" : "encoders and models of tensors",
        ", and none ", name.empty() ? "is served" : "is named '" + name + "'"));
  }
}

bool HasTokenizer(const Generator& generator) {
  try {
    generator.Decode({});
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::optional<TokenFrame> FindFrame(const Model& model) {
  const Encoder encoder(model, {.threads = 1});
  // Empty if the model has no tokenizer, or the text no tokens.
  const auto encode = [&](const char* text) {
    try {
      return encoder.Encode({.text = text, .truncate = true});
    } catch (const Error&) {
      return std::vector<int32_t>();
    }
  };
  const std::vector<int32_t> word = encode("a");
  if (word.empty()) return std::nullopt;
  const std::vector<int32_t> empty = encode("");
  TokenFrame frame;
  if (!empty.empty() && empty.front() == word.front()) frame.first = word.front();
  if (!empty.empty() && empty.back() == word.back()) frame.last = word.back();
  return frame;
}

void Start(ServedModel& served, const Options& options) {
  if (served.task == Task::kEmbed) served.frame = FindFrame(served.model);
  if (served.task != Task::kGenerate) {
    served.runners = std::make_unique<Runners>(
        served.model, options.executors,
        ExecutorOptions{.threads = options.threads,
                        .graphs = !options.no_graphs,
                        .max_run_bytes = BudgetOf(options.working_memory, served.name)});
    return;
  }
  const Generator& generator = served.generator.emplace(
      served.model,
      GeneratorOptions{.cache_bytes = BudgetOf(options.kv_cache, served.name),
                       .max_sequences = options.max_sequences,
                       .max_step_tokens = options.step_tokens,
                       .reuse_prefixes = !options.no_prefix_reuse,
                       .threads = options.threads,
                       .graphs = !options.no_graphs,
                       .chat_template = SettingOf(options.chat_templates, served.name)});
  served.has_tokenizer = HasTokenizer(generator);
  served.chat_style = FindChatStyle(generator);
}

}  // namespace

const char* Describe(Task task) {
  constexpr std::array kTexts = {"takes tensors", "generates text", "embeds text", "scores text"};
  return kTexts.at(static_cast<size_t>(task));
}

ServedModel::ServedModel(const ModelFile& file, const Options& options)
    : name(file.name),
      model(file.path, {.device = options.device}),
      task(TaskOf(model)),
      admission(name, options.max_queue) {}

void ServedModel::Report(Exposition& exposition) const {
  const auto add = [&](const char* metric, const char* help, const auto& value) {
    exposition.Add(metric, help, {{"model", name}}, value);
  };
  const auto add_waiting = [&](int64_t count) {
    add("hvm_queue_waiting", "Accepted requests that are not running.", count);
  };
  add("hvm_queue_requests", "Requests that were accepted and are not yet answered.",
      admission.requests());
  add("hvm_queue_limit", "The most such requests.", admission.limit());
  if (runners != nullptr) {
    add_waiting(runners->waiting());
    add("hvm_batches_total", "Batches that were run.", runners->batches());
    add("hvm_batched_requests_total", "The requests in those batches.", runners->requests());
    return;
  }
  add("hvm_time_to_first_token_seconds", "From a request's arrival.", time_to_first_token);
  add("hvm_time_between_tokens_seconds", "Within an answer.", time_between_tokens);
  hvm_generator_stats stats = {};
  try {
    stats = generator->stats();
  } catch (const Error&) {
    return;  // The router has noticed, and the server is stopping.
  }
  add_waiting(stats.waiting);
  add("hvm_queue_running", "Requests in the generator's steps.", stats.running);
  add("hvm_kv_pages", "Pages in the KV cache.", stats.pages);
  add("hvm_kv_pages_free", "Pages that no request holds.", stats.free_pages);
  add("hvm_prompt_tokens_total", "Tokens in prompts.", stats.prompt_tokens);
  add("hvm_prefix_hit_tokens_total", "Prompt tokens found in the cache.", stats.cached_tokens);
  add("hvm_generated_tokens_total", "Tokens in answers.", stats.generated_tokens);
  add("hvm_preemptions_total", "Times that a request gave up its pages.", stats.preemptions);
}

Catalog::Catalog(const Options& options) : load_time_(std::time(nullptr)) {
  // A cache's default size depends on the free memory, so all the weights come first.
  for (const ModelFile& file : options.models) models_.emplace_back(file, options);
  CheckSettings(options.kv_cache, "--kv-cache", true, models_);
  CheckSettings(options.chat_templates, "--chat-template", true, models_);
  CheckSettings(options.working_memory, "--working-memory", false, models_);
  for (ServedModel& served : models_) {
    try {
      Start(served, options);
    } catch (const Error& error) {
      throw Error(error.kind(), served.name + ": " + error.what());
    }
  }
}

ServedModel& Catalog::Find(const std::string& name) {
  std::vector<std::string> names;
  for (ServedModel& model : models_) {
    if (model.name == name) return model;
    names.push_back(model.name);
  }
  throw Refusal(Status::kNotFound,
                absl::StrCat("there is no model '", name.substr(0, 256), "'; the server has '",
                             absl::StrJoin(names, "', '"), "'"),
                "model", "model_not_found");
}

ServedModel& Catalog::Find(const std::optional<std::string>& name, Task task) {
  if (!name) {
    const auto count = std::ranges::count(models_, task, &ServedModel::task);
    if (count == 1) return *std::ranges::find(models_, task, &ServedModel::task);
    throw BadField("model", "is required, since ", count == 0 ? "no model " : "more than one ",
                   Describe(task));
  }
  ServedModel& model = Find(*name);
  if (model.task == task) return model;
  throw BadField("model", "is '", model.name, "', which ", Describe(model.task), "; give one that ",
                 Describe(task));
}

}  // namespace hvm::server
