#include "tools/server/openai/completion_request.h"

#include <algorithm>
#include <random>

#include "tools/server/conversation/conversation.h"

namespace hvm::server {
namespace {

constexpr int kMaxChoices = 128;
constexpr size_t kMaxPrompts = 128;
constexpr int kMaxAlternatives = 20;
constexpr int kDefaultTextTokens = 16;  // OpenAI's.
// The generator's thread looks for them after every token.
constexpr size_t kMaxStopStrings = 32;
constexpr size_t kMaxStopBytes = 1024;

Sampling ReadSampling(Fields& fields) {
  const auto read = [&](const char* key, double least, double most) -> std::optional<float> {
    const std::optional<Field> field = fields.Find(key);
    if (!field) return std::nullopt;
    return static_cast<float>(field->Number(least, most));
  };
  Sampling sampling = {.temperature = read("temperature", 0, 2),
                       .top_p = read("top_p", 0, 1),
                       .min_p = read("min_p", 0, 1),
                       .repetition_penalty = read("repetition_penalty", 0.01, 100),
                       .presence_penalty = read("presence_penalty", -2, 2),
                       .frequency_penalty = read("frequency_penalty", -2, 2)};
  // Other servers take -1 for no limit.
  if (const auto top_k = fields.Find("top_k")) {
    sampling.top_k = std::max<int64_t>(top_k->Integer(-1, INT32_MAX), 0);
  }
  return sampling;
}

uint64_t ReadSeed(Fields& fields) {
  const std::optional<Field> seed = fields.Find("seed");
  if (!seed) {
    std::random_device source;
    return std::uniform_int_distribution<uint64_t>()(source);
  }
  if (seed->json().is_number_integer()) return seed->json().get<uint64_t>();
  // Some clients write every number as a float.
  constexpr int64_t kExact = int64_t{1} << 53;
  return seed->Integer(-kExact, kExact);
}

std::vector<std::string> ReadStopStrings(const Field& stop) {
  std::vector<std::string> strings;
  for (const Field& item :
       stop.json().is_array() ? stop.Items(0, kMaxStopStrings) : std::vector{stop}) {
    if (item.String().empty() || item.String().size() > kMaxStopBytes) {
      throw item.Unexpected(absl::StrCat("a string of 1 to ", kMaxStopBytes, " bytes"));
    }
    strings.push_back(item.String());
  }
  return strings;
}

int ReadMaxTokens(Fields& fields) {
  const std::optional<Field> older = fields.Find("max_tokens");
  const std::optional<Field> newer = fields.Find("max_completion_tokens");
  if (older && newer && older->json() != newer->json()) {
    throw BadField("max_tokens", "and `max_completion_tokens` differ; give one of them");
  }
  if (!older && !newer) return 0;
  return static_cast<int>((newer ? newer : older)->Integer(1, INT32_MAX));
}

// What both endpoints take. The one prompt is still empty.
CompletionRequest ReadCommonFields(Fields& fields, ServedModel& model) {
  Request request = {.sampling = ReadSampling(fields),
                     .seed = ReadSeed(fields),
                     .max_tokens = ReadMaxTokens(fields),
                     .ignore_end_tokens = fields.Flag("ignore_eos"),
                     .keep_special_tokens = !fields.Flag("skip_special_tokens", true)};
  if (const auto stop = fields.Find("stop")) request.stop_strings = ReadStopStrings(*stop);

  CompletionRequest read = {
      .model = &model,
      .prompts = {std::move(request)},
      .streams = fields.Flag("stream"),
      .gives_token_ids = fields.Flag("return_token_ids") || !model.has_tokenizer};
  if (const auto n = fields.Find("n")) read.choices = static_cast<int>(n->Integer(1, kMaxChoices));
  if (const auto given = fields.Find("stream_options")) {
    Fields options(*given);
    read.streams_usage = options.Flag("include_usage") && read.streams;
  }

  fields.Allow("logit_bias", Json::object());
  fields.Allow("response_format", {{"type", "text"}});
  fields.Ignore({"user", "metadata", "store", "service_tier", "safety_identifier",
                 "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"});
  return read;
}

void ReadTools(Fields& fields, CompletionRequest& read) {
  const std::optional<Field> tools = fields.Find("tools");
  const std::set<std::string> names = tools ? ReadToolNames(*tools) : std::set<std::string>();
  const bool may_call_several = fields.Flag("parallel_tool_calls", true);
  const std::optional<Field> choice = fields.Find("tool_choice");
  if ((choice && choice->Choice({"auto", "none"}) == "none") || names.empty()) return;
  if (!read.model->tool_format) {
    throw BadField("tools", "is not supported by '", read.model->name,
                   "', whose chat template writes tool calls neither as Qwen nor as Llama 3 does");
  }
  read.prompts.front().tools = Dump(tools->json());
  read.tool_calls.emplace(*read.model->tool_format, names, !may_call_several);
}

}  // namespace

CompletionRequest ReadChatRequest(Fields& fields, ServedModel& model) {
  CompletionRequest read = ReadCommonFields(fields, model);
  read.is_chat = true;
  Request& request = read.prompts.front();
  request.messages = ReadMessages(fields.Get("messages"));
  ReadTools(fields, read);
  if (const auto given = fields.Find("chat_template_kwargs")) {
    Fields variables(*given);
    variables.Allow("add_generation_prompt", true);
    // The library sets these itself.
    variables.Allow("messages", nullptr);
    variables.Allow("tools", nullptr);
    // To transformers these are options, so no template reads them.
    variables.Allow("continue_final_message", false);
    variables.Allow("chat_template", nullptr);
    request.template_variables = Dump(given->json());
  }
  read.gives_log_probabilities = fields.Flag("logprobs");
  if (const auto count = fields.Find("top_logprobs")) {
    request.alternatives = static_cast<int>(count->Integer(0, kMaxAlternatives));
    if (request.alternatives > 0 && !read.gives_log_probabilities) {
      throw BadField("top_logprobs", "needs `logprobs` to be true");
    }
  }
  fields.Allow("modalities", {"text"});
  fields.Allow("verbosity", "medium");
  fields.Ignore({"prediction"});  // It only saves time.
  fields.RefuseTheRest();
  return read;
}

CompletionRequest ReadTextRequest(Fields& fields, ServedModel& model) {
  CompletionRequest read = ReadCommonFields(fields, model);
  Request request = read.prompts.front();
  if (request.max_tokens == 0) request.max_tokens = kDefaultTextTokens;
  if (const auto count = fields.Find("logprobs"); count && count->json() != false) {
    read.gives_log_probabilities = true;
    request.alternatives = static_cast<int>(count->Integer(0, kMaxAlternatives));
  }
  read.echoes = fields.Flag("echo");
  if (read.echoes && read.gives_log_probabilities) {
    throw BadField("echo", "is not supported together with `logprobs`; leave out one of them");
  }
  read.prompts.clear();
  for (Text& prompt : ReadTexts(fields.Get("prompt"), kMaxPrompts)) {
    Request& added = read.prompts.emplace_back(request);
    added.text = std::move(prompt.text);
    added.tokens = std::move(prompt.tokens);
  }
  fields.Allow("best_of", read.choices);
  fields.Allow("suffix", "");
  fields.RefuseTheRest();
  return read;
}

}  // namespace hvm::server
