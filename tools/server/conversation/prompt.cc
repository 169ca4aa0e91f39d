#include "tools/server/conversation/prompt.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "tools/server/reply/constraint.h"

namespace hvm::server {
namespace {

using History = std::vector<Message>;

// Of the tools' parameters, each with a copy of the definitions that it refers to.
constexpr size_t kMaxParameterBytes = 16 << 20;

void AppendParagraph(std::string& text, const std::string& paragraph) {
  absl::StrAppend(&text, text.empty() || paragraph.empty() ? "" : "\n\n", paragraph);
}

// Many templates want the roles to alternate.
void AddUserText(std::string text, History& messages) {
  if (messages.empty() || messages.back().role != "user") messages.push_back({.role = "user"});
  AppendParagraph(messages.back().content, text);
}

// With `keeps_first`, those at the start become one. Any other is the user's.
History WithFewerSystemMessages(History given, bool keeps_first) {
  History messages;
  bool follows_system = false;
  for (Message& message : given) {
    const bool is_extra = message.role == "system" && !(keeps_first && messages.empty());
    if (is_extra && !messages.empty() && messages.back().role == "system") {
      AppendParagraph(messages.back().content, message.content);
    } else if (is_extra || (follows_system && message.role == "user")) {
      AddUserText(std::move(message.content), messages);
    } else {
      messages.push_back(std::move(message));
    }
    follows_system = is_extra;
  }
  return messages;
}

// Each call is followed by its result.
History WithOneCallEach(History given) {
  History messages;
  for (auto next = given.begin(); next != given.end();) {
    Message reply = std::move(*next++);
    if (reply.calls.size() <= 1) {
      messages.push_back(std::move(reply));
      continue;
    }
    std::multimap<std::string, Message> results;
    for (; next != given.end() && next->role == "tool"; ++next) {
      results.emplace(std::string(next->call_id), std::move(*next));
    }
    for (PastCall& call : std::exchange(reply.calls, {})) {
      const auto result = results.lower_bound(call.id);
      const bool has_result = result != results.end() && result->first == call.id;
      reply.calls = {std::move(call)};
      messages.push_back(std::exchange(reply, {.role = "assistant"}));
      if (has_result) messages.push_back(std::move(results.extract(result).mapped()));
    }
    for (auto& [id, result] : results) messages.push_back(std::move(result));
  }
  return messages;
}

// Mistral's templates take only nine letters or digits.
void ShortenIds(History& messages) {
  std::map<std::string, size_t> numbers;
  const auto shorten = [&](std::string& id) {
    id = absl::StrFormat("call%05d", numbers.emplace(id, numbers.size()).first->second % 100000);
  };
  for (Message& message : messages) {
    for (PastCall& call : message.calls) shorten(call.id);
    if (message.role == "tool") shorten(message.call_id);
  }
}

void MoveCallsToContent(const ToolFormat& format, Message& message) {
  if (message.calls.empty()) return;
  std::vector<std::pair<std::string, std::string>> calls;
  for (PastCall& call : std::exchange(message.calls, {})) {
    calls.emplace_back(std::move(call.tool), std::move(call.arguments));
  }
  AppendParagraph(message.content, WriteCalls(format, calls));
}

// For a template that knows nothing of calls.
History WithCallsAsText(History given) {
  History messages;
  std::map<std::string, std::string> tools;  // By the id of their call.
  bool follows_result = false;
  for (Message& message : given) {
    for (const PastCall& call : message.calls) tools[call.id] = call.tool;
    MoveCallsToContent(DescribedToolFormat(), message);
    const bool is_result = message.role == "tool";
    if (is_result) {
      const std::string& tool = tools.emplace(message.call_id, "the call").first->second;
      AddUserText(absl::StrCat("The result of ", tool, ": ", message.content), messages);
    } else if (follows_result && message.role == "user") {
      AddUserText(std::move(message.content), messages);
    } else {
      messages.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  return messages;
}

History Fitted(History messages, const ChatStyle& style) {
  if (!style.writes_later_system) {
messages = WithFewerSystemMessages(std::move(messages), style.writes_system);
}
  const auto has_calls = [](const Message& message) { return !message.calls.empty(); };
  if (std::ranges::none_of(messages, has_calls)) return messages;
  if (style.calls == nullptr) return WithCallsAsText(std::move(messages));
  if (!style.writes_calls) {
    for (Message& message : messages) MoveCallsToContent(*style.calls, message);
    return messages;
  }
  if (!style.writes_several_calls) messages = WithOneCallEach(std::move(messages));
  if (!style.writes_any_id) ShortenIds(messages);
  for (Message& message : messages) {
    if (style.writes_text_and_reasoning || !has_calls(message) || message.reasoning.empty()) continue;
    AppendParagraph(message.reasoning, std::exchange(message.content, {}));
  }
  return messages;
}

// In the first of the user's messages, since not every template takes a system message, and since
// text that spells a control token stays text there.
void DescribeTools(const std::vector<Tool>& tools, History& messages) {
  const ToolFormat& format = DescribedToolFormat();
  std::string text = "You can call these tools:\n";
  for (const Tool& tool : tools) absl::StrAppend(&text, "\n", tool.function);
  absl::StrAppend(&text, "\n\nIf a tool would help, reply with:\n",
                  WriteCalls(format, {{"NAME", R"({"KEY": "VALUE"})"}}),
                  "\nOtherwise, or once you have its result, reply with:\n", format.text_header,
                  "YOUR ANSWER");
  for (Message& message : messages) {
    if (message.role != "assistant" || !message.calls.empty()) continue;
    message.content.insert(0, format.text_header);
  }
  auto first = std::ranges::find_if(messages, [](const Message& m) { return m.role != "system"; });
  if (first == messages.end() || first->role != "user") first = messages.insert(first, {"user"});
  AppendParagraph(text, first->content);
  first->content = std::move(text);
}

std::string WriteMessage(Message message) {
  Members& members = message.others;
  members.SetString("role", message.role).SetString("content", message.content);
  if (!message.reasoning.empty()) members.SetString("reasoning_content", message.reasoning);
  if (!message.call_id.empty()) members.SetString("tool_call_id", message.call_id);
  std::string calls;
  for (PastCall& call : message.calls) {
    if (!call.id.empty()) call.others.SetString("id", call.id);
    call.others.SetString("type", "function");
    call.others.Set("function",
                    Members().SetString("name", call.tool).Set("arguments", call.arguments).Write());
    AppendItem(calls, call.others.Write());
  }
  members.Remove("tool_calls");
  if (!calls.empty()) members.Set("tool_calls", "[" + calls + "]");
  return members.Write();
}

std::string WriteTools(const std::vector<Tool>& tools, const ChatStyle& style) {
  std::string list;
  for (const Tool& tool : tools) {
    std::string function = tool.function;
    if (!style.writes_bare_tools) {
      const Json tree = ParseJson(function);
      Fields fields(tree, function);
      Members members(fields);
      if (!fields.Find("description")) members.SetString("description", "");
      if (!fields.Find("parameters")) members.Set("parameters", tool.arguments.text);
      function = members.Write();
    }
    AppendItem(list, WithMember(R"({"type":"function"})", "function", function));
  }
  return "[" + list + "]";
}

ReplyRules RulesOf(Conversation& conversation, const ChatStyle& style) {
  const ToolChoice& choice = conversation.choice;
  ReplyRules rules = {.reasoning = style.reasoning,
                      .must_call = choice.must_call,
                      .may_call_several = choice.may_call_several,
                      .text = std::move(conversation.format)};
  for (const std::string& name : choice.names) {
    if (std::ranges::count(conversation.tools, name, &Tool::name) > 0) continue;
    throw BadField("tool_choice", "names '", name.substr(0, 256), "', which is not among `tools`");
  }
  for (Tool& tool : conversation.tools) {
    if (choice.names.empty() || choice.names.contains(tool.name)) rules.tools.push_back(std::move(tool));
  }
  if (rules.tools.empty() && choice.must_call) {
    throw BadField("tool_choice", "asks for a call, but there are no `tools`; give at least one");
  }
  if (!rules.tools.empty()) rules.format = style.calls ? style.calls : &DescribedToolFormat();
  size_t bytes_left = kMaxParameterBytes;
  for (Tool& tool : rules.tools) {
    if (!rules.format->notation || tool.has_grammar()) continue;
    tool.parameters = ReadParameters(tool.arguments, bytes_left);
  }
  // A model that has not learnt a format needs the constraint to keep to it.
  rules.is_constrained = rules.text || rules.must_call || (rules.format && !style.calls) ||
                         std::ranges::any_of(rules.tools, &Tool::is_strict);
  return rules;
}

void Constrain(const ReplyRules& rules, bool continues, Inquiry& inquiry) {
  if (rules.must_call) inquiry.constrained_fields.emplace_back("tool_choice");
  if (rules.text) inquiry.constrained_fields.push_back(rules.text->field);
  if (continues && !inquiry.continues_reasoning && !inquiry.constrained_fields.empty()) {
    throw BadField(inquiry.constrained_fields.front(),
                   "is for a whole reply, but the last message is to be continued; leave one out");
  }
  for (const Tool& tool : rules.tools) inquiry.constrained_fields.push_back(tool.arguments.field);
  Constraint& constraint = inquiry.prompts.front().constraint.emplace(ConstraintOf(rules));
  if (inquiry.continues_reasoning) constraint.reasoning = Reasoning{"", rules.reasoning->close};
}

}  // namespace

void SetPrompt(Conversation conversation, Inquiry& inquiry) {
  const ChatStyle& style = inquiry.model->chat_style;
  Request& request = inquiry.prompts.front();
  if (conversation.continues) {
    conversation.variables.Set("continue_final_message", "true");
    conversation.variables.Set("add_generation_prompt", "false");
    inquiry.continues_reasoning =
        !OpenReasoning(*style.reasoning, conversation.messages.back().content).empty();
  }
  request.template_variables = conversation.variables.Write();

  std::vector<Tool>& tools = conversation.tools;
  if (!conversation.choice.may_call) tools.clear();
  if (!tools.empty() && style.calls) request.tools = WriteTools(tools, style);
  if (!tools.empty() && !style.calls) {
    DescribeTools(tools, conversation.messages);
    // The last message has begun as an answer.
    if (conversation.continues && !conversation.choice.must_call) tools.clear();
  }
  History messages = Fitted(std::move(conversation.messages), style);
  std::string list;
  for (Message& message : messages) AppendItem(list, WriteMessage(std::move(message)));
  request.messages = "[" + list + "]";

  const auto rules = std::make_shared<const ReplyRules>(RulesOf(conversation, style));
  request.kept_tokens = Markers(*rules->reasoning, rules->format);
  if (rules->is_constrained) Constrain(*rules, conversation.continues, inquiry);
  inquiry.rules = rules;
}

}  // namespace hvm::server
