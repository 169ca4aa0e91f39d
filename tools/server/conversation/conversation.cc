#include "tools/server/conversation/conversation.h"

#include <algorithm>

#include "tools/server/conversation/reply_parser.h"

namespace hvm::server {
namespace {

std::string WriteMessage(Message message) {
  Members& members = message.others;
  members.SetString("role", message.role).SetString("content", message.content);
  if (!message.reasoning.empty()) members.SetString("reasoning_content", message.reasoning);
  if (message.calls.empty()) {
    members.Remove("tool_calls");
  } else {
    members.Set("tool_calls", "[" + message.calls + "]");
  }
  return members.Write();
}

}  // namespace

Members::Members(Fields& fields) {
  for (const std::string& key : fields.keys()) {
    if (const auto member = fields.Find(key)) members_.emplace_back(key, member->Verbatim());
  }
}

Members& Members::Set(const std::string& key, std::string json) {
  const auto found = std::ranges::find(members_, key, [](const auto& m) { return m.first; });
  (found == members_.end() ? members_.emplace_back(key, "") : *found).second = std::move(json);
  return *this;
}

void Members::Remove(const std::string& key) {
  std::erase_if(members_, [&](const auto& member) { return member.first == key; });
}

std::string Members::Write() const {
  std::string text = "{";
  for (const auto& [key, json] : members_) {
    absl::StrAppend(&text, text.size() > 1 ? "," : "", Dump(Json(key)), ":", json);
  }
  return text += "}";
}

void Message::AddCall(const std::string& tool, const std::string& arguments, Members call) {
  call.Set("function", Members().SetString("name", tool).Set("arguments", arguments).Write());
  AppendItem(calls, call.Write());
}

Members CallMembers(const std::string& id) {
  return Members().SetString("id", id).SetString("type", "function");
}

Message ToolResult(const std::string& call_id, std::string content) {
  Message message = {"tool", std::move(content)};
  message.others.SetString("tool_call_id", call_id);
  return message;
}

void Conversation::AddTool(Fields& tool, std::string schema) {
  const std::string name = tool.Get("name").String();
  Members function;
  function.SetString("name", name);
  if (const auto text = tool.Find("description")) function.SetString("description", text->String());
  function.Set("parameters", std::move(schema));
  AppendItem(tools,
             Members().SetString("type", "function").Set("function", function.Write()).Write());
  tool_names.insert(name);
}

std::string ReadContent(const Field& content, std::initializer_list<std::string_view> types) {
  if (content.json().is_string()) return content.String();
  if (!content.json().is_array()) throw content.Unexpected("a string or a list of text parts");
  std::string text;
  const char* separator = "";
  for (const Field& item : content.Items(0, kMaxItems)) {
    Fields part(item);
    const char* key = part.Get("type").Choice(types) == "refusal" ? "refusal" : "text";
    absl::StrAppend(&text, std::exchange(separator, "\n"), part.Get(key).String());
  }
  return text;
}

std::string ReadArguments(const std::optional<Field>& given) {
  if (given && given->json().is_object()) return given->Verbatim();
  const std::string text = given ? given->String() : "";
  if (text.empty()) return "{}";
  return Field(ParseJson(text, "`" + given->name() + "`"), "", text).Verbatim();
}

Members ReadVariables(Fields& fields, Members members) {
  const std::optional<Field> given = fields.Find("chat_template_kwargs");
  if (!given) return members;
  Fields variables(*given);
  variables.Allow("add_generation_prompt", true);
  // The library sets these itself.
  variables.Allow("messages", nullptr);
  variables.Allow("tools", nullptr);
  // To transformers these are options, so no template reads them.
  variables.Allow("continue_final_message", false);
  variables.Allow("chat_template", nullptr);
  // To a template, null is not the same as undefined.
  for (const std::string& key : variables.keys()) {
    const std::optional<Field> value = variables.Find(key);
    members.Set(key, value ? value->Verbatim() : "null");
  }
  return members;
}

void ReadToolChoice(Fields& fields, Conversation& conversation) {
  conversation.may_call_several = fields.Flag("parallel_tool_calls", true);
  const std::optional<Field> choice = fields.Find("tool_choice");
  conversation.may_call = !choice || choice->Choice({"auto", "none"}) == "auto";
}

void SetPrompt(Conversation conversation, Inquiry& inquiry) {
  Request& request = inquiry.prompts.front();
  inquiry.is_chat = true;
  if (conversation.continues) {
    conversation.variables.Set("continue_final_message", "true");
    conversation.variables.Set("add_generation_prompt", "false");
    inquiry.continues_reasoning = !OpenReasoning(conversation.messages.back().content).empty();
  }
  request.template_variables = conversation.variables.Write();
  std::string messages;
  for (Message& message : conversation.messages) {
    AppendItem(messages, WriteMessage(std::move(message)));
  }
  request.messages = "[" + messages + "]";

  if (!conversation.may_call || conversation.tool_names.empty()) return;
  const ServedModel& model = *inquiry.model;
  if (!model.tool_format) {
    throw BadField("tools", "is not supported by '", model.name,
                   "', whose chat template writes tool calls neither as Qwen nor as Llama 3 does");
  }
  request.tools = "[" + conversation.tools + "]";
  inquiry.tool_calls.emplace(*model.tool_format, std::move(conversation.tool_names),
                             !conversation.may_call_several);
}

}  // namespace hvm::server
