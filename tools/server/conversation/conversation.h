// The one form of a conversation. Each protocol reads its own into it, and chat templates get it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tools/server/conversation/inquiry.h"
#include "tools/server/json.h"

namespace hvm::server {

inline constexpr size_t kMaxItems = 16384;  // Of messages, or of one message's parts or calls.
inline constexpr size_t kMaxTools = 1024;

// A JSON object whose values are kept as text, so that a template gets the keys in the client's
// order and the numbers as they were written.
class Members {
 public:
  Members() = default;
  // Leaves out those that are null.
  explicit Members(Fields& fields);

  // A key that it already has keeps its place.
  Members& Set(const std::string& key, std::string json);
  Members& SetString(const std::string& key, const std::string& text) {
    return Set(key, Dump(Json(text)));
  }
  void Remove(const std::string& key);
  std::string Write() const;

 private:
  std::vector<std::pair<std::string, std::string>> members_;
};

struct Message {
  std::string role;  // "system", "user", "assistant" or "tool".
  std::string content;
  std::string reasoning;
  std::string calls;  // The items of a JSON list.
  Members others;     // For the template, such as `tool_call_id`.

  // `arguments` is JSON, and `call` has the call's other members, such as `id`.
  void AddCall(const std::string& tool, const std::string& arguments, Members call);
};

// The members that a call has in OpenAI's chat completions, beside its function.
Members CallMembers(const std::string& id);
Message ToolResult(const std::string& call_id, std::string content);

struct Conversation {
  std::vector<Message> messages;
  std::string tools;  // The items of a JSON list, in the form of OpenAI's chat completions.
  std::set<std::string> tool_names;
  bool may_call = true;
  bool may_call_several = true;
  // The reply goes on with the last message, in place of answering it.
  bool continues = false;
  Members variables;  // For the template.

  // Reads its `name` and `description`. `schema` is JSON.
  void AddTool(Fields& tool, std::string schema);
};

// A string, or a list of parts whose types are among `types`, joined with line feeds.
std::string ReadContent(const Field& content, std::initializer_list<std::string_view> types);

// The arguments of an earlier call, as JSON. They are given as an object or as its text.
std::string ReadArguments(const std::optional<Field>& given);

// Adds `chat_template_kwargs` to `members`.
Members ReadVariables(Fields& fields, Members members = {});

// Reads OpenAI's `tool_choice` and `parallel_tool_calls`.
void ReadToolChoice(Fields& fields, Conversation& conversation);

// Makes it the inquiry's prompt. Refuses tools if the model cannot call any.
void SetPrompt(Conversation conversation, Inquiry& inquiry);

}  // namespace hvm::server
