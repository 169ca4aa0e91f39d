// What the C++ interface asks of a generator. Include hvm/hvm.hpp.
#ifndef HVM_REQUEST_HPP_
#define HVM_REQUEST_HPP_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hvm/hvm.h"

namespace hvm {
inline namespace v1 {

// What is left unset is the model's own.
struct Sampling {
  std::optional<float> temperature;
  std::optional<int32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::map<std::string, double> settings;  // Any of SamplingOptions(), as in {"min_tokens", 8}.
};

inline std::vector<hvm_sampling_option> SamplingOptions() {
  std::vector<hvm_sampling_option> options;
  while (const auto* option = hvm_sampling_option_get(options.size())) options.push_back(*option);
  return options;
}

struct Message {
  std::string role;
  std::string content;
};

// The JSON for Request::messages, as in Messages({{"system", "Be brief."}, {"user", question}}).
inline std::string Messages(const std::vector<Message>& messages) {
  const auto quote = [](const std::string& text) {
    constexpr const char* kHex = "0123456789abcdef";
    std::string quoted = "\"";
    for (const char byte : text) {
      const auto code = static_cast<unsigned char>(byte);
      if (code < ' ' || byte == '"' || byte == '\\') {
        quoted += {'\\', 'u', '0', '0', kHex[code / 16], kHex[code % 16]};
      } else {
        quoted += byte;
      }
    }
    return quoted + '"';
  };
  std::string json = "[";
  for (const Message& message : messages) {
    if (json.size() > 1) json += ',';
    json += "{\"role\":" + quote(message.role) + ",\"content\":" + quote(message.content) + '}';
  }
  return json + ']';
}

// As hvm_constraint's `reasoning_begin` and `reasoning_end`.
struct Reasoning {
  std::string begin;
  std::string end;
};

struct Constraint {
  static Constraint Json() { return {HVM_CONSTRAINT_JSON, {}, {}, {}}; }
  static Constraint JsonSchema(std::string schema) {
    return {HVM_CONSTRAINT_JSON_SCHEMA, std::move(schema), {}, {}};
  }
  static Constraint Regex(std::string pattern) {
    return {HVM_CONSTRAINT_REGEX, std::move(pattern), {}, {}};
  }
  static Constraint Grammar(std::string rules) {
    return {HVM_CONSTRAINT_GRAMMAR, std::move(rules), {}, {}};
  }
  static Constraint Choices(std::vector<std::string> choices) {
    return {HVM_CONSTRAINT_CHOICES, {}, std::move(choices), {}};
  }
  static Constraint StructuralTag(std::string tag) {
    return {HVM_CONSTRAINT_STRUCTURAL_TAG, std::move(tag), {}, {}};
  }

  hvm_constraint_kind kind = HVM_CONSTRAINT_JSON;
  std::string text;
  std::vector<std::string> choices;
  std::optional<Reasoning> reasoning;
};

// Set one of `text`, `messages` and `tokens`.
struct Request {
  std::optional<std::string> text;
  std::optional<std::string> messages;  // These three are JSON.
  std::optional<std::string> tools;
  std::optional<std::string> template_variables;
  std::vector<int32_t> tokens;
  Sampling sampling;
  uint64_t seed = 0;
  int max_tokens = 0;
  bool ignore_end_tokens = false;
  std::vector<std::string> stop_strings;
  bool keep_special_tokens = false;
  int alternatives = 0;
  bool logits = false;
  std::function<void()> notify;  // It must not throw.
  std::vector<int32_t> answer;
  std::map<int32_t, float> logit_bias;
  std::vector<int32_t> stop_tokens;
  hvm_echo echo = HVM_ECHO_NONE;
  std::string scope;
  uint64_t group = 0;
  std::optional<Constraint> constraint;
  std::vector<std::string> kept_tokens;
  bool tokens_are_chat = false;
};

namespace detail {

inline hvm_string View(const std::optional<std::string>& text) {
  return text ? hvm_string{text->data(), text->size()} : hvm_string{};
}

inline std::vector<hvm_string> View(const std::vector<std::string>& texts) {
  std::vector<hvm_string> views;
  for (const std::string& text : texts) views.push_back({text.data(), text.size()});
  return views;
}

struct ConstraintView {
  explicit ConstraintView(const Constraint& constraint) : choices(View(constraint.choices)) {
    raw.struct_size = sizeof(raw);
    raw.kind = constraint.kind;
    raw.text = {constraint.text.data(), constraint.text.size()};
    raw.choices = choices.data();
    raw.choice_count = choices.size();
    if (!constraint.reasoning) return;
    raw.reasoning_begin = {constraint.reasoning->begin.data(), constraint.reasoning->begin.size()};
    raw.reasoning_end = {constraint.reasoning->end.data(), constraint.reasoning->end.size()};
  }

  std::vector<hvm_string> choices;
  hvm_constraint raw = {};
};

inline hvm_request ViewPrompt(const Request& request) {
  hvm_request raw = {};
  raw.struct_size = sizeof(raw);
  raw.text = View(request.text);
  raw.messages = View(request.messages);
  raw.tools = View(request.tools);
  raw.template_variables = View(request.template_variables);
  raw.tokens = request.tokens.data();
  raw.token_count = request.tokens.size();
  return raw;
}

}  // namespace detail

}  // namespace v1
}  // namespace hvm

#endif  // HVM_REQUEST_HPP_
