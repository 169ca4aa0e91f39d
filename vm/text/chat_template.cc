#include "vm/text/chat_template.h"

#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/jinja/renderer.h"
#include "vm/text/json.h"

namespace hvm::text {
namespace {

// Gives none for empty text or null.
absl::StatusOr<Value> ParsePart(const char* name, std::string_view json, Kind kind) {
  absl::StatusOr<Value> value = json.empty() ? Value::None() : ParseJson(json);
  if (!value.ok()) return vm::Prefixed(name, value.status());
  if (value->is_absent() || value->is(kind)) return value;
  return vm::Invalid(name, ": expected ", Describe(kind), ", found ", Describe(value->kind()));
}

// Clients and templates have three names for a message's reasoning. transformers supplies the two
// that templates read.
Value WithReasoningAliases(const Value& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (message[name].is_absent()) continue;
    Dict fields = {{Value::String("thinking"), message[name]}};
    for (const auto& [key, value] : message.entries()) {
      if (key.text() == "thinking") {
        fields.front().second = value;
      } else {
        fields.emplace_back(key, value);
      }
    }
    Set(fields, Value::String("reasoning_content"), message[name]);
    return Value::Of(std::move(fields));
  }
  return message;
}

absl::StatusOr<Value> ParseMessages(std::string_view json) {
  HVM_ASSIGN_OR_RETURN(const Value given, ParsePart("messages", json, Kind::kList));
  if (given.items().empty()) return vm::Invalid("messages: there are none");
  List messages;
  for (const Value& message : given.items()) {
    if (!message.is(Kind::kDict)) {
      return vm::Invalid("messages[", messages.size(),
                         "]: expected a mapping with a role and content, found ",
                         Describe(message.kind()));
    }
    messages.push_back(WithReasoningAliases(message));
  }
  return Value::Of(std::move(messages));
}

absl::StatusOr<Dict> Variables(const Chat& chat) {
  HVM_ASSIGN_OR_RETURN(const Value messages, ParseMessages(chat.messages));
  HVM_ASSIGN_OR_RETURN(const Value tools, ParsePart("tools", chat.tools, Kind::kList));
  HVM_ASSIGN_OR_RETURN(const Value tokens,
                       ParsePart("special tokens", chat.special_tokens, Kind::kDict));
  HVM_ASSIGN_OR_RETURN(const Value further,
                       ParsePart("template variables", chat.variables, Kind::kDict));
  Dict variables = {{Value::String("documents"), Value::None()}};
  for (const auto& [name, token] : tokens.entries()) {
    // tokenizer_config.json has null for a token that is not set, and may wrap one in an object.
    if (!token.is_absent()) Set(variables, name, token.is(Kind::kDict) ? token["content"] : token);
  }
  std::erase_if(variables, [&](const auto& entry) { return Find(further.entries(), entry.first); });
  variables.insert(variables.end(), further.entries().begin(), further.entries().end());
  Set(variables, Value::String("messages"), messages);
  Set(variables, Value::String("tools"), tools);
  if (further["add_generation_prompt"].is_absent()) {
    Set(variables, Value::String("add_generation_prompt"), Value::Bool(true));
  }
  return variables;
}

}  // namespace

struct ChatTemplate::Program {
  jinja::Node root;
};

ChatTemplate::ChatTemplate(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

absl::StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source) {
  constexpr size_t kMaxSourceBytes = 1 << 20;
  if (source.size() > kMaxSourceBytes) {
    return vm::Invalid("the chat template has ", source.size(), " bytes, but the limit is ",
                       kMaxSourceBytes);
  }
  absl::StatusOr<jinja::Node> root = jinja::Parse(source);
  if (!root.ok()) return vm::Prefixed("chat template", root.status());
  if (root->children.empty()) return vm::Invalid("the chat template is empty");
  return ChatTemplate(std::make_shared<const Program>(Program{*std::move(root)}));
}

absl::StatusOr<std::string> ChatTemplate::Render(const Chat& chat) const {
  HVM_ASSIGN_OR_RETURN(Dict variables, Variables(chat));
  absl::StatusOr<std::string> prompt = jinja::Render(program_->root, std::move(variables));
  if (!prompt.ok()) return vm::Prefixed("chat template", prompt.status());
  return prompt;
}

}  // namespace hvm::text
