#include "vm/llm/constraint/constraint.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/llm/constraint/character_set.h"
#include "vm/llm/constraint/json_schema.h"
#include "vm/text/json.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

using text::Value;

constexpr size_t kMaxConstraintBytes = 1 << 20;
constexpr size_t kMaxGrammarBytes = 64 << 10;
constexpr size_t kMaxRegexBytes = 16 << 10;
constexpr size_t kMaxChoices = 5000;
constexpr size_t kMaxMarkerBytes = 256;
// A format of calls may repeat each argument's schema several times.
constexpr size_t kMaxGivenTagBytes = 8 << 20;
constexpr size_t kMaxTagBytes = 16 << 20;
// Enough to indent, and too little for a small model to lose its way in.
constexpr int64_t kMostWhiteSpace = 16;

absl::Status CheckText(std::string_view given, size_t most_bytes, const char* what) {
  if (given.size() > most_bytes) {
    return Invalid(what, " has ", given.size(), " bytes, but the limit is ", most_bytes);
  }
  if (text::ValidPrefix(given) < given.size()) return Invalid(what, " is not UTF-8");
  return absl::OkStatus();
}

Value GbnfFormat(const std::string& expression) {
  return JsonObject(
      {{"type", Value::String("grammar")}, {"grammar", Value::String("root ::= " + expression)}});
}

Value SequenceFormat(text::List elements) {
  return JsonObject(
      {{"type", Value::String("sequence")}, {"elements", Value::Of(std::move(elements))}});
}

absl::StatusOr<Value> RegexFormat(std::string_view regex, int64_t& states) {
  HVM_RETURN_IF_ERROR(CheckText(regex, kMaxRegexBytes, "the regular expression"));
  const absl::StatusOr<Gbnf> gbnf = RegexToGbnf(regex, {}, states);
  if (!gbnf.ok()) return Invalid("the regular expression ", gbnf.status().message());
  if (states > Translation::kMaxStates) {
    return Invalid("the regular expressions need more than ", Translation::kMaxStates, " states");
  }
  return GbnfFormat(absl::StrJoin(*gbnf, " |"));
}

absl::StatusOr<Value> ChoicesFormat(const std::vector<std::string>& choices) {
  if (choices.empty() || choices.size() > kMaxChoices) {
    return Invalid("there are ", choices.size(), " choices; give 1 to ", kMaxChoices);
  }
  std::string gbnf;
  size_t bytes = 0;
  for (const std::string& choice : choices) {
    HVM_RETURN_IF_ERROR(CheckText(choice, kMaxGrammarBytes, "a choice"));
    if ((bytes += choice.size()) > kMaxGrammarBytes) {
      return Invalid("the choices have more than ", kMaxGrammarBytes, " bytes in all");
    }
    absl::StrAppend(&gbnf, gbnf.empty() ? "" : " | ", GbnfLiteral(choice));
  }
  return GbnfFormat(gbnf);
}

// Lark's rules have a colon where GBNF's have ::=.
absl::StatusOr<Value> GrammarFormat(const std::string& rules) {
  for (absl::string_view line : absl::StrSplit(rules, '\n')) {
    line = absl::StripLeadingAsciiWhitespace(line);
    const bool is_gbnf = absl::ConsumePrefix(&line, "root") &&
                         absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "::=");
    if (is_gbnf || absl::StartsWith(line, "start") || absl::StartsWith(line, "?start")) {
      if (!is_gbnf && absl::StrContains(line, "::=")) continue;
      return JsonObject({{"type", Value::String("grammar")},
                         {"grammar", Value::String(rules)},
                         {"syntax", Value::String(is_gbnf ? "ebnf" : "lark")}});
    }
  }
  return Invalid("the grammar has no first rule; write `root ::= ...` or, in Lark, `start: ...`");
}

absl::StatusOr<SchemaOptions> OptionsOfStyle(std::string_view style) {
  if (style.empty() || style == "json") return SchemaOptions();
  if (style == "qwen_xml") return SchemaOptions{.levels_in_tags = 2, .tags = Enclosure::kLines};
  if (style == "glm_xml" || style == "minimax_xml") return SchemaOptions{.levels_in_tags = 2};
  if (style == "gemma") return SchemaOptions{.levels_in_tags = INT32_MAX};
  return Invalid("the style ", text::Quoted(style),
                 " is not supported; give json, qwen_xml, glm_xml, minimax_xml or gemma");
}

// Checks a tag's formats, and rewrites those that XGrammar would not enforce as they are.
class TagRewriter {
 public:
  explicit TagRewriter(std::string marker) : translation_{{std::move(marker)}} {}

  absl::StatusOr<Value> Rewrite(const Value& part) {
    if (!part["json_schema"].is(text::Kind::kUndefined)) {
      const absl::StatusOr<Value> format = RewriteSchema(part);
      const std::string name(part["name"].text());
      return format.ok() || name.empty() ? format : Prefixed(name, format.status());
    }
    if (part["pattern"].is(text::Kind::kString))
      return RegexFormat(part["pattern"].text(), translation_.states);
    const std::string rules(part["grammar"].text());
    HVM_RETURN_IF_ERROR(CheckText(rules, kMaxGrammarBytes, "the grammar"));
    if (part["syntax"].text() == "lark" && absl::StrContains(rules, "%json")) {
      return Invalid("the grammar has `%json`; put a `json_schema` in a structural tag instead");
    }
    if (part.is(text::Kind::kString)) absl::StrAppend(&own_text_, std::string(part.text()), "\n");
    text::List items;
    for (const Value& item : part.items()) {
      HVM_ASSIGN_OR_RETURN(items.emplace_back(), Rewrite(item));
    }
    text::Dict entries;
    for (const auto& [name, value] : part.entries()) {
      HVM_ASSIGN_OR_RETURN(entries.emplace_back(name, Value()).second, Rewrite(value));
    }
    if (part.is(text::Kind::kList)) return Value::Of(std::move(items));
    return part.is(text::Kind::kDict) ? Value::Of(std::move(entries)) : part;
  }

  absl::StatusOr<StructuralTag> Finish(const Value& format) && {
    const Value tag = JsonObject({{"type", Value::String("structural_tag")}, {"format", format}});
    HVM_ASSIGN_OR_RETURN(const text::MarkedText json, text::WriteJson(tag, {}, kMaxTagBytes));
    return StructuralTag{std::string(json.view()), std::move(translation_.holes.marker),
                         std::move(translation_.holes.expressions), std::move(own_text_)};
  }

 private:
  // `any_order` is left out, since it would let a required property go missing.
  absl::StatusOr<Value> RewriteSchema(const Value& format) {
    const bool is_old_xml = format["type"].text() == "qwen_xml_parameter";
    const Value style = is_old_xml ? Value::String("qwen_xml") : format["style"];
    HVM_ASSIGN_OR_RETURN(SchemaOptions options, OptionsOfStyle(style.text()));
    options.is_strict = !IsNoValue(format["strict"]);
    options.sorts_keys = style.text() == "gemma" || format["sort_keys"].truth();
    HVM_ASSIGN_OR_RETURN(const Value schema,
                         EnforceableSchema(format["json_schema"], options, translation_));
    const int64_t asked = format["max_whitespace_cnt"].integer();
    const int64_t white_space = asked > 0 ? std::min(asked, kMostWhiteSpace) : kMostWhiteSpace;
    return JsonObject({{"type", Value::String("json_schema")},
                       {"json_schema", schema},
                       {"style", style},
                       {"excludes", format["excludes"]},
                       {"max_whitespace_cnt", Value::Integer(white_space)}});
  }

  Translation translation_;
  std::string own_text_;
};

absl::StatusOr<Value> FormatOf(const Constraint& constraint, TagRewriter& rewriter) {
  using enum Constraint::Kind;
  if (constraint.kind == kRegex)
    return rewriter.Rewrite(JsonObject({{"pattern", Value::String(constraint.text)}}));
  if (constraint.kind == kChoices) return ChoicesFormat(constraint.choices);
  if (constraint.kind == kGrammar) {
    HVM_ASSIGN_OR_RETURN(const Value format, GrammarFormat(constraint.text));
    return rewriter.Rewrite(format);
  }
  const std::string json = constraint.kind == kJson ? R"({"type": "object"})" : constraint.text;
  const bool is_tag = constraint.kind == kStructuralTag;
  HVM_ASSIGN_OR_RETURN(const Value given,
                       text::ParseJson(json, is_tag ? "the structural tag" : "the schema"));
  if (!is_tag) return rewriter.Rewrite(JsonObject({{"json_schema", given}}));
  if (!given["format"].is(text::Kind::kDict)) return Invalid("the structural tag has no `format`");
  return rewriter.Rewrite(given["format"]);
}

Value ReasoningFormat(const Constraint::Reasoning& reasoning) {
  const Value end = Value::String(reasoning.end);
  const Value whole = SequenceFormat(
      {GbnfFormat(GbnfLiteral(reasoning.begin)),
       JsonObject({{"type", Value::String("any_text")}, {"excludes", Value::Of(text::List{end})}}),
       GbnfFormat(GbnfLiteral(reasoning.end) + R"( "\n"{0,4})")});
  if (reasoning.begin.empty()) return whole;
  return JsonObject({{"type", Value::String("optional")}, {"content", whole}});
}

}  // namespace

absl::StatusOr<StructuralTag> ToStructuralTag(const Constraint& constraint) {
  const bool is_tag = constraint.kind == Constraint::Kind::kStructuralTag;
  HVM_RETURN_IF_ERROR(
      CheckText(constraint.text, is_tag ? kMaxGivenTagBytes : kMaxConstraintBytes, "its text"));
  // A text does not hold its own hash.
  TagRewriter rewriter(absl::StrCat("hole", std::hash<std::string>()(constraint.text), "x"));
  HVM_ASSIGN_OR_RETURN(Value format, FormatOf(constraint, rewriter));
  const auto& [begin, end] = constraint.reasoning.value_or(Constraint::Reasoning());
  HVM_RETURN_IF_ERROR(CheckText(begin, kMaxMarkerBytes, "`reasoning_begin`"));
  HVM_RETURN_IF_ERROR(CheckText(end, kMaxMarkerBytes, "`reasoning_end`"));
  if (!end.empty()) format = SequenceFormat({ReasoningFormat({begin, end}), format});
  HVM_ASSIGN_OR_RETURN(StructuralTag tag, std::move(rewriter).Finish(format));
  absl::StrAppend(&tag.own_text, begin, "\n", end);
  return tag;
}

}  // namespace hvm::vm::llm
