#include "tools/server/conversation/conversation.h"

#include <algorithm>

#include "tools/server/reply/literal_reader.h"

namespace hvm::server {
namespace {

constexpr const char* kNoArguments = R"({"type":"object","properties":{}})";

// Arguments are an object, whether or not their schema says so.
Rule ReadArgumentSchema(const Field& given) {
  Fields schema(given);
  if (schema.keys().empty()) return {kNoArguments, given.name()};
  Rule rule = ReadSchema(given);
  if (!schema.Find("type") && !schema.Find("$ref") && !schema.Find("anyOf") &&
      !schema.Find("oneOf")) {
    rule.text = WithMember(rule.text, "type", R"("object")");
  }
  return rule;
}

}  // namespace

Members::Members(Fields& fields) {
  for (const std::string& key : fields.keys()) {
    if (const auto member = fields.Find(key)) members_.emplace_back(key, member->Verbatim());
  }
}

Members& Members::Set(const std::string& key, std::string json) {
  const auto found = std::ranges::find(members_, key, [](const auto& m) { return m.first; });
  (found == members_.end() ? members_.emplace_back(key, "") : *found).second = std::move(json);
  return *this;
}

bool Members::Has(const std::string& key) const {
  return std::ranges::any_of(members_, [&](const auto& member) { return member.first == key; });
}

void Members::Remove(const std::string& key) {
  std::erase_if(members_, [&](const auto& member) { return member.first == key; });
}

std::string Members::Write() const {
  std::string text = "{";
  for (const auto& [key, json] : members_) {
    absl::StrAppend(&text, text.size() > 1 ? "," : "", Dump(Json(key)), ":", json);
  }
  return text += "}";
}

void AppendParagraph(std::string& text, const std::string& paragraph) {
  absl::StrAppend(&text, text.empty() || paragraph.empty() ? "" : "\n\n", paragraph);
}

Rule ReadSchema(const Field& schema) {
  if (!schema.json().is_object() && !schema.json().is_bool())
    throw schema.Unexpected("a JSON Schema");
  return {schema.Verbatim(), schema.name()};
}

Tool ReadTool(Fields& fields, const std::string& schema_key) {
  const Field name = fields.Get("name");
  if (name.String().empty()) throw name.Unexpected("a name");
  const std::optional<Field> schema = fields.Find(schema_key);
  const std::optional<Field> description = fields.Find("description");
  return {.name = name.String(),
          .function = WriteFunction(
              name.String(), description ? std::optional(description->String()) : std::nullopt,
              schema ? schema->Verbatim() : kNoArguments),
          .arguments = schema ? ReadArgumentSchema(*schema) : Rule{kNoArguments, name.name()},
          .is_strict = fields.Flag("strict")};
}

std::string WriteFunction(const std::string& name, const std::optional<std::string>& description,
                          std::string schema) {
  Members function;
  function.SetString("name", name);
  if (description) function.SetString("description", *description);
  return function.Set("parameters", std::move(schema)).Write();
}

std::string ReadContent(const Field& content, std::initializer_list<std::string_view> types) {
  if (content.json().is_string()) return content.String();
  if (!content.json().is_array()) throw content.Unexpected("a string or a list of text parts");
  std::string text;
  const char* separator = "";
  for (const Field& item : content.Items(0, kMaxItems)) {
    Fields part(item);
    const char* key = part.Get("type").Choice(types) == "refusal" ? "refusal" : "text";
    absl::StrAppend(&text, std::exchange(separator, "\n"), part.Get(key).String());
  }
  return text;
}

std::string ReadArguments(const std::optional<Field>& given) {
  if (given && given->json().is_object()) return given->Verbatim();
  const std::string text = given ? given->String() : "";
  if (text.empty()) return "{}";
  Scanner in;
  in.Append(text);
  std::string start;
  const bool is_cut = LiteralReader("", /*is_arguments=*/true).Read(in, start) == Match::kNotYet;
  if (is_cut && !start.empty()) return WholePart(start);
  return Field(ParseJson(text, "`" + given->name() + "`"), "", text).Verbatim();
}

Members ReadVariables(Fields& fields, Members members) {
  const std::optional<Field> given = fields.Find("chat_template_kwargs");
  if (!given) return members;
  Fields variables(*given);
  variables.Allow("add_generation_prompt", true);
  // The library sets these itself.
  variables.Allow("messages", nullptr);
  variables.Allow("tools", nullptr);
  // To transformers these are options, so no template reads them.
  variables.Allow("continue_final_message", false);
  variables.Allow("chat_template", nullptr);
  // To a template, null is not the same as undefined.
  for (const std::string& key : variables.keys()) {
    const std::optional<Field> value = variables.Find(key);
    members.Set(key, value ? value->Verbatim() : "null");
  }
  return members;
}

void ReadEffort(const std::optional<Field>& effort, Members& variables) {
  if (!effort) return;
  variables.SetString("reasoning_effort", effort->String());
  if (effort->String() == "none" && !variables.Has("enable_thinking")) {
    variables.Set("enable_thinking", "false");
  }
}

}  // namespace hvm::server
