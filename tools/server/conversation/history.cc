#include "tools/server/conversation/history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"

namespace hvm::server {
namespace {

using History = std::vector<Message>;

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

// For a template that knows nothing of calls.
History WithResultsFromUser(History given) {
  History messages;
  std::map<std::string, std::string> tools;  // By the id of their call.
  bool follows_result = false;
  for (Message& message : given) {
    for (const PastCall& call : message.calls) tools[call.id] = call.tool;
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

// Joins each message to the one before it, if the template takes no such pair.
History WithAlternatingRoles(History given, const ChatStyle& style) {
  const auto must_join = [&](const Message& last, const Message& next) {
    if (last.role == "tool") return next.role == "user" && !style.writes_user_after_result;
    return last.role == next.role && last.calls.empty() && !style.writes_repeated_roles;
  };
  History messages;
  for (Message& message : given) {
    if (messages.empty() || !must_join(messages.back(), message)) {
      messages.push_back(std::move(message));
      continue;
    }
    AppendParagraph(messages.back().content, message.content);
    AppendParagraph(messages.back().reasoning, message.reasoning);
    messages.back().calls = std::move(message.calls);
  }
  return messages;
}

History WithTextApartFromCalls(History given) {
  History messages;
  for (Message& message : given) {
    std::vector<PastCall> calls;
    if (!message.content.empty()) calls = std::exchange(message.calls, {});
    messages.push_back(std::move(message));
    if (!calls.empty()) messages.push_back({.role = "assistant", .calls = std::move(calls)});
  }
  return messages;
}

bool HasCalls(const Message& message) { return !message.calls.empty(); }

bool IsEmptyReply(const Message& message) {
  return message.role == "assistant" && message.content.empty() && !HasCalls(message);
}

History WithCallsFitted(History messages, const ChatStyle& style) {
  if (style.calls == nullptr) return WithResultsFromUser(std::move(messages));
  if (!style.writes_calls) return messages;
  if (!style.writes_several_calls) messages = WithOneCallEach(std::move(messages));
  if (style.puts_text_after_results) messages = WithTextApartFromCalls(std::move(messages));
  if (!style.writes_any_id) ShortenIds(messages);
  for (Message& message : messages) {
    if (style.writes_text_and_reasoning || !HasCalls(message) || message.reasoning.empty())
      continue;
    AppendParagraph(message.reasoning, std::exchange(message.content, {}));
  }
  return messages;
}

// Its text and then its calls, as parts. The library keeps a quoted part from spelling control
// tokens.
std::string ContentWithCalls(const Message& message, const ToolFormat& format) {
  std::vector<std::pair<std::string, std::string>> calls;
  for (const PastCall& call : message.calls) calls.emplace_back(call.tool, call.arguments);
  std::vector<Phrase> phrases = WriteCalls(format, calls);
  if (!message.content.empty()) phrases.insert(phrases.begin(), {message.content + "\n\n"});
  std::string parts;
  for (const auto& [text, is_quoted] : phrases) {
    AppendItem(parts, Dump(JsonObject{{"type", is_quoted ? "quoted" : "text"}, {"text", text}}));
  }
  return "[" + parts + "]";
}

std::string ListOfCalls(std::vector<PastCall> calls) {
  std::string list;
  for (PastCall& call : calls) {
    if (!call.id.empty()) call.others.SetString("id", call.id);
    call.others.SetString("type", "function");
    call.others.Set(
        "function",
        Members().SetString("name", call.tool).Set("arguments", call.arguments).Write());
    AppendItem(list, call.others.Write());
  }
  return "[" + list + "]";
}

std::string WriteMessage(Message message, const ChatStyle& style) {
  Members& members = message.others;
  members.SetString("role", message.role).SetString("content", message.content);
  if (!message.reasoning.empty()) members.SetString("reasoning_content", message.reasoning);
  if (!message.call_id.empty()) members.SetString("tool_call_id", message.call_id);
  members.Remove("tool_calls");
  if (HasCalls(message) && style.calls && style.writes_calls) {
    members.Set("tool_calls", ListOfCalls(std::move(message.calls)));
  } else if (HasCalls(message)) {
    members.Set("content", ContentWithCalls(message, style.tool_format()));
  }
  return members.Write();
}

}  // namespace

std::string WriteHistory(std::vector<Message> messages, const ChatStyle& style) {
  if (!style.writes_empty_replies) {
    // The last may be the one that is to be continued.
    const auto last = messages.end() - 1;
    messages.erase(std::remove_if(messages.begin(), last, IsEmptyReply), last);
  }
  if (!style.writes_later_system) {
    messages = WithFewerSystemMessages(std::move(messages), style.writes_system);
  }
  if (std::ranges::any_of(messages, HasCalls))
    messages = WithCallsFitted(std::move(messages), style);
  std::string list;
  for (Message& message : WithAlternatingRoles(std::move(messages), style)) {
    AppendItem(list, WriteMessage(std::move(message), style));
  }
  return "[" + list + "]";
}

void DescribeTools(const std::vector<Tool>& tools, std::vector<Message>& messages) {
  const ToolFormat& format = DescribedToolFormat();
  std::string text = "You can call these tools:\n";
  for (const Tool& tool : tools) absl::StrAppend(&text, "\n", tool.function);
  absl::StrAppend(&text, "\n\nIf a tool would help, reply with:\n",
                  WriteCall(format, "NAME", R"({"KEY": "VALUE"})"),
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

}  // namespace hvm::server
