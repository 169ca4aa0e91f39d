#include "tools/server/conversation/chat_style.h"

#include <string>

#include "absl/strings/match.h"
#include "tools/server/json.h"
#include "tools/server/reply/scanner.h"

namespace hvm::server {
namespace {

constexpr const char* kSampleTools = R"([{"type": "function", "function": {
  "name": "weather", "description": "forecast", "parameters": {"type": "object", "properties": {}}
}}])";
constexpr const char* kBareTools = R"([{"type": "function", "function": {"name": "weather"}}])";
constexpr const char* kToolsWithDefinitions = R"([{"type": "function", "function": {
  "name": "weather", "description": "forecast", "parameters": {
    "type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"enum": ["Lhasa"]}}}
}}])";
constexpr const char* kQuestion = R"({"role": "user", "content": "a"})";

struct SampleCall {
  const char* id;
  const char* city;
};
constexpr SampleCall kFirstCall = {"123456789", "Kigali"};
constexpr SampleCall kSecondCall = {"987654321", "Hobart"};

// A question, a reply with `members` and `calls`, and their results.
std::string RoundTrip(const std::vector<SampleCall>& calls,
                      const char* members = R"("content": "")") {
  std::string list;
  std::string results;
  for (const auto& [id, city] : calls) {
    AppendItem(list, absl::StrCat(R"({"id": ")", id, R"(", "type": "function", "function": )",
                                  R"({"name": "weather", "arguments": {"city": ")", city, "\"}}}"));
    absl::StrAppend(&results, R"(, {"role": "tool", "content": "Sunny", "tool_call_id": ")", id,
                    "\"}");
  }
  return absl::StrCat(kQuestion, R"(, {"role": "assistant", )", members, R"(, "tool_calls": [)",
                      list, "]}", results);
}

// Empty if the template refuses it.
std::string PromptOf(const Generator& generator, const std::string& messages,
                     std::optional<std::string> tools = std::nullopt,
                     std::optional<std::string> variables = std::nullopt) {
  try {
    return generator.Decode(generator.Encode({.messages = "[" + messages + "]",
                                              .tools = std::move(tools),
                                              .template_variables = std::move(variables)}));
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

ChatStyle FindChatStyle(const Generator& generator) {
  const auto with_tools = [&](const std::string& messages) {
    return PromptOf(generator, messages, kSampleTools);
  };
  const std::string called = with_tools(RoundTrip({kFirstCall}));
  const std::string reasoned = absl::StrCat(
      kQuestion, R"(, {"role": "assistant", "content": "b", "reasoning": "c"}, )", kQuestion);
  const std::string system = absl::StrCat(R"({"role": "system", "content": "Dakar"}, )", kQuestion);
  const std::string two_systems =
      PromptOf(generator, absl::StrCat(system, R"(, {"role": "assistant", "content": "b"}, )",
                                       R"({"role": "system", "content": "Quito"}, )", kQuestion));
  const std::string empty_reply =
      absl::StrCat(kQuestion, R"(, {"role": "assistant", "content": ""}, )", kQuestion);
  const std::string with_text = with_tools(RoundTrip({kFirstCall}, R"("content": "Accra")"));
  const ToolFormat* calls =
      absl::StrContains(called, "forecast") ? FindToolFormat(called) : nullptr;
  return {.reasoning = &FindReasoningFormat(PromptOf(generator, reasoned)),
          .calls = calls,
          .writes_system = absl::StrContains(PromptOf(generator, system), "Dakar"),
          .writes_later_system =
              absl::StrContains(two_systems, "Dakar") && absl::StrContains(two_systems, "Quito"),
          .writes_repeated_roles =
              !PromptOf(generator, absl::StrCat(kQuestion, ",", kQuestion)).empty(),
          .writes_empty_replies = !PromptOf(generator, empty_reply).empty(),
          .writes_calls = absl::StrContains(called, kFirstCall.city),
          .writes_several_calls =
              absl::StrContains(with_tools(RoundTrip({kFirstCall, kSecondCall})), kSecondCall.city),
          .writes_any_id = !with_tools(RoundTrip({{"call_1", "b"}})).empty(),
          .writes_text_and_reasoning =
              !with_tools(RoundTrip({kFirstCall}, R"("content": "b", "reasoning": "c")")).empty(),
          .writes_user_after_result =
              calls == nullptr || !with_tools(RoundTrip({kFirstCall}) + "," + kQuestion).empty(),
          .writes_bare_tools = !PromptOf(generator, kQuestion, kBareTools).empty(),
          .writes_definitions =
              absl::StrContains(PromptOf(generator, kQuestion, kToolsWithDefinitions), "Lhasa"),
          .puts_text_after_results =
              with_text.find("Accra", with_text.find("Sunny")) != with_text.npos};
}

std::string_view OpenReasoning(const ReasoningFormat& format, std::string_view text) {
  const size_t start = text.rfind(format.open);
  const bool is_open = start != text.npos && text.find(format.close, start) == text.npos;
  return is_open ? text.substr(start) : "";
}

bool OpensReasoning(const Generator& generator, const ReasoningFormat& format, const Request& chat,
                    const std::vector<int32_t>& prompt) {
  const std::string text = generator.Decode(prompt);
  const std::string_view open = OpenReasoning(format, text);
  if (open.empty()) return false;
  if (open.find_first_not_of(kWhiteSpace, format.open.size()) == open.npos) return true;
  // A message may spell the tag too, and so may a template's own system prompt. It opens the last
  // turn if another message gives the same end, and is no part of that end.
  constexpr const char* kOtherText = "any other question";
  if (open.find(kOtherText) != open.npos) return false;
  const std::string other = absl::StrCat(R"({"role": "user", "content": ")", kOtherText, "\"}");
  return PromptOf(generator, other, chat.tools, chat.template_variables).ends_with(open);
}

void ConstrainAfterOpenReasoning(const Generator& generator, const ReasoningFormat& format,
                                 Request& chat) {
  if (chat.constraint && OpensReasoning(generator, format, chat, generator.Encode(chat))) {
    chat.constraint->reasoning = Reasoning{"", format.close};
  }
}

}  // namespace hvm::server
