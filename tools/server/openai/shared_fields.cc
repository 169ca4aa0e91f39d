#include "tools/server/openai/shared_fields.h"

namespace hvm::server {
namespace {

// The member that is named after the object's type, or else the object.
Fields DetailsOf(const Field& object, const std::string& type) {
  return Fields(Fields(object).Find(type).value_or(object));
}

std::string ReadToolName(const Field& tool) {
  const std::string type = Fields(tool).Get("type").Choice({"function", "custom"});
  return DetailsOf(tool, type).Get("name").String();
}

}  // namespace

ToolChoice ReadToolChoice(Fields& fields) {
  ToolChoice choice = {.may_call_several = fields.Flag("parallel_tool_calls", true)};
  const std::optional<Field> given = fields.Find("tool_choice");
  if (!given) return choice;
  std::string mode = "required";
  if (!given->json().is_object()) {
    mode = given->Choice({"auto", "none", "required"});
  } else if (Fields(*given).String("type") == "allowed_tools") {
    Fields allowed = DetailsOf(*given, "allowed_tools");
    mode = allowed.Get("mode").Choice({"auto", "required"});
    for (const Field& tool : allowed.Get("tools").Items(1, kMaxTools)) {
      choice.names.insert(ReadToolName(tool));
    }
  } else {
    choice.names = {ReadToolName(*given)};
    choice.may_call_several = false;
  }
  choice.may_call = mode != "none";
  choice.must_call = mode == "required";
  return choice;
}

std::optional<Rule> ReadTextFormat(const std::optional<Field>& given) {
  if (!given) return std::nullopt;
  Fields format(*given);
  const std::string type = format.Get("type").Choice({"text", "json_object", "json_schema"});
  if (type == "text") return std::nullopt;
  Fields details = DetailsOf(*given, type);
  if (type == "json_schema") return ReadSchema(details.Get("schema"));
  // Other servers take a schema here too.
  const std::optional<Field> schema = details.Find("schema");
  return schema ? ReadSchema(*schema) : Rule{R"({"type": "object"})", given->name()};
}

}  // namespace hvm::server
