#include "tools/server/conversation/conversation.h"

#include "absl/strings/str_join.h"

namespace hvm::server {
namespace {

constexpr size_t kMaxItems = 16384;
constexpr size_t kMaxTools = 1024;

std::string ReadContent(const Field& content) {
  if (content.json().is_string()) return content.String();
  if (!content.json().is_array()) throw content.Unexpected("a string or a list of text parts");
  std::string text;
  const char* separator = "";
  for (const Field& item : content.Items(0, kMaxItems)) {
    Fields part(item);
    const std::string& type = part.Get("type").Choice({"text", "refusal"});
    absl::StrAppend(&text, std::exchange(separator, "\n"), part.Get(type).String());
  }
  return text;
}

// Each member's value as text. A copy of a tree would take many times the memory.
using Members = OrderedMembers<std::string, std::string>;

std::string ObjectOf(const Members& members) {
  const auto write = [](std::string* text, const auto& member) {
    absl::StrAppend(text, Dump(member.first), ":", member.second);
  };
  return absl::StrCat("{", absl::StrJoin(members, ",", write), "}");
}

std::string ListOf(const std::vector<Field>& items, std::string (*read)(const Field&)) {
  const auto write = [&](std::string* text, const Field& item) { *text += read(item); };
  return absl::StrCat("[", absl::StrJoin(items, ",", write), "]");
}

std::string ReadArguments(const std::optional<Field>& given) {
  if (given && given->json().is_object()) return Dump(given->json());
  if (!given || given->String().empty()) return "{}";
  return Dump(ParseJson(given->String(), "`" + given->name() + "`"));
}

std::string ReadEarlierCall(const Field& item) {
  Fields function(Fields(item).Get("function"));
  const std::string& name = function.Get("name").String();
  Members call;
  for (const auto& member : item.json().items()) call[member.key()] = Dump(member.value());
  call["function"] = absl::StrCat(R"({"name":)", Dump(name), R"(,"arguments":)",
                                  ReadArguments(function.Find("arguments")), "}");
  return ObjectOf(call);
}

std::string ReadMessage(const Field& item) {
  Fields fields(item);
  const std::string& role =
      fields.Get("role").Choice({"system", "developer", "user", "assistant", "tool", "ipython"});
  fields.Allow("function_call", nullptr);
  fields.Allow("audio", nullptr);
  // With these, other servers continue the message in place of answering it.
  fields.Allow("prefix", false);
  fields.Allow("partial", false);

  Members message;
  for (const auto& member : item.json().items()) {
    const bool is_kept = !member.value().is_null() && member.key() != "tool_calls";
    if (is_kept) message[member.key()] = Dump(member.value());
  }
  if (role == "developer") message["role"] = Dump("system");
  if (const std::optional<Field> given = fields.Find("tool_calls")) {
    const std::vector<Field> calls = given->Items(0, kMaxItems);
    if (!calls.empty()) message["tool_calls"] = ListOf(calls, ReadEarlierCall);
  }
  const bool may_be_silent = role == "assistant" && !fields.Find("content");
  message["content"] = Dump(may_be_silent ? "" : ReadContent(fields.Get("content")));
  return ObjectOf(message);
}

}  // namespace

std::string ReadMessages(const Field& messages) {
  return ListOf(messages.Items(1, kMaxItems), ReadMessage);
}

std::set<std::string> ReadToolNames(const Field& tools) {
  std::set<std::string> names;
  for (const Field& item : tools.Items(0, kMaxTools)) {
    Fields tool(item);
    tool.Get("type").Choice({"function"});
    Fields function(tool.Get("function"));
    // Nothing constrains the model to a schema.
    function.Allow("strict", false);
    names.insert(function.Get("name").String());
  }
  return names;
}

}  // namespace hvm::server
