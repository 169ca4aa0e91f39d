#include "tools/server/openai/chat_messages.h"

#include "tools/server/openai/shared_fields.h"

namespace hvm::server {
namespace {

Message ReadChatMessage(const Field& item) {
  Fields fields(item);
  const std::string role =
      fields.Get("role").Choice({"system", "developer", "user", "assistant", "tool", "ipython"});
  fields.Allow("function_call", nullptr);
  fields.Allow("audio", nullptr);
  // With these, other servers continue the message in place of answering it.
  fields.Allow("prefix", false);
  fields.Allow("partial", false);

  Message message = {.role = role == "developer" ? "system" : role,
                     .call_id = fields.String("tool_call_id"),
                     .others = Members(fields)};
  for (const char* key : {"reasoning", "thinking", "reasoning_content"}) {
    const std::optional<Field> text = fields.Find(key);
    if (!text || !text->json().is_string() || text->String().empty()) continue;
    message.reasoning = text->String();
  }
  // The library supplies it, from the reasoning as it is in the end.
  if (!message.reasoning.empty()) message.others.Remove("thinking");
  if (const std::optional<Field> calls = fields.Find("tool_calls")) {
    for (const Field& given : calls->Items(0, kMaxItems)) {
      Fields call(given);
      Fields function(call.Get("function"));
      message.calls.push_back({call.String("id"), function.Get("name").String(),
                               ReadArguments(function.Find("arguments")), Members(call)});
    }
  }
  if (role != "assistant" || fields.Find("content")) {
    message.content = ReadContent(fields.Get("content"), {"text", "refusal"});
  }
  return message;
}

void ReadChatTools(Fields& fields, Conversation& conversation) {
  if (const std::optional<Field> tools = fields.Find("tools")) {
    for (const Field& item : tools->Items(0, kMaxTools)) {
      Fields tool(item);
      tool.Get("type").Choice({"function"});
      Fields function(tool.Get("function"));
      conversation.tools.push_back(ReadTool(function, "parameters"));
      conversation.tools.back().function = tool.Get("function").Verbatim();
    }
  }
  conversation.choice = ReadToolChoice(fields);
}

}  // namespace

Conversation ReadChat(Fields& fields) {
  Conversation conversation = {.variables = ReadVariables(fields)};
  for (const Field& item : fields.Get("messages").Items(1, kMaxItems)) {
    conversation.messages.push_back(ReadChatMessage(item));
  }
  ReadChatTools(fields, conversation);
  conversation.format = ReadTextFormat(fields.Find("response_format"));
  ReadEffort(fields.Find("reasoning_effort"), conversation.variables);
  conversation.continues = fields.Flag("continue_final_message");
  const bool adds_prompt = fields.Flag("add_generation_prompt", !conversation.continues);
  if (adds_prompt && conversation.continues) {
    throw BadField("add_generation_prompt", "and `continue_final_message` cannot both be true");
  }
  if (!adds_prompt) conversation.variables.Set("add_generation_prompt", "false");
  return conversation;
}

}  // namespace hvm::server
