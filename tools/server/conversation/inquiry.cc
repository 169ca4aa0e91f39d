#include "tools/server/conversation/inquiry.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "absl/strings/numbers.h"
#include "tools/server/model_field.h"

namespace hvm::server {
namespace {

// The generator's thread looks for them after every token.
constexpr size_t kMaxStopStrings = 32;
constexpr size_t kMaxStopBytes = 1024;
// Each choice has a copy of these.
constexpr size_t kMaxTokenList = 1024;
constexpr size_t kMaxScopeBytes = 1024;
constexpr size_t kMaxEncodedBytes = 8 << 20;

struct Range {
  double least, most;
};

// Where the API's range is not the library's: OpenAI's three, a penalty that cannot overflow a
// logit, and the `top_k` of -1 that other servers take for 0.
Range RangeOf(const hvm_sampling_option& option) {
  static const std::map<std::string, Range> kRanges = {{"temperature", {0, 2}},
                                                       {"presence_penalty", {-2, 2}},
                                                       {"frequency_penalty", {-2, 2}},
                                                       {"repetition_penalty", {0.01, 100}},
                                                       {"top_k", {-1, INT32_MAX}}};
  const auto found = kRanges.find(option.name);
  return found == kRanges.end() ? Range{option.min, option.max} : found->second;
}

Sampling ReadSampling(Fields& fields) {
  Sampling sampling;
  for (const hvm_sampling_option& option : SamplingOptions()) {
    const std::optional<Field> field = fields.Find(option.name);
    if (!field) continue;
    const auto [least, most] = RangeOf(option);
    const double value =
        option.is_integer != 0
            ? static_cast<double>(field->Integer(std::llround(least), std::llround(most)))
            : field->Number(least, most);
    sampling.settings[option.name] = std::max(value, option.min);
  }
  return sampling;
}

std::map<int32_t, float> ReadLogitBias(const Field& field) {
  const JsonObject* given = field.json().if_object();
  if (given == nullptr || given->size() > kMaxTokenList) {
    throw field.Unexpected(absl::StrCat("an object of at most ", kMaxTokenList, " token ids"));
  }
  std::map<int32_t, float> biases;
  for (const auto& member : *given) {
    int32_t token = 0;
    if (!absl::SimpleAtoi(std::string(member.key()), &token) || token < 0) {
      throw BadField(field.name(), "has a key that is no token id; give ids, as in {\"7\": -100}");
    }
    const Field bias(member.value(), absl::StrCat(field.name(), ".", token));
    biases[token] = static_cast<float>(bias.Number(-100, 100));
  }
  return biases;
}

// Whose prefixes the request may find in the cache. As JSON, no two lists give the same text.
std::string ReadScope(const Call& call, Fields& fields) {
  const auto read = [&](const char* key) {
    std::string text = fields.String(key);
    if (text.size() <= kMaxScopeBytes) return text;
    throw fields.Get(key).Unexpected(
        absl::StrCat("a string of at most ", kMaxScopeBytes, " bytes"));
  };
  return Dump(JsonArray{call.client, read("cache_salt"), read("prompt_cache_key")});
}

uint64_t ReadSeed(Fields& fields) {
  const std::optional<Field> seed = fields.Find("seed");
  if (!seed) {
    std::random_device source;
    return std::uniform_int_distribution<uint64_t>()(source);
  }
  if (seed->json().is_uint64()) return seed->json().get_uint64();
  if (seed->json().is_int64()) return seed->json().get_int64();
  // Some clients write every number as a float.
  constexpr int64_t kExact = int64_t{1} << 53;
  return seed->Integer(-kExact, kExact);
}

}  // namespace

Inquiry ReadInquiry(const Call& call, Fields& fields) {
  ServedModel& model = ReadModel(call, fields, Task::kGenerate);
  Request request = {.sampling = ReadSampling(fields),
                     .seed = ReadSeed(fields),
                     .ignore_end_tokens = fields.Flag("ignore_eos"),
                     .keep_special_tokens = !fields.Flag("skip_special_tokens", true),
                     .scope = ReadScope(call, fields),
                     .group = ++model.groups};
  if (const auto biases = fields.Find("logit_bias")) request.logit_bias = ReadLogitBias(*biases);
  if (const auto ids = fields.Find("stop_token_ids"))
    request.stop_tokens = ids->TokenIds(0, kMaxTokenList);
  return {.model = &model, .prompts = {std::move(request)}, .streams = fields.Flag("stream")};
}

std::vector<std::string> ReadStopStrings(const Field& stop) {
  std::vector<std::string> strings;
  for (const Field& item :
       stop.json().is_array() ? stop.Items(0, kMaxStopStrings) : std::vector{stop}) {
    const std::string& text = strings.emplace_back(item.String());
    if (text.empty() || text.size() > kMaxStopBytes) {
      throw item.Unexpected(absl::StrCat("a string of 1 to ", kMaxStopBytes, " bytes"));
    }
  }
  return strings;
}

std::vector<int32_t> EncodePrompt(const ServedModel& model, const Request& prompt) {
  const auto size = [](const std::optional<std::string>& text) { return text ? text->size() : 0; };
  const size_t bytes = size(prompt.text) + size(prompt.messages) + size(prompt.tools) +
                       size(prompt.template_variables);
  if (bytes <= kMaxEncodedBytes) return model.generator->Encode(prompt);
  throw Refusal(Status::kBadRequest,
                absl::StrCat("the prompt has ", bytes, " bytes, but the limit is ",
                             kMaxEncodedBytes, "; shorten it"));
}

}  // namespace hvm::server
