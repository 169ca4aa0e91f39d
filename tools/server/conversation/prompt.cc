#include "tools/server/conversation/prompt.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "tools/server/conversation/history.h"
#include "tools/server/reply/constraint.h"
#include "tools/server/reply/flat_schema.h"

namespace hvm::server {
namespace {

// Of the tools' parameters, each with a copy of the definitions that it refers to.
constexpr size_t kMaxParameterBytes = 16 << 20;
// Of the definitions that are copied for a template that does not show them.
constexpr size_t kMaxInlinedBytes = 1 << 20;

std::string FittedFunction(const Tool& tool, const ChatStyle& style, size_t& bytes_left) {
  if (style.writes_definitions && style.writes_bare_tools) return tool.function;
  const Json tree = ParseJson(tool.function);
  Fields fields(tree, tool.function);
  Members function(fields);
  const std::optional<Field> schema = fields.Find("parameters");
  if (schema && !style.writes_definitions) {
    function.Set("parameters", FlatSchema(*schema, bytes_left));
  }
  if (!style.writes_bare_tools) {
    if (!fields.Find("description")) function.SetString("description", "");
    if (!schema) function.Set("parameters", tool.arguments.text);
  }
  return function.Write();
}

std::string WriteTools(const std::vector<Tool>& tools, const ChatStyle& style) {
  std::string list;
  size_t bytes_left = kMaxInlinedBytes;
  for (const Tool& tool : tools) {
    AppendItem(list, WithMember(R"({"type":"function"})", "function",
                                FittedFunction(tool, style, bytes_left)));
  }
  return "[" + list + "]";
}

// As a chat completion has it, which is how the few templates that show a schema read it.
std::string WriteResponseFormat(const Rule& schema) {
  return WithMember(R"({"type":"json_schema"})", "json_schema",
                    Members().Set("schema", schema.text).Write());
}

ReplyRules RulesOf(Conversation& conversation, const ChatStyle& style) {
  const ToolChoice& choice = conversation.choice;
  // A model that has only been told of a format tends to repeat its call without end.
  const bool may_call_several = choice.may_call_several && style.calls != nullptr;
  ReplyRules rules = {.reasoning = style.reasoning,
                      .must_call = choice.must_call,
                      .may_call_several = may_call_several,
                      .text = std::move(conversation.format)};
  for (const std::string& name : choice.names) {
    if (std::ranges::count(conversation.tools, name, &Tool::name) > 0) continue;
    throw BadField("tool_choice", "names '", name.substr(0, 256), "', which is not among `tools`");
  }
  for (Tool& tool : conversation.tools) {
    if (choice.names.empty() || choice.names.contains(tool.name))
      rules.tools.push_back(std::move(tool));
  }
  if (rules.tools.empty() && choice.must_call) {
    throw BadField("tool_choice", "asks for a call, but there are no `tools`; give at least one");
  }
  if (!rules.tools.empty()) rules.format = &style.tool_format();
  size_t bytes_left = kMaxParameterBytes;
  for (Tool& tool : rules.tools) {
    if (!rules.format->notation || tool.has_grammar()) continue;
    tool.parameters = ReadParameters(tool.arguments, bytes_left, tool.is_strict);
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
  if (conversation.format) {
    conversation.variables.Set("response_format", WriteResponseFormat(*conversation.format));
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
  request.messages = WriteHistory(std::move(conversation.messages), style);

  const auto rules = std::make_shared<const ReplyRules>(RulesOf(conversation, style));
  request.kept_tokens = Markers(*rules->reasoning, rules->format);
  if (rules->is_constrained) Constrain(*rules, conversation.continues, inquiry);
  inquiry.rules = rules;
}

}  // namespace hvm::server
