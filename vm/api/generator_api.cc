// Generators and their generations.
#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/api/handles.h"
#include "vm/api/write_list.h"
#include "vm/errors.h"
#include "vm/llm/generator.h"
#include "vm/llm/step/device_runner.h"
#include "vm/process.h"

namespace vm = hvm::vm;
namespace llm = hvm::vm::llm;
using hvm::c_abi::CheckNotNull;
using hvm::c_abi::Guarded;
using hvm::c_abi::ReadStruct;
using hvm::c_abi::WriteStruct;
using hvm::schema::kSamplingOptions;
using hvm::schema::SamplingOption;
using vm::ReadArray;
using vm::ReadString;
using vm::WriteList;

struct hvm_generator {
  std::unique_ptr<llm::Generator> generator;
  vm::HomeProcess home;
};

struct hvm_generation {
  std::shared_ptr<llm::Generation> generation;
  llm::Token token;  // The last that was read.
  hvm_token view = {};
  vm::HomeProcess home;
};

namespace {

absl::StatusOr<std::vector<int32_t>> ReadPrompt(const hvm_request& request,
                                                const llm::Language& language, bool must_fit) {
  const auto text = ReadString(request.text);
  const auto messages = ReadString(request.messages);
  const auto tools = ReadString(request.tools);
  const auto variables = ReadString(request.template_variables);
  HVM_ASSIGN_OR_RETURN(const auto tokens, ReadArray(request.tokens, request.token_count, "tokens"));
  if ((text && messages) || ((text || messages) && !tokens.empty())) {
    return vm::Invalid("the request has several prompts; give one of text, messages and tokens");
  }
  if ((tools || variables) && !messages)
    return vm::Invalid("tools and template variables need messages");
  if (!text && !messages) return std::vector(tokens.begin(), tokens.end());
  HVM_RETURN_IF_ERROR(language.tokenizer.status());
  const hvm::text::Chat chat = {.messages = messages.value_or(""),
                                .tools = tools.value_or(""),
                                .variables = variables.value_or("")};
  HVM_ASSIGN_OR_RETURN(hvm::text::Encoding encoding,
                       !text      ? language.EncodeChat(chat, must_fit)
                       : must_fit ? language.EncodeForContext(*text, std::nullopt, {})
                                  : language.tokenizer->Encode(*text));
  return std::move(encoding.ids);
}

absl::Status Apply(const hvm_setting& setting, hvm::schema::Sampling& sampling) {
  HVM_RETURN_IF_ERROR(CheckNotNull(setting.name, "name"));
  const std::string_view name = setting.name;
  const auto* option = std::ranges::find(kSamplingOptions, name, &SamplingOption::name);
  if (option == kSamplingOptions.end()) {
    return vm::Invalid("there is no sampling option `", setting.name, "`");
  }
  HVM_RETURN_IF_ERROR(llm::CheckSampling(*option, setting.value));
  option->Set(sampling, setting.value);
  return absl::OkStatus();
}

absl::StatusOr<hvm::schema::Sampling> ReadSampling(const hvm_request& given,
                                                   hvm::schema::Sampling sampling) {
  if (given.sampling != nullptr) {
    HVM_ASSIGN_OR_RETURN(const hvm_sampling fields, ReadStruct(given.sampling, "hvm_sampling"));
    sampling.temperature = fields.temperature;
    sampling.top_k = fields.top_k;
    sampling.top_p = fields.top_p;
    sampling.min_p = fields.min_p;
    sampling.repetition_penalty = fields.repetition_penalty;
    sampling.presence_penalty = fields.presence_penalty;
    sampling.frequency_penalty = fields.frequency_penalty;
  }
  HVM_ASSIGN_OR_RETURN(const auto settings,
                       ReadArray(given.settings, given.setting_count, "settings"));
  for (const hvm_setting& setting : settings) HVM_RETURN_IF_ERROR(Apply(setting, sampling));
  return sampling;
}

absl::StatusOr<std::vector<std::string>> ReadStrings(const hvm_string* data, size_t count,
                                                     const char* name) {
  HVM_ASSIGN_OR_RETURN(const auto given, ReadArray(data, count, name));
  std::vector<std::string> strings;
  for (const hvm_string& each : given) strings.emplace_back(ReadString(each).value_or(""));
  return strings;
}

absl::StatusOr<llm::Constraint> ReadConstraint(const hvm_constraint* pointer) {
  HVM_ASSIGN_OR_RETURN(const hvm_constraint given, ReadStruct(pointer, "hvm_constraint"));
  if (given.kind < HVM_CONSTRAINT_JSON || given.kind > HVM_CONSTRAINT_STRUCTURAL_TAG) {
    return vm::Invalid(llm::kCannotEnforce, ": `kind` is ", given.kind,
                       "; give one of the values of hvm_constraint_kind");
  }
  const auto text = [](const hvm_string& each) {
    return std::string(ReadString(each).value_or(""));
  };
  llm::Constraint constraint = {static_cast<llm::Constraint::Kind>(given.kind), text(given.text)};
  HVM_ASSIGN_OR_RETURN(constraint.choices,
                       ReadStrings(given.choices, given.choice_count, "choices"));
  if (given.reasoning_end.data != nullptr) {
    constraint.reasoning = {text(given.reasoning_begin), text(given.reasoning_end)};
  }
  return constraint;
}

absl::StatusOr<llm::Request> ReadRequest(const hvm_request& given, const llm::Language& language) {
  llm::Request request = {.is_chat = given.messages.data != nullptr || given.tokens_are_chat != 0,
                          .max_tokens = given.max_tokens,
                          .decoding = {language.description.sampling, given.seed,
                                       given.alternatives, given.logits != 0},
                          .ignores_end = given.ignore_end_tokens != 0,
                          .keeps_special_tokens = given.keep_special_tokens != 0,
                          .echo = static_cast<llm::Echo>(given.echo),
                          .scope = std::string(ReadString(given.scope).value_or("")),
                          .group = given.group};
  if (given.echo < HVM_ECHO_NONE || given.echo > HVM_ECHO_PROMPT_ONLY) {
    return vm::Invalid("`echo` is ", given.echo, "; give one of the values of hvm_echo");
  }
  HVM_ASSIGN_OR_RETURN(request.prompt, ReadPrompt(given, language, /*must_fit=*/true));
  HVM_ASSIGN_OR_RETURN(request.decoding.sampling,
                       ReadSampling(given, language.description.sampling));
  HVM_ASSIGN_OR_RETURN(request.stop_strings,
                       ReadStrings(given.stop_strings, given.stop_string_count, "stop_strings"));
  HVM_ASSIGN_OR_RETURN(const auto answer, ReadArray(given.answer, given.answer_count, "answer"));
  request.answer.assign(answer.begin(), answer.end());
  HVM_ASSIGN_OR_RETURN(const auto stop_tokens,
                       ReadArray(given.stop_tokens, given.stop_token_count, "stop_tokens"));
  request.stop_tokens.assign(stop_tokens.begin(), stop_tokens.end());
  HVM_ASSIGN_OR_RETURN(const auto biases,
                       ReadArray(given.logit_biases, given.logit_bias_count, "logit_biases"));
  for (const auto& [token, bias] : biases) request.decoding.logit_bias.push_back({token, bias});
  if (given.constraint != nullptr) {
    HVM_ASSIGN_OR_RETURN(request.constraint, ReadConstraint(given.constraint));
  }
  HVM_ASSIGN_OR_RETURN(const std::vector<std::string> kept,
                       ReadStrings(given.kept_tokens, given.kept_token_count, "kept_tokens"));
  if (!kept.empty() && language.tokenizer.ok()) {
    request.kept_tokens = language.tokenizer->SpecialTokensIn(absl::StrJoin(kept, "\n"));
  }
  if (given.notify != nullptr) request.notify = std::bind_front(given.notify, given.notify_context);
  return request;
}

}  // namespace

hvm_error* hvm_generator_create(const hvm_model* model, const hvm_generator_options* options,
                                hvm_generator** generator) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(vm::CheckModel(model));
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    HVM_ASSIGN_OR_RETURN(const auto given, ReadStruct(options, "hvm_generator_options"));
    HVM_RETURN_IF_ERROR(vm::CheckThreads(given.threads));
    HVM_ASSIGN_OR_RETURN(
        llm::Language language,
        llm::Language::Load(*model->model, hvm::schema::LanguageModel::Kind::kDecoder,
                            ReadString(given.chat_template)));
    HVM_ASSIGN_OR_RETURN(
        std::unique_ptr<llm::Runner> runner,
        llm::NewDeviceRunner(model->model, language.description,
                             {given.cache_bytes, given.max_sequences, given.max_step_tokens,
                              given.threads, given.disable_graphs == 0}));
    try {
      *generator = new hvm_generator{std::make_unique<llm::Generator>(
          std::move(language), std::move(runner), given.disable_prefix_reuse == 0)};
    } catch (const std::system_error& error) {
      return absl::InternalError(absl::StrCat("cannot start the generator's thread: ", error.what(),
                                              "; raise the limit on processes or memory"));
    }
    return absl::OkStatus();
  });
}

void hvm_generator_free(hvm_generator* generator) {
  if (generator != nullptr && generator->home.is_current()) delete generator;
}

const hvm_sampling_option* hvm_sampling_option_get(size_t index) {
  static constexpr auto kRows = [] {
    std::array<hvm_sampling_option, kSamplingOptions.size()> rows = {};
    std::ranges::transform(kSamplingOptions, rows.begin(), [](const SamplingOption& option) {
      return hvm_sampling_option{sizeof(hvm_sampling_option), option.name,      option.help,
                                 option.is_integer() ? 1 : 0, option.range.min, option.range.max};
    });
    return rows;
  }();
  return index < kRows.size() ? &kRows[index] : nullptr;
}

hvm_error* hvm_generator_get_sampling(const hvm_generator* generator, hvm_sampling* sampling) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    const hvm::schema::Sampling& own = generator->generator->language().description.sampling;
    return WriteStruct({0, own.temperature, own.top_k, own.top_p, own.min_p, own.repetition_penalty,
                        own.presence_penalty, own.frequency_penalty},
                       sampling, "hvm_sampling");
  });
}

hvm_error* hvm_generator_get_stats(const hvm_generator* generator, hvm_generator_stats* stats) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    HVM_RETURN_IF_ERROR(generator->home.Check("generator"));
    HVM_RETURN_IF_ERROR(generator->generator->health());
    const hvm::schema::LanguageModel& model = generator->generator->language().description;
    const llm::Stats now = generator->generator->stats();
    return WriteStruct({0, generator->generator->context_length(), model.vocabulary, now.pages,
                        now.free_pages, now.waiting, now.running, now.prompt_tokens,
                        now.cached_tokens, now.generated_tokens, now.preemptions},
                       stats, "hvm_generator_stats");
  });
}

hvm_error* hvm_generator_decode(const hvm_generator* generator, const int32_t* tokens, size_t count,
                                char* text, size_t capacity, size_t* size) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    HVM_ASSIGN_OR_RETURN(const auto ids, ReadArray(tokens, count, "tokens"));
    const llm::Language& language = generator->generator->language();
    HVM_RETURN_IF_ERROR(language.tokenizer.status());
    HVM_RETURN_IF_ERROR(language.CheckIds(ids));
    return WriteList(language.tokenizer->Decode(ids, {.skip_special_tokens = false}), text,
                     capacity, size);
  });
}

hvm_error* hvm_generator_token_bytes(const hvm_generator* generator, int32_t token, char* bytes,
                                     size_t capacity, size_t* size) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    const llm::Language& language = generator->generator->language();
    HVM_RETURN_IF_ERROR(language.tokenizer.status());
    HVM_RETURN_IF_ERROR(language.CheckIds({&token, 1}));
    return WriteList(language.tokenizer->Bytes(token), bytes, capacity, size);
  });
}

hvm_error* hvm_generator_encode(const hvm_generator* generator, const hvm_request* request,
                                int32_t* tokens, size_t capacity, size_t* count) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    HVM_RETURN_IF_ERROR(CheckNotNull(request, "request"));
    HVM_ASSIGN_OR_RETURN(const hvm_request given, ReadStruct(request, "hvm_request"));
    HVM_ASSIGN_OR_RETURN(const std::vector<int32_t> prompt,
                         ReadPrompt(given, generator->generator->language(), /*must_fit=*/false));
    return WriteList(prompt, tokens, capacity, count);
  });
}

hvm_error* hvm_generator_submit(hvm_generator* generator, const hvm_request* request,
                                hvm_generation** generation) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generator, "generator"));
    HVM_RETURN_IF_ERROR(CheckNotNull(request, "request"));
    HVM_RETURN_IF_ERROR(CheckNotNull(generation, "generation"));
    HVM_RETURN_IF_ERROR(generator->home.Check("generator"));
    HVM_ASSIGN_OR_RETURN(const hvm_request given, ReadStruct(request, "hvm_request"));
    HVM_ASSIGN_OR_RETURN(const llm::Request read,
                         ReadRequest(given, generator->generator->language()));
    auto handle = std::make_unique<hvm_generation>();
    HVM_ASSIGN_OR_RETURN(handle->generation, generator->generator->Submit(read));
    *generation = handle.release();
    return absl::OkStatus();
  });
}

void hvm_generation_free(hvm_generation* generation) {
  if (generation == nullptr || !generation->home.is_current()) return;
  generation->generation->Cancel();
  generation->generation->Silence();
  delete generation;
}

void hvm_generation_cancel(hvm_generation* generation) {
  if (generation != nullptr && generation->home.is_current()) generation->generation->Cancel();
}

hvm_error* hvm_generation_next(hvm_generation* generation, int32_t wait, const hvm_token** token) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(generation, "generation"));
    HVM_RETURN_IF_ERROR(CheckNotNull(token, "token"));
    HVM_RETURN_IF_ERROR(generation->home.Check("generation"));
    HVM_ASSIGN_OR_RETURN(std::optional<llm::Token> next, generation->generation->Next(wait != 0));
    *token = nullptr;
    if (!next) return absl::OkStatus();
    const llm::Token& kept = generation->token = *std::move(next);
    generation->view = {.struct_size = sizeof(hvm_token),
                        .id = kept.id,
                        .log_probability = kept.log_probability,
                        .text = {kept.text.c_str(), kept.text.size()},
                        .alternative_count = kept.alternatives.size(),
                        .alternatives = kept.alternatives.data(),
                        .alternative_log_probabilities = kept.alternative_log_probabilities.data(),
                        .logit_count = kept.logits.size(),
                        .logits = kept.logits.data()};
    *token = &generation->view;
    return absl::OkStatus();
  });
}

hvm_finish hvm_generation_get_finish(const hvm_generation* generation) {
  if (!generation->home.is_current()) return HVM_FINISH_FAILED;
  return static_cast<hvm_finish>(generation->generation->finish());
}

const int32_t* hvm_generation_get_prompt(const hvm_generation* generation, size_t* count) {
  if (count != nullptr) *count = generation->generation->prompt().size();
  return generation->generation->prompt().data();
}

size_t hvm_generation_get_cached_tokens(const hvm_generation* generation) {
  return generation->generation->cached_tokens();
}
