#include "tools/server/openai/chat_messages.h"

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

  Message message = {.role = role == "developer" ? "system" : role, .others = Members(fields)};
  if (const std::optional<Field> calls = fields.Find("tool_calls")) {
    for (const Field& given : calls->Items(0, kMaxItems)) {
      Fields call(given);
      Fields function(call.Get("function"));
      const std::string tool = function.Get("name").String();
      message.AddCall(tool, ReadArguments(function.Find("arguments")), Members(call));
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
      // Nothing constrains the model to a schema.
      function.Allow("strict", false);
      conversation.tool_names.insert(function.Get("name").String());
      AppendItem(conversation.tools, item.Verbatim());
    }
  }
  ReadToolChoice(fields, conversation);
}

}  // namespace

Conversation ReadChat(Fields& fields) {
  Conversation conversation = {.variables = ReadVariables(fields)};
  for (const Field& item : fields.Get("messages").Items(1, kMaxItems)) {
    conversation.messages.push_back(ReadChatMessage(item));
  }
  ReadChatTools(fields, conversation);
  if (const std::optional<Field> effort = fields.Find("reasoning_effort")) {
    conversation.variables.SetString("reasoning_effort", effort->String());
  }
  conversation.continues = fields.Flag("continue_final_message");
  const bool adds_prompt = fields.Flag("add_generation_prompt", !conversation.continues);
  if (adds_prompt && conversation.continues) {
    throw BadField("add_generation_prompt", "and `continue_final_message` cannot both be true");
  }
  if (!adds_prompt) conversation.variables.Set("add_generation_prompt", "false");
  return conversation;
}

}  // namespace hvm::server
