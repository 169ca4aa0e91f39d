#include "vm/text/chat_template.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/jinja/renderer.h"
#include "vm/text/json.h"
#include "vm/text/unicode.h"

namespace hvm::text {
namespace {

// Gives none for empty text or null.
absl::StatusOr<Value> ParsePart(const char* name, std::string_view json, Kind kind) {
  absl::StatusOr<Value> value = json.empty() ? Value::None() : ParseJson(json, name);
  if (!value.ok() || value->is_absent() || value->is(kind)) return value;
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

Value WithField(const Value& mapping, const char* name, Value value) {
  Dict fields = mapping.entries();
  Set(fields, Value::String(Trusted(name)), std::move(value));
  return Value::Of(std::move(fields));
}

// Content that has a "quoted" part becomes one string, in which those parts stay text.
absl::StatusOr<Value> TrustedContent(const Value& content) {
  const auto is_quoted = [](const Value& part) { return part["type"].text() == "quoted"; };
  if (std::ranges::none_of(content.items(), is_quoted)) return Trusting(content);
  MarkedText text;
  for (const Value& part : content.items()) {
    if (!part["text"].is(Kind::kString)) {
      return vm::Invalid("messages: where a part is `quoted`, every part needs a `text`");
    }
    text.Append(part["text"].text(), is_quoted(part) ? Trust::kUntrusted : Trust::kTrusted);
  }
  return Value::String(std::move(text));
}

// A model copies its user's words into its reasoning and its calls, so of an application's own
// messages only the content is trusted. Some templates build a control token round the role, so
// one that is a plain word is trusted too: whoever chooses it could choose "system".
absl::StatusOr<Value> WithTrust(Value message) {
  const std::string role(message["role"].text());
  const auto in_word = [](char c) { return absl::ascii_isalpha(c) || c == '_'; };
  if (role.empty() || !std::ranges::all_of(role, in_word)) return message;
  message = WithField(message, "role", Trusting(message["role"]));
  const bool is_own = role == "system" || role == "developer" || role == "assistant";
  if (!is_own || message["content"].is_absent()) return message;
  HVM_ASSIGN_OR_RETURN(Value content, TrustedContent(message["content"]));
  return WithField(message, "content", std::move(content));
}

// transformers leaves these out, since many templates would print them.
Value WithoutNulls(const Value& message) {
  Dict fields = message.entries();
  std::erase_if(fields, [](const auto& field) { return field.second.is_absent(); });
  return Value::Of(std::move(fields));
}

// To continue the last message, this is put at its end, and the prompt is cut where it comes out.
constexpr std::string_view kCutMark = "HVM_CONTINUE_HERE ";

absl::StatusOr<Value> WithCutMark(const Value& message) {
  const auto marked = [](const Value& text) {
    return Value::String(MarkedText(text.marked()).Append(kCutMark, Trust::kUntrusted));
  };
  const Value& content = message["content"];
  if (content.is(Kind::kString)) return WithField(message, "content", marked(content));
  List parts = content.items();
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (!(*part)["text"].is(Kind::kString)) continue;
    *part = WithField(*part, "text", marked((*part)["text"]));
    return WithField(message, "content", Value::Of(std::move(parts)));
  }
  return vm::Invalid("continue_final_message: the last message has no text to continue");
}

absl::Status CutAtMark(MarkedText& prompt) {
  const std::string_view text = prompt.view();
  const size_t at = text.rfind(kCutMark.substr(0, kCutMark.size() - 1));
  if (at == text.npos) {
    return vm::Invalid("continue_final_message: the chat template leaves out the last message");
  }
  // A template that trims the mark's space would have trimmed the message's.
  const bool is_trimmed = !text.substr(at).starts_with(kCutMark);
  prompt.TakeFrom(is_trimmed ? StripRight(text.substr(0, at), IsPythonSpace).size() : at);
  return absl::OkStatus();
}

absl::StatusOr<Value> ParseMessages(std::string_view json, bool continues) {
  HVM_ASSIGN_OR_RETURN(const Value given, ParsePart("messages", json, Kind::kList));
  if (given.items().empty()) return vm::Invalid("messages: there are none");
  List messages;
  for (const Value& message : given.items()) {
    if (!message.is(Kind::kDict)) {
      return vm::Invalid("messages[", messages.size(),
                         "]: expected a mapping with a role and content, found ",
                         Describe(message.kind()));
    }
    HVM_ASSIGN_OR_RETURN(messages.emplace_back(),
                         WithTrust(WithReasoningAliases(WithoutNulls(message))));
  }
  if (continues) {
    HVM_ASSIGN_OR_RETURN(messages.back(), WithCutMark(messages.back()));
  }
  return Value::Of(std::move(messages));
}

absl::StatusOr<Dict> Variables(const Chat& chat, const Value& further, bool continues) {
  HVM_ASSIGN_OR_RETURN(const Value messages, ParseMessages(chat.messages, continues));
  HVM_ASSIGN_OR_RETURN(const Value tools, ParsePart("tools", chat.tools, Kind::kList));
  HVM_ASSIGN_OR_RETURN(const Value tokens,
                       ParsePart("special tokens", chat.special_tokens, Kind::kDict));
  Dict variables = {{Value::String("documents"), Value::None()}};
  for (const auto& [name, token] : tokens.entries()) {
    // tokenizer_config.json has null for a token that is not set, and may wrap one in an object.
    if (!token.is_absent())
      Set(variables, name, Trusting(token.is(Kind::kDict) ? token["content"] : token));
  }
  std::erase_if(variables, [&](const auto& entry) { return Find(further.entries(), entry.first); });
  for (const auto& [name, value] : further.entries()) {
    variables.emplace_back(name, name.text().ends_with("_token") ? Trusting(value) : value);
  }
  Set(variables, Value::String("messages"), messages);
  Set(variables, Value::String("tools"), tools);
  if (further["add_generation_prompt"].is_absent()) {
    Set(variables, Value::String("add_generation_prompt"), Value::Bool(!continues));
  }
  return variables;
}

void AppendLiterals(const jinja::Node& node, std::string& text) {
  if (node.literal.is(Kind::kString)) text.append(node.literal.text()) += '\0';
  for (const jinja::Node& child : node.children) AppendLiterals(child, text);
}

}  // namespace

bool Chat::has_tools() const { return tools.find('[') != tools.npos; }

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

absl::StatusOr<MarkedText> ChatTemplate::Render(const Chat& chat) const {
  HVM_ASSIGN_OR_RETURN(const Value further,
                       ParsePart("template variables", chat.variables, Kind::kDict));
  const Value& continuation = further["continue_final_message"];
  const bool continues = continuation.truth();
  if (continues && (!continuation.is(Kind::kBool) || further["add_generation_prompt"].truth())) {
    return vm::Invalid(
        "continue_final_message must be true or false, and cannot go with add_generation_prompt");
  }
  HVM_ASSIGN_OR_RETURN(Dict variables, Variables(chat, further, continues));
  absl::StatusOr<MarkedText> prompt = jinja::Render(program_->root, std::move(variables));
  if (!prompt.ok()) return vm::Prefixed("chat template", prompt.status());
  if (continues) HVM_RETURN_IF_ERROR(CutAtMark(*prompt));
  return prompt;
}

std::string ChatTemplate::OwnText() const {
  std::string text;
  AppendLiterals(program_->root, text);
  // A template may refuse any of these roles.
  for (const char* messages :
       {R"([{"role": "system", "content": ""}, {"role": "user", "content": ""}])",
        R"([{"role": "user", "content": ""}, {"role": "assistant", "content": ""}])",
        R"([{"role": "user", "content": ""}, {"role": "tool", "content": ""}])"}) {
    if (const auto prompt = Render({.messages = messages}); prompt.ok()) text += prompt->view();
  }
  return text;
}

}  // namespace hvm::text
