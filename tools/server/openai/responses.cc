// /v1/responses. The server stores nothing, so each request has its whole conversation.
#include <utility>

#include "tools/server/conversation/prompt.h"
#include "tools/server/endpoints.h"
#include "tools/server/openai/response_writer.h"
#include "tools/server/openai/shared_fields.h"

namespace hvm::server {
namespace {

// The response repeats the settings, and holds them as a tree until it is whole.
constexpr size_t kMaxRepeatedBytes = 1 << 20;
constexpr size_t kMaxNamespaceBytes = 256;  // Each of its tools has a copy.

// To the model, a tool's namespace is a part of its name.
std::string QualifiedName(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "." + name;
}

// The items of one reply make one message: its reasoning, then its text, then its calls.
Message& ReplyFor(Part::Kind kind, std::vector<Message>& messages) {
  const auto takes_it = [&](const Message& last) {
    if (last.role != "assistant") return false;
    if (kind == Part::Kind::kCall) return true;
    return last.calls.empty() && last.content.empty() &&
           (kind == Part::Kind::kText || last.reasoning.empty());
  };
  if (messages.empty() || !takes_it(messages.back())) messages.push_back({.role = "assistant"});
  return messages.back();
}

void ReadMessageItem(Fields& item, std::vector<Message>& messages) {
  const std::string role = item.Get("role").Choice({"system", "developer", "user", "assistant"});
  std::string text = ReadContent(item.Get("content"), {"input_text", "output_text", "refusal"});
  if (role == "assistant") {
    ReplyFor(Part::Kind::kText, messages).content = std::move(text);
  } else {
    messages.push_back({role == "user" ? "user" : "system", std::move(text)});
  }
}

void ReadInputItem(const Field& given, std::vector<Message>& messages) {
  Fields item(given);
  const std::optional<Field> named = item.Find("type");
  const std::string type =
      named ? named->Choice({"message", "reasoning", "function_call", "function_call_output",
                             "custom_tool_call", "custom_tool_call_output"})
            : "message";
  if (type == "message") return ReadMessageItem(item, messages);
  if (type == "reasoning") {
    if (const std::optional<Field> content = item.Find("content")) {
      ReplyFor(Part::Kind::kReasoning, messages).reasoning =
          ReadContent(*content, {"reasoning_text"});
    }
    return;
  }
  const std::string id = item.Get("call_id").String();
  if (type.ends_with("_output")) {
    return messages.push_back({.role = "tool",
                               .content = ReadContent(item.Get("output"), {"input_text"}),
                               .call_id = id});
  }
  const std::string arguments =
      type == "function_call" ? ReadArguments(item.Find("arguments"))
                              : Dump(JsonObject{{kFreeFormArgument, item.Get("input").String()}});
  const std::string tool = QualifiedName(item.String("namespace"), item.Get("name").String());
  ReplyFor(Part::Kind::kCall, messages).calls.push_back({id, tool, arguments});
}

std::vector<Message> ReadInputItems(Fields& fields) {
  std::vector<Message> messages;
  if (std::string text = fields.String("instructions"); !text.empty()) {
    messages.push_back({"system", std::move(text)});
  }
  const Field input = fields.Get("input");
  if (input.json().is_string()) {
    messages.push_back({"user", input.String()});
    return messages;
  }
  for (const Field& item : input.Items(1, kMaxItems)) ReadInputItem(item, messages);
  if (messages.empty()) throw input.Unexpected("at least one message");
  return messages;
}

// Returns the schema that the model is shown, and adds any grammar to the `description`.
std::string MakeFreeForm(Fields& fields, Tool& tool, std::string& description) {
  const JsonObject properties = {{kFreeFormArgument, JsonObject{{"type", "string"}}}};
  std::string schema = Dump(JsonObject{{"type", "object"},
                                       {"properties", properties},
                                       {"required", JsonArray(1, kFreeFormArgument)}});
  tool.arguments.text = schema;
  const std::optional<Field> given = fields.Find("format");
  if (!given) return schema;
  Fields format(*given);
  if (format.Get("type").Choice({"text", "grammar"}) == "text") return schema;
  const bool is_lark = format.Get("syntax").Choice({"lark", "regex"}) == "lark";
  const Field definition = format.Get("definition");
  tool.arguments = {definition.String(), definition.name(),
                    is_lark ? Rule::Kind::kLark : Rule::Kind::kRegex};
  tool.is_strict = true;
  AppendParagraph(description, absl::StrCat("The input must match this ",
                                            is_lark ? "Lark grammar" : "regular expression", ":\n",
                                            tool.arguments.text));
  return schema;
}

// `preface` goes before its description.
void AddTool(const Field& given, const std::string& group, std::string preface,
             std::vector<Tool>& tools, OfferedTools& offered) {
  if (tools.size() == kMaxTools)
    throw BadField("tools", "has more than ", kMaxTools, " tools in all");
  Fields fields(given);
  const bool is_free_form = fields.Get("type").Choice({"function", "custom"}) == "custom";
  Tool& tool = tools.emplace_back(ReadTool(fields, "parameters"));
  const std::string name = std::exchange(tool.name, QualifiedName(group, tool.name));
  offered.emplace(tool.name, OfferedTool{name, group, is_free_form});
  if (!is_free_form && group.empty()) return;
  AppendParagraph(preface, fields.String("description"));
  const std::string schema =
      is_free_form ? MakeFreeForm(fields, tool, preface) : tool.arguments.text;
  tool.function = WriteFunction(tool.name, preface, schema);
}

OfferedTools ReadResponseTools(Fields& fields, std::vector<Tool>& tools) {
  OfferedTools offered;
  const std::optional<Field> given = fields.Find("tools");
  if (!given) return offered;
  for (const Field& item : given->Items(0, kMaxTools)) {
    Fields entry(item);
    if (entry.Get("type").Choice({"function", "custom", "namespace"}) != "namespace") {
      AddTool(item, "", "", tools, offered);
      continue;
    }
    const Field name = entry.Get("name");
    if (name.String().size() > kMaxNamespaceBytes) {
      throw name.Unexpected(absl::StrCat("a name of at most ", kMaxNamespaceBytes, " bytes"));
    }
    std::string preface = entry.String("description");
    for (const Field& member : entry.Get("tools").Items(0, kMaxTools)) {
      AddTool(member, name.String(), std::exchange(preface, {}), tools, offered);
    }
  }
  return offered;
}

std::optional<Rule> ReadResponseFormat(Fields& fields) {
  const std::optional<Field> given = fields.Find("text");
  if (!given) return std::nullopt;
  Fields text(*given);
  std::optional<Rule> format = ReadTextFormat(text.Find("format"));
  text.Allow("verbosity", "medium");
  text.RefuseTheRest();
  return format;
}

void RefuseWhatIsNotServed(Fields& fields) {
  // The reasoning itself is given, and can be sent back, so it needs no encrypted form.
  if (const std::optional<Field> include = fields.Find("include")) {
    for (const Field& item : include->Items(0, kMaxItems))
      item.Choice({"reasoning.encrypted_content"});
  }
  fields.Allow("truncation", "disabled");
  fields.Allow("background", false);
  fields.Allow("top_logprobs", 0);
}

JsonObject RepeatedSettings(Fields& fields) {
  JsonObject settings = {
      {"tools", JsonArray()}, {"tool_choice", "auto"}, {"parallel_tool_calls", true}};
  for (const char* key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                          "reasoning", "temperature", "text", "tool_choice", "tools", "top_p"}) {
    const std::optional<Field> field = fields.Find(key);
    if (!field) continue;
    if (!field->json().is_string() && field->Verbatim().size() > kMaxRepeatedBytes) {
      throw field->Unexpected(absl::StrCat("at most ", kMaxRepeatedBytes, " bytes of JSON"));
    }
    settings[key] = field->json();
  }
  return settings;
}

std::unique_ptr<AnswerWriter> ReadResponseRequest(const Call& /*call*/, Fields& fields,
                                                  Inquiry& inquiry) {
  Conversation conversation = {.messages = ReadInputItems(fields),
                               .choice = ReadToolChoice(fields),
                               .format = ReadResponseFormat(fields),
                               .variables = ReadVariables(fields)};
  OfferedTools offered = ReadResponseTools(fields, conversation.tools);
  if (const std::optional<Field> reasoning = fields.Find("reasoning")) {
    ReadEffort(Fields(*reasoning).Find("effort"), conversation.variables);
  }
  SetPrompt(std::move(conversation), inquiry);
  if (const auto most = fields.Find("max_output_tokens")) {
    inquiry.prompts.front().max_tokens = static_cast<int>(most->Integer(1, INT32_MAX));
  }
  RefuseWhatIsNotServed(fields);
  fields.Ignore({"user", "store", "service_tier", "safety_identifier", "stream_options",
                 "client_metadata", "prompt_cache_retention", "prompt_cache_options"});
  return NewResponseWriter(inquiry, RepeatedSettings(fields), std::move(offered));
}

}  // namespace

void CreateResponse(const Call& call) { Generate(call, ReadResponseRequest); }

}  // namespace hvm::server
