// Anthropic's /v1/messages and /v1/messages/count_tokens.
#include <algorithm>
#include <utility>

#include "tools/server/anthropic/message_writer.h"
#include "tools/server/conversation/prompt.h"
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
      message.calls.push_back({block.Get("id").String(), block.Get("name").String(),
                               ReadArguments(block.Find("input"))});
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
      messages.push_back({.role = "tool",
                          .content = absl::StrCat(block.Flag("is_error") ? "Error: " : "",
                                                  result ? ReadContent(*result, {"text"}) : ""),
                          .call_id = block.Get("tool_use_id").String()});
    }
    follows_text = is_text;
  }
}

void ReadTurns(Fields& fields, Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  if (const std::optional<Field> system = fields.Find("system")) {
    std::string text = ReadContent(*system, {"text"});
    // Claude Code begins with a line for Anthropic's servers. It differs in every request, so no
    // prefix after it would be found in the cache.
    if (text.starts_with("x-anthropic-billing-header:")) {
      text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
    }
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
      tool.Get("input_schema");
      conversation.tools.push_back(ReadTool(tool, "input_schema"));
    }
  }
  if (const std::optional<Field> given = fields.Find("tool_choice")) {
    Fields choice(*given);
    const std::string type = choice.Get("type").Choice({"auto", "none", "any", "tool"});
    conversation.choice = {
        .may_call = type != "none",
        .must_call = type == "any" || type == "tool",
        .may_call_several = !choice.Flag("disable_parallel_tool_use") && type != "tool"};
    if (type == "tool") conversation.choice.names = {choice.Get("name").String()};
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
  return variables;
}

void ReadOutputConfig(Fields& fields, Conversation& conversation) {
  std::optional<Field> format = fields.Find("output_format");  // Its name while it was in beta.
  if (const std::optional<Field> given = fields.Find("output_config")) {
    Fields config(*given);
    ReadEffort(config.Find("effort"), conversation.variables);
    if (const std::optional<Field> newer = config.Find("format")) format = newer;
    config.RefuseTheRest();
  }
  if (!format) return;
  Fields details(*format);
  details.Get("type").Choice({"json_schema"});
  conversation.format = ReadSchema(details.Get("schema"));
}

// Takes only the edit that clears nothing.
void RefuseContextEdits(Fields& fields) {
  const std::optional<Field> given = fields.Find("context_management");
  const std::optional<Field> edits = given ? Fields(*given).Find("edits") : std::nullopt;
  if (!edits) return;
  for (const Field& edit : edits->Items(0, kMaxItems)) Fields(edit).Get("keep").Choice({"all"});
}

// Anthropic's tool runner asks for a thread by default. On this code it goes on without one.
void RefuseThread(Fields& fields) {
  if (!fields.Find("thread")) return;
  throw Refusal(Status::kBadRequest,
                "`thread` is not supported, since nothing is stored; send the whole conversation",
                "thread", "thread_unsupported_request");
}

std::unique_ptr<AnswerWriter> ReadMessageRequest(const Call& /*call*/, Fields& fields,
                                                 Inquiry& inquiry) {
  RefuseThread(fields);
  Conversation conversation = {.variables = ReadVariables(fields, ReadThinking(fields))};
  ReadTurns(fields, conversation);
  ReadMessageTools(fields, conversation);
  ReadOutputConfig(fields, conversation);
  RefuseContextEdits(fields);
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
