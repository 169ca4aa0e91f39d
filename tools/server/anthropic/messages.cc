// Anthropic's /v1/messages and /v1/messages/count_tokens.
#include <utility>

#include "tools/server/anthropic/message_writer.h"
#include "tools/server/conversation/conversation.h"
#include "tools/server/endpoints.h"

namespace hvm::server {
namespace {

void AppendLine(std::string& text, const std::string& line) {
  absl::StrAppend(&text, text.empty() ? "" : "\n", line);
}

Message ReadAssistantBlocks(const Field& content) {
  Message message = {.role = "assistant"};
  for (const Field& item : content.Items(0, kMaxItems)) {
    Fields block(item);
    const std::string type = block.Get("type").Choice({"text", "thinking", "tool_use"});
    if (type == "tool_use") {
      message.AddCall(block.Get("name").String(), ReadArguments(block.Find("input")),
                      CallMembers(block.Get("id").String()));
    } else {
      AppendLine(type == "text" ? message.content : message.reasoning, block.Get(type).String());
    }
  }
  return message;
}

// To a template, each result of a tool is a message of its own.
void ReadUserBlocks(const Field& content, std::vector<Message>& messages) {
  bool follows_text = false;
  for (const Field& item : content.Items(1, kMaxItems)) {
    Fields block(item);
    const bool is_text = block.Get("type").Choice({"text", "tool_result"}) == "text";
    if (is_text) {
      if (!follows_text) messages.push_back({.role = "user"});
      AppendLine(messages.back().content, block.Get("text").String());
    } else {
      const std::optional<Field> result = block.Find("content");
      Message& message = messages.emplace_back(ToolResult(
          block.Get("tool_use_id").String(), result ? ReadContent(*result, {"text"}) : ""));
      if (block.Flag("is_error")) message.content.insert(0, "Error: ");
    }
    follows_text = is_text;
  }
}

void ReadTurns(Fields& fields, Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  if (const std::optional<Field> system = fields.Find("system")) {
    std::string text = ReadContent(*system, {"text"});
    if (!text.empty()) messages.push_back({"system", std::move(text)});
  }
  for (const Field& item : fields.Get("messages").Items(1, kMaxItems)) {
    Fields turn(item);
    const std::string role = turn.Get("role").Choice({"user", "assistant", "system"});
    const Field content = turn.Get("content");
    if (content.json().is_string() || role == "system") {
      messages.push_back({role, ReadContent(content, {"text"})});
    } else if (role == "user") {
      ReadUserBlocks(content, messages);
    } else {
      messages.push_back(ReadAssistantBlocks(content));
    }
  }
  conversation.continues = messages.back().role == "assistant";
}

void ReadMessageTools(Fields& fields, Conversation& conversation) {
  if (const std::optional<Field> tools = fields.Find("tools")) {
    for (const Field& item : tools->Items(0, kMaxTools)) {
      Fields tool(item);
      tool.Allow("type", "custom");  // The others run on Anthropic's servers, or are built in.
      tool.Allow("strict", false);
      conversation.AddTool(tool, tool.Get("input_schema").Verbatim());
    }
  }
  if (const std::optional<Field> given = fields.Find("tool_choice")) {
    Fields choice(*given);
    conversation.may_call = choice.Get("type").Choice({"auto", "none"}) == "auto";
    conversation.may_call_several = !choice.Flag("disable_parallel_tool_use");
  }
}

// As the variables that templates have for it.
Members ReadThinking(Fields& fields) {
  Members variables;
  variables.Set("enable_thinking", "false");
  if (const std::optional<Field> given = fields.Find("thinking")) {
    Fields thinking(*given);
    if (thinking.Get("type").Choice({"enabled", "adaptive", "disabled"}) != "disabled") {
      variables.Set("enable_thinking", "true");
    }
    if (const std::optional<Field> budget = thinking.Find("budget_tokens")) {
      variables.Set("thinking_budget", std::to_string(budget->Integer(0, INT32_MAX)));
    }
  }
  if (const std::optional<Field> given = fields.Find("output_config")) {
    Fields config(*given);
    if (const std::optional<Field> effort = config.Find("effort")) {
      variables.SetString("reasoning_effort", effort->String());
    }
    config.RefuseTheRest();
  }
  return variables;
}

std::unique_ptr<AnswerWriter> ReadMessageRequest(const Call& /*call*/, Fields& fields,
                                                 Inquiry& inquiry) {
  Conversation conversation = {.variables = ReadVariables(fields, ReadThinking(fields))};
  ReadTurns(fields, conversation);
  ReadMessageTools(fields, conversation);
  SetPrompt(std::move(conversation), inquiry);
  Request& request = inquiry.prompts.front();
  if (const auto most = fields.Find("max_tokens")) {
    request.max_tokens = static_cast<int>(most->Integer(1, INT32_MAX));
  }
  if (const auto stop = fields.Find("stop_sequences"))
    request.stop_strings = ReadStopStrings(*stop);
  fields.Ignore({"metadata", "service_tier", "cache_control"});
  return NewMessageWriter(inquiry);
}

}  // namespace

void CreateMessage(const Call& call) { Generate(call, ReadMessageRequest); }

void CountMessageTokens(const Call& call) {
  const Inquiry inquiry = ReadRequest(call, ReadMessageRequest).inquiry;
  const size_t count = EncodePrompt(*inquiry.model, inquiry.prompts.front()).size();
  call.exchange->Respond({Dump(JsonObject{{"input_tokens", count}})});
}

}  // namespace hvm::server
