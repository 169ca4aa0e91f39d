#include "tools/server/conversation/reply_parser.h"

#include <gtest/gtest.h>

namespace hvm::server {
namespace {

// The reasoning in round brackets, the content, then each call in square brackets. Pieces of every
// size must give the same.
std::string Parse(ToolFormat format, std::string_view text, bool stops_at_first = false,
                  bool is_reasoning = false) {
  std::set<std::string> results;
  for (size_t size = 1; size <= text.size(); ++size) {
    ReplyParser parser(is_reasoning, ToolCallParser(format, {"f", "g"}, stops_at_first));
    std::string reasoning;
    std::string content;
    std::string calls;
    for (size_t start = 0; start < text.size(); start += size) {
      for (const Part& part : parser.Push(text.substr(start, size), start + size >= text.size())) {
        if (part.kind == Part::Kind::kReasoning) reasoning += part.text;
        if (part.kind == Part::Kind::kText) content += part.text;
        if (part.kind == Part::Kind::kCall) calls += "[" + part.tool + part.text + "]";
      }
    }
    results.insert((reasoning.empty() ? "" : "(" + reasoning + ")") + content + calls);
  }
  EXPECT_EQ(results.size(), 1) << testing::PrintToString(results);
  return *results.begin();
}

std::string Tagged(const std::string& json) { return "<tool_call>\n" + json + "\n</tool_call>"; }

constexpr ToolFormat kQwen = ToolFormat::kQwen;
constexpr ToolFormat kLlama3 = ToolFormat::kLlama3;

TEST(ToolCallsTest, QwenCallsMayComeAnywhere) {
  const std::string f = Tagged(R"({"name": "f", "arguments": {"b": 1, "a": [{}]}})");
  const std::string g = Tagged(R"({"arguments": "{\"x\": 2}", "name": "g"})");
  EXPECT_EQ(Parse(kQwen, f + "\n" + g + "\n"), R"([f{"b": 1, "a": [{}]}][g{"x": 2}])");
  EXPECT_EQ(Parse(kQwen, "1 < 2 <t\n\n" + g + " Done. "), R"(1 < 2 <t Done. [g{"x": 2}])");
  EXPECT_EQ(Parse(kQwen, g + f + "more", /*stops_at_first=*/true), R"([g{"x": 2}])");
  EXPECT_EQ(Parse(kQwen, R"(<tool_call>{"name": "f"} )"), "[f{}]");
}

TEST(ToolCallsTest, StringsMayHoldBracesQuotesAndTags) {
  const std::string arguments = R"({"a":"}\"</tool_call>{\\"})";
  EXPECT_EQ(Parse(kQwen, Tagged(R"({"name": "f", "arguments": )" + arguments + "}")),
            "[f" + arguments + "]");
  EXPECT_EQ(Parse(kLlama3, R"({"name": "f", "parameters": )" + arguments + "}"),
            "[f" + arguments + "]");
}

TEST(ToolCallsTest, Llama3CallsBeginTheText) {
  EXPECT_EQ(Parse(kLlama3, R"( {"name": "f", "parameters": {"a": 1}}; {"name": "g"};)"),
            R"([f{"a": 1}][g{}])");
  EXPECT_EQ(Parse(kLlama3, R"({"name": "f", "parameters": {}} Sure.)"), " Sure.[f{}]");
}

TEST(ToolCallsTest, NumbersStayAsWritten) {
  const std::string arguments = R"({"a": [-123456789012345678901234567890, 1.10, 1e3]})";
  EXPECT_EQ(Parse(kQwen, Tagged(R"({"argu\u006dents": )" + arguments + R"( , "name": "f"})")),
            "[f" + arguments + "]");
}

TEST(ToolCallsTest, NothingInReasoningIsACall) {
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

TEST(ToolCallsTest, ArgumentsMaySpellTheTagsOfReasoning) {
  const std::string f = Tagged(R"({"name": "f", "arguments": {"a": "<think>"}})");
  EXPECT_EQ(Parse(kQwen, "<think>\n\n</think>\n\n" + f + f),
            R"([f{"a": "<think>"}][f{"a": "<think>"}])");
}

TEST(ToolCallsTest, WhatIsNoCallIsKeptWhole) {
  for (const std::string& text :
       {Tagged(R"({"name": "unknown"})"), Tagged(R"({"name": "f", "arguments": [1]})"),
        Tagged(R"({"name": f})"), Tagged("nothing"), Tagged(R"({"name": "f"} x)"),
        std::string(R"(a <tool_call>{"name": "f", "argu)"), std::string(" a <tool_"),
        std::string(" \n"), std::string(" <thin"), std::string(R"( {"name": "Ada", "age": 36} )"),
        std::string(R"(See {"name": "f", "parameters": {}})"), std::string(R"({"name": "f")")}) {
    EXPECT_EQ(Parse(kQwen, text), text);
    EXPECT_EQ(Parse(kLlama3, text), text);
  }
}

}  // namespace
}  // namespace hvm::server
