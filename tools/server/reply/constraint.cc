#include "tools/server/reply/constraint.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "tools/server/reply/scanner.h"

namespace hvm::server {
namespace {

// A part of a structural tag. It is JSON text, so that schemas keep their numbers as written.
using Node = std::string;

Node Group(const char* type, Strings nodes) {
  std::erase(nodes, "");
  if (nodes.size() <= 1) return nodes.empty() ? "" : nodes.front();
  return WithMember(Dump(JsonObject{{"type", type}}), "elements",
                    "[" + absl::StrJoin(nodes, ",") + "]");
}

// These leave out an empty node.
Node Sequence(Strings nodes) { return Group("sequence", std::move(nodes)); }
Node AnyOf(Strings nodes) { return Group("or", std::move(nodes)); }

Node Repeated(const char* type, const Node& node) {
  return node.empty() ? "" : WithMember(Dump(JsonObject{{"type", type}}), "content", node);
}
Node Optional(const Node& node) { return Repeated("optional", node); }
Node Star(const Node& node) { return Repeated("star", node); }

Node Exactly(const std::string& text) {
  return text.empty() ? "" : Dump(JsonObject{{"type", "const_string"}, {"value", text}});
}

Node OneOfTexts(const Strings& texts, Node (*node_of)(const std::string&) = Exactly) {
  Strings nodes;
  std::ranges::transform(texts, std::back_inserter(nodes), node_of);
  return std::ranges::count(texts, "") > 0 ? Optional(AnyOf(nodes)) : AnyOf(nodes);
}

// As Scanner::Take has it, since the models of one format differ in their white space.
Node Loosely(const std::string& text) {
  Strings nodes;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t space = CountWhiteSpace(rest);
    const std::string piece(rest.substr(0, space > 0 ? space : rest.find_first_of(kWhiteSpace)));
    nodes.push_back(space > 0 ? Optional(Exactly(piece)) : Exactly(piece));
    rest.remove_prefix(piece.size());
  }
  return Sequence(nodes);
}

Node Matching(const std::string& pattern) {
  return Dump(JsonObject{{"type", "regex"}, {"pattern", pattern}});
}

Node TextWithout(const Strings& markers) {
  JsonArray words;
  for (const std::string& marker : markers) {
    const std::string rest = marker.substr(CountWhiteSpace(marker));
    const Json word(rest.substr(0, rest.find_first_of(" \n[", 1)));
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  }
  return Dump(JsonObject{{"type", "any_text"}, {"excludes", words}});
}

Node NodeOf(const Rule& rule, bool is_strict = true, const char* style = "json",
            bool sorts_keys = false) {
  if (rule.kind == Rule::Kind::kRegex) return Matching(rule.text);
  if (rule.kind == Rule::Kind::kLark) {
    return Dump(JsonObject{{"type", "grammar"}, {"syntax", "lark"}, {"grammar", rule.text}});
  }
  return WithMember(Dump(JsonObject{{"type", "json_schema"},
                                    {"style", style},
                                    {"strict", is_strict},
                                    {"sort_keys", sorts_keys},
                                    {"name", "`" + rule.field + "`"}}),
                    "json_schema", rule.text);
}

// A string that must match more than its type is written as JSON, whose rules for that are exact.
Node ValueOf(const Notation& notation, const Tool& tool, const Parameter& parameter) {
  const Rule schema = {parameter.schema, tool.arguments.field + ".properties." + parameter.name};
  if (!notation.has_tags()) {
    const bool has_own_quotes =
        !notation.quote.empty() && !parameter.limits_strings && !parameter.has_odd_keys;
    return NodeOf(schema, tool.is_strict, has_own_quotes ? "gemma" : "json", notation.sorts_keys);
  }
  if (!parameter.is_plain_string()) return NodeOf(schema, tool.is_strict);
  if (parameter.choices.empty()) return TextWithout({notation.after_value});
  return AnyOf({OneOfTexts(parameter.choices), parameter.admits("null") ? Exactly("null") : ""});
}

struct Argument {
  Node node;
  bool is_required;
};

// One or more of `list`, in order, with all that are required. Choosing the first by halves keeps
// the size to n log n.
Node SomeOf(std::span<const Argument> list, const Node& separator) {
  if (list.size() == 1) return list.front().node;
  const auto first = list.first(list.size() / 2);
  const auto second = list.subspan(first.size());
  Strings nodes = {SomeOf(first, separator)};
  for (const auto& [node, is_required] : second) {
    const Node next = Sequence({separator, node});
    nodes.push_back(is_required ? next : Optional(next));
  }
  const bool needs_first = std::ranges::any_of(first, &Argument::is_required);
  return AnyOf({Sequence(nodes), needs_first ? "" : SomeOf(second, separator)});
}

// Jinja's `dictsort` compares these.
std::u32string Lowered(std::string_view key) {
  std::u32string lowered;
  while (!key.empty()) {
    int32_t code = 0;
    const auto* bytes = reinterpret_cast<const uint8_t*>(key.data());
    key.remove_prefix(std::max<ptrdiff_t>(utf8proc_iterate(bytes, std::ssize(key), &code), 1));
    lowered += static_cast<char32_t>(utf8proc_tolower(code));
  }
  return lowered;
}

Node ArgumentsOf(const ToolFormat& format, const Tool& tool) {
  std::vector<Parameter> parameters = tool.parameters.list;
  if (!tool.parameters.says_all) {
    const bool is_padded = format.notation && format.notation->has_tags();
    const bool sorts_keys = format.notation && format.notation->sorts_keys;
    return Sequence({is_padded ? Loosely("\n") : "",
                     NodeOf(tool.arguments, tool.is_strict, "json", sorts_keys)});
  }
  const Notation& notation = *format.notation;
  if (notation.sorts_keys) {
    std::ranges::sort(parameters, {}, [](const Parameter& p) { return Lowered(p.name); });
  }
  std::vector<Argument> list;
  for (const Parameter& parameter : parameters) {
    // White space next to a value would be a part of it.
    const bool pads_value = notation.before_value.ends_with('\n');
    list.push_back(
        {Sequence({Loosely(notation.before_key), Exactly(parameter.name + notation.after_key),
                   (pads_value ? Exactly : Loosely)(notation.before_value),
                   ValueOf(notation, tool, parameter), Exactly(notation.after_value)}),
         parameter.is_required});
  }
  const Node some = list.empty() ? "" : SomeOf(list, Loosely(notation.separator));
  return Sequence({Exactly(notation.open),
                   std::ranges::any_of(list, &Argument::is_required) ? some : Optional(some),
                   Exactly(notation.close)});
}

Node CallOf(const ToolFormat& format, const Tool& tool) {
  if (!format.arguments_key.empty()) {
    const auto [before, after] = Envelope(format, tool.name);
    return Sequence({Exactly(before), ArgumentsOf(format, tool), Exactly(after)});
  }
  return Sequence({Exactly(tool.name), OneOfTexts(format.remarks), Exactly(format.after_name),
                   ArgumentsOf(format, tool), Loosely(format.after_arguments)});
}

Node CallsOf(const ReplyRules& rules) {
  const ToolFormat& format = *rules.format;
  Strings functions;
  Strings alternatives;
  for (const Tool& tool : rules.tools) {
    if (tool.has_grammar()) {
      const auto [before, after] = rules.FrameOf(tool);
      alternatives.push_back(Sequence({Exactly(before), NodeOf(tool.arguments), Exactly(after)}));
    } else {
      functions.push_back(CallOf(format, tool));
    }
  }
  if (functions.empty()) return AnyOf(alternatives);
  const Node opener = OneOfTexts(format.openers, Loosely);
  const Node call = AnyOf(functions);
  const Node closer = Loosely(format.closer);
  const Node separator = format.separator.empty() ? Sequence({closer, Loosely("\n"), opener})
                                                  : Loosely(format.separator);
  // In a frame, the model stops after each call.
  const bool repeats = rules.may_call_several && rules.reasoning->frame.empty();
  alternatives.push_back(
      Sequence({opener, call, repeats ? Star(Sequence({separator, call})) : "", closer}));
  return AnyOf(alternatives);
}

Node ReplyOf(const ReplyRules& rules) {
  const Node channel = OneOfTexts(rules.reasoning->text_headers);
  if (rules.tools.empty()) return Sequence({channel, NodeOf(rules.text.value())});
  Node calls = CallsOf(rules);
  if (rules.must_call) return calls;
  const Node header = Sequence({channel, Exactly(rules.format->text_header)});
  if (rules.text) return AnyOf({calls, Sequence({header, NodeOf(*rules.text)})});
  if (rules.format->only_begins_reply()) {
    // Any object might be read as a call, and so might what follows a special token.
    return AnyOf({calls, Sequence({Matching(R"(\s{0,2}([^\s{<]|<[^|]))"), TextWithout({})})});
  }
  const Node text = TextWithout(rules.calls_only_begin() ? Strings() : rules.format->openers);
  if (header.empty()) return Sequence({text, Optional(calls)});
  return AnyOf({calls, Sequence({header, text})});
}

Constraint TagOf(const Node& format) {
  return Constraint::StructuralTag(WithMember(R"({"type":"structural_tag"})", "format", format));
}

// In a frame, every prompt ends as reasoning does, so the library would take that to be over.
Constraint InFrame(const ReasoningFormat& reasoning, const Node& reply) {
  const Node thought =
      Sequence({Exactly(reasoning.open), TextWithout({reasoning.close}), Exactly(reasoning.close)});
  Constraint constraint = TagOf(Sequence({Optional(thought), reply}));
  constraint.reasoning = Reasoning();
  return constraint;
}

Node NodeOf(const Constraint& constraint) {
  const std::string& text = constraint.text;
  switch (constraint.kind) {
    case HVM_CONSTRAINT_REGEX:
      return Matching(text);
    case HVM_CONSTRAINT_CHOICES:
      return OneOfTexts(constraint.choices);
    case HVM_CONSTRAINT_GRAMMAR: {
      const char* syntax = absl::StrContains(text, "::=") ? "ebnf" : "lark";
      return Dump(JsonObject{{"type", "grammar"}, {"syntax", syntax}, {"grammar", text}});
    }
    case HVM_CONSTRAINT_JSON:
      return R"({"type":"json_schema","json_schema":{"type":"object"}})";
    case HVM_CONSTRAINT_JSON_SCHEMA:
      ParseJson(text, "the schema");
      return WithMember(R"({"type":"json_schema"})", "json_schema", text);
    default:
      return Fields(ParseJson(text, "the structural tag"), text).Get("format").Verbatim();
  }
}

}  // namespace

Constraint ConstraintOf(const ReplyRules& rules) {
  const ReasoningFormat& reasoning = *rules.reasoning;
  if (!reasoning.frame.empty()) return InFrame(reasoning, ReplyOf(rules));
  return AfterReasoning(reasoning, TagOf(ReplyOf(rules)));
}

Constraint AfterReasoning(const ReasoningFormat& reasoning, Constraint text) {
  if (!reasoning.frame.empty()) {
    return InFrame(reasoning, Sequence({OneOfTexts(reasoning.text_headers), NodeOf(text)}));
  }
  // The library knows whether a model has the default markers.
  if (&reasoning != &ThinkTags()) text.reasoning = Reasoning{reasoning.open, reasoning.close};
  return text;
}

Constraint ConstraintOf(const Rule& rule) { return TagOf(NodeOf(rule)); }

}  // namespace hvm::server
