// The one form of a conversation. Each protocol reads its own into it, and chat templates get it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tools/server/json.h"
#include "tools/server/reply/tool.h"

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
  bool Has(const std::string& key) const;
  void Remove(const std::string& key);
  std::string Write() const;

 private:
  std::vector<std::pair<std::string, std::string>> members_;
};

struct PastCall {
  std::string id;
  std::string tool;
  std::string arguments;  // JSON.
  Members others;         // For the template.
};

struct Message {
  std::string role;  // "system", "user", "assistant" or "tool".
  std::string content;
  std::string reasoning;
  std::vector<PastCall> calls;
  std::string call_id;  // Of the call whose result it is.
  Members others;       // For the template.
};

struct ToolChoice {
  bool may_call = true;
  bool must_call = false;
  bool may_call_several = true;
  std::set<std::string> names;  // If there are any, only these may be called.
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  ToolChoice choice;
  std::optional<Rule> format;  // Of the reply's text.
  // The reply goes on with the last message, in place of answering it.
  bool continues = false;
  Members variables;  // For the template.
};

// With a blank line between them, unless either is empty.
void AppendParagraph(std::string& text, const std::string& paragraph);

Rule ReadSchema(const Field& schema);

// Reads its `name`, `description` and `strict`, and its schema from `schema_key`.
Tool ReadTool(Fields& fields, const std::string& schema_key);
// As OpenAI's chat completions have a tool's `function`. `schema` is JSON.
std::string WriteFunction(const std::string& name, const std::optional<std::string>& description,
                          std::string schema);

// A string, or a list of parts whose types are among `types`, joined with line feeds.
std::string ReadContent(const Field& content, std::initializer_list<std::string_view> types);

// The arguments of an earlier call, as JSON. They are given as an object or as its text, which
// may be cut short, as that of an unfinished call is.
std::string ReadArguments(const std::optional<Field>& given);

// Adds `chat_template_kwargs` to `members`.
Members ReadVariables(Fields& fields, Members members = {});

// Gives the template `reasoning_effort`, and turns its thinking off for "none".
void ReadEffort(const std::optional<Field>& effort, Members& variables);

}  // namespace hvm::server
