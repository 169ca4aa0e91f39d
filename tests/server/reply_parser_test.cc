#include "tools/server/reply/reply_parser.h"

#include <gtest/gtest.h>

namespace hvm::server {
namespace {

// What the templates of these formats hold.
const std::string kQwen = R"(<tool_call>{"name")";
const std::string kLlama3 = R"({"name":"weather","parameters":{"city")";
const std::string kXml = "<tool_call><function=";
const std::string kGlm = "</arg_key><arg_value>";
const std::string kHarmony = "<|start|>assistant<|channel|> to=functions.";
const std::string kGemma = "<|turn>model <|tool_call>call:";
const std::string kPython = "<|tool_call_start|>";
const std::string kMistral = "[THINK] [ARGS]";
const std::string kOldMistral = "[TOOL_CALLS][";

constexpr const char* kSchema = R"({"$defs": {"N": {"type": "integer"}}, "properties": {
  "s": {"type": "string"}, "n": {"$ref": "#/$defs/N"}, "list": {"type": "array"},
  "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "digit": {"enum": ["1", "2"]}}})";

ReplyRules Rules(const std::string& signs) {
  ReplyRules rules = {.reasoning = &FindReasoningFormat(signs), .format = FindToolFormat(signs)};
  size_t bytes_left = SIZE_MAX;
  for (const char* name : {"f", "g", "g_2"}) {
    rules.tools.push_back({.name = name, .parameters = ReadParameters({kSchema}, bytes_left)});
  }
  return rules;
}

// The reasoning in round brackets, the content, then each call in square brackets, of which an
// unfinished one has only the first. Pieces of every size must give the same.
std::string Parse(const ReplyRules& rules, std::string_view text, bool is_reasoning = false) {
  std::set<std::string> results;
  for (size_t size = 1; size <= text.size(); ++size) {
    ReplyParser parser(std::make_shared<ReplyRules>(rules), is_reasoning);
    std::string reasoning;
    std::string content;
    std::string calls;
    for (size_t start = 0; start < text.size(); start += size) {
      for (const Part& part : parser.Push(text.substr(start, size), start + size >= text.size())) {
        if (part.kind == Part::Kind::kReasoning) reasoning += part.text;
        if (part.kind == Part::Kind::kText) content += part.text;
        if (part.kind != Part::Kind::kCall) continue;
        calls +=
            (part.tool.empty() ? "" : "[" + part.tool) + part.text + (part.ends_call ? "]" : "");
      }
    }
    results.insert((reasoning.empty() ? "" : "(" + reasoning + ")") + content + calls);
  }
  EXPECT_EQ(results.size(), 1) << testing::PrintToString(results);
  return *results.begin();
}

std::string Parse(const std::string& signs, std::string_view text, bool stops_at_first = false,
                  bool is_reasoning = false) {
  ReplyRules rules = Rules(signs);
  rules.may_call_several = !stops_at_first;
  return Parse(rules, text, is_reasoning);
}

std::string Tagged(const std::string& json) { return "<tool_call>\n" + json + "\n</tool_call>"; }

TEST(ReplyParserTest, QwenCallsMayComeAnywhere) {
  const std::string f = Tagged(R"({"name": "f", "arguments": {"b": 1, "a": [{}]}})");
  const std::string g = Tagged(R"({"arguments": "{\"x\": 2}", "name": "g"})");
  EXPECT_EQ(Parse(kQwen, f + "\n" + g + "\n"), R"([f{"b": 1, "a": [{}]}][g{"x": 2}])");
  EXPECT_EQ(Parse(kQwen, "1 < 2 <t\n\n" + g + " Done. "), R"(1 < 2 <t Done. [g{"x": 2}])");
  EXPECT_EQ(Parse(kQwen, g + f + "more", /*stops_at_first=*/true), R"([g{"x": 2}])");
  EXPECT_EQ(Parse(kQwen, R"(<tool_call>{"name": "f"} )"), "[f{}]");
}

TEST(ReplyParserTest, StringsMayHoldBracesQuotesAndTags) {
  const std::string arguments = R"({"a":"}\"</tool_call>{\\"})";
  EXPECT_EQ(Parse(kQwen, Tagged(R"({"name": "f", "arguments": )" + arguments + "}")),
            "[f" + arguments + "]");
  EXPECT_EQ(Parse(kLlama3, R"({"name": "f", "parameters": )" + arguments + "}"),
            "[f" + arguments + "]");
}

TEST(ReplyParserTest, Llama3CallsBeginTheText) {
  EXPECT_EQ(Parse(kLlama3, R"( {"name": "f", "parameters": {"a": 1}}; {"name": "g"};)"),
            R"([f{"a": 1}][g{}])");
  EXPECT_EQ(Parse(kLlama3, R"({"name": "f", "parameters": {}} Sure.)"), " Sure.[f{}]");
}

TEST(ReplyParserTest, NumbersStayAsWritten) {
  const std::string arguments = R"({"a": [-123456789012345678901234567890, 1.10, 1e3]})";
  EXPECT_EQ(Parse(kQwen, Tagged(R"({"argu\u006dents": )" + arguments + R"( , "name": "f"})")),
            "[f" + arguments + "]");
}

TEST(ReplyParserTest, NothingInReasoningIsACall) {
  const std::string f = Tagged(R"({"name": "f"})");
  const std::string g = Tagged(R"({"name": "g"})");
  EXPECT_EQ(Parse(kQwen, "\n<think>\n" + f + "\n</think>\n\n" + g), "(" + f + ")[g{}]");
  EXPECT_EQ(Parse(kQwen, "<think>" + f + " </thi"), "(" + f + " </thi)");
  EXPECT_EQ(Parse(kQwen, f + "</think>a", false, /*is_reasoning=*/true), "(" + f + ")a");
  EXPECT_EQ(Parse(kQwen, "a <think>" + f + "</think>" + g), "a <think>" + f + "</think>[g{}]");
  EXPECT_EQ(Parse(kQwen, g + "<think>" + f), "<think>" + f + "[g{}]");
  EXPECT_EQ(Parse(kLlama3, R"({"name": "f"}</think>{"name": "g"})", false, /*is_reasoning=*/true),
            R"(({"name": "f"})[g{}])");
}

TEST(ReplyParserTest, ArgumentsMaySpellTheTagsOfReasoning) {
  const std::string f = Tagged(R"({"name": "f", "arguments": {"a": "<think>"}})");
  EXPECT_EQ(Parse(kQwen, "<think>\n\n</think>\n\n" + f + f),
            R"([f{"a": "<think>"}][f{"a": "<think>"}])");
}

TEST(ReplyParserTest, WhatIsNoCallIsKeptWhole) {
  for (const std::string& text :
       {Tagged(R"({"name": "unknown"})"), Tagged(R"({"name": "f", "arguments": [1]})"),
        Tagged(R"({"name": f})"), Tagged("nothing"),
        std::string(R"(a <tool_call>{"name": "f", "argu)"), std::string(" a <tool_"),
        std::string(" \n"), std::string(" <thin"), std::string(R"( {"name": "Ada", "age": 36} )"),
        std::string(R"(See {"name": "f", "parameters": {}})"), std::string(R"({"name": "f")")}) {
    EXPECT_EQ(Parse(kQwen, text), text);
    EXPECT_EQ(Parse(kLlama3, text), text);
  }
}

TEST(ReplyParserTest, ACallThatBreaksOffStaysUnfinished) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": {"a": 1, "b": )";
  EXPECT_EQ(Parse(kQwen, start + R"("c\u00)"), R"([f{"a": 1, "b": "c)");
  EXPECT_EQ(Parse(kQwen, start + "?}} So"), start + R"(?}} So[f{"a": 1, "b":)");
  EXPECT_EQ(WholePart(R"({"a": [1, {"b": "]", "c": "d)"), R"({"a": [1, {"b": "]"}]})");
  EXPECT_EQ(WholePart(R"({"a": ["b"], "c":)"), R"({"a": ["b"]})");
}

TEST(ReplyParserTest, NearJsonBecomesJson) {
  EXPECT_EQ(Parse(kQwen, Tagged("{'name': 'f', arguments: {'a': ['\"\n', True, None,],}")),
            R"([f{"a": ["\"\n", true, null]}])");
  EXPECT_EQ(
      Parse(kPython, R"(<|tool_call_start|>[g_2(a='\'\x41\d', b=(1, 2)), g()]<|tool_call_end|>)"),
      R"([g_2{"a":"'\u0041\\d", "b":[1, 2]}][g{}])");
  EXPECT_EQ(Parse(kPython, R"(<|tool_call_start|>[f(a="\ud83c\udf5e\ud83c.\u00e9")])"),
            R"([f{"a":"\ud83c\udf5e\ufffd.\u00e9"}])");
  EXPECT_EQ(Parse(kGemma, R"(<|tool_call>call:f{a b:<|"|>\n"<|"|>,c:{d:1e3}}<tool_call|>)"
                          "<|tool_response>made up"),
            R"([f{"a b":"\\n\"","c":{"d":1e3}}])");
}

TEST(ReplyParserTest, TheSchemaGivesABareValueItsType) {
  const auto read = [](const std::string& key, const std::string& value) {
    const std::string xml = Parse(kXml, "<function=f>\n<parameter=" + key + ">\n" + value +
                                            "\n</parameter>\n</function>\n</tool_call>");
    EXPECT_EQ(xml, Parse(kGlm, "<tool_call>f<arg_key>" + key + "</arg_key><arg_value>" + value +
                                   "</arg_value></tool_call>"));
    return xml.substr(key.size() + 7, xml.size() - key.size() - 9);
  };
  EXPECT_EQ(read("s", "1.10"), R"("1.10")");
  EXPECT_EQ(read("s", "\n a</b>\n"), R"("\n a</b>\n")");
  EXPECT_EQ(read("s", ""), R"("")");
  EXPECT_EQ(read("s", "null"), R"("null")");
  EXPECT_EQ(read("digit", "1"), R"("1")");
  EXPECT_EQ(read("maybe", "None"), "null");
  EXPECT_EQ(read("maybe", "None of it"), R"("None of it")");
  EXPECT_EQ(read("n", "10"), "10");
  EXPECT_EQ(read("n", "ten"), R"("ten")");
  EXPECT_EQ(read("list", "['</parameter>', False]"), R"(["</parameter>", false])");
  EXPECT_EQ(read("unlisted", "1.10"), "1.10");
  EXPECT_EQ(read("unlisted", R"("a")"), R"("\"a\"")");
}

TEST(ReplyParserTest, HarmonysFrameIsNoText) {
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  EXPECT_EQ(Parse(kHarmony, thought + "<|channel|>final<|message|>Go to it"), "(Hm.)Go to it");
  EXPECT_EQ(Parse(kHarmony, thought + "<|channel|>fin"), "(Hm.)");
  for (const char* header :
       {"<|channel|>commentary to=functions.g <|constrain|>json",
        " to=functions.g<|channel|>commentary json", "<|channel|>analysis to=functions.g"}) {
    EXPECT_EQ(Parse(kHarmony, "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant" +
                                  thought + header + "<|message|>{}<|call|>made up"),
              "(Hm.)Wait.[g{}]");
  }
}

TEST(ReplyParserTest, MistralsIdsAreLeftOut) {
  EXPECT_EQ(Parse(kMistral, "[THINK]a[/THINK][TOOL_CALLS]f[CALL_ID]123456789[ARGS]{}"), "(a)[f{}]");
  EXPECT_EQ(Parse(kMistral, "[TOOL_CALLS]fg[ARGS]{}"), "[TOOL_CALLS]fg[ARGS]{}");
  EXPECT_EQ(Parse(kOldMistral, R"([TOOL_CALLS][{"name": "f", "arguments": {}, "id": "1"},)"
                               R"( {"name": "g", "arguments": {"a": 1}, "id": "2"}])"),
            R"([f{}][g{"a": 1}])");
}

TEST(ReplyParserTest, TextUnderAGrammarIsBareAndEndsTheReply) {
  ReplyRules rules = Rules(kQwen);
  rules.tools[0].arguments.kind = Rule::Kind::kLark;
  const auto [before, after] = rules.FrameOf(rules.tools[0]);
  EXPECT_EQ(Parse(rules, before + "\\n" + after + after),
            R"([f{"input": "\\n\"}}\n</tool_call>"}])");
}

TEST(ReplyParserTest, AJsonAnswerMaySpellACall) {
  ReplyRules rules = Rules(kPython);
  rules.text = Rule();
  const std::string answer = R"({"a": "<|tool_call_start|>[f()]"})";
  EXPECT_EQ(Parse(rules, answer), answer);
  rules.format = FindToolFormat(kLlama3);
  EXPECT_EQ(Parse(rules, R"({"name": "f", "age": 3})"), R"({"name": "f", "age": 3})");
}

}  // namespace
}  // namespace hvm::server
