#include "tools/server/conversation/tool_calls.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tools/server/json.h"

namespace hvm::server {
namespace {

constexpr std::string_view kOpeningTag = "<tool_call>";
constexpr std::string_view kClosingTag = "</tool_call>";
// A special token, which is in the text only if the request keeps those.
constexpr std::string_view kPythonTag = "<|python_tag|>";

constexpr const char* kSampleTools = R"([{"type": "function", "function": {
  "name": "weather", "description": "forecast", "parameters": {"type": "object", "properties": {}}
}}])";
constexpr const char* kSampleChat = R"([
  {"role": "user", "content": "a"},
  {"role": "assistant", "content": "", "tool_calls": [{"id": "123456789", "type": "function",
    "function": {"name": "weather", "arguments": {"city": "b"}}}]},
  {"role": "tool", "tool_call_id": "123456789", "content": "c"}])";

}  // namespace

std::optional<ToolFormat> DetectToolFormat(const Generator& generator) {
  std::string text;
  try {
    text = generator.Decode(generator.Encode({.messages = kSampleChat, .tools = kSampleTools}));
  } catch (const Error&) {
    return std::nullopt;
  }
  std::erase_if(text, absl::ascii_isspace);
  const auto has = [&](const char* part) { return text.find(part) != std::string::npos; };
  if (!has("forecast")) return std::nullopt;
  if (has(R"(<tool_call>{"name":"weather","arguments":{"city")")) return ToolFormat::kQwen;
  if (has(R"({"name":"weather","parameters":{"city")")) return ToolFormat::kLlama3;
  return std::nullopt;
}

void ToolCallParser::Push(std::string_view text, bool is_last, std::vector<Part>& parts) {
  held_ += text;
  const auto take =
      format_ == ToolFormat::kQwen ? &ToolCallParser::TakeQwen : &ToolCallParser::TakeLlama3;
  while (!has_stopped() && !held_.empty() && (this->*take)(parts, is_last)) {
  }
  const bool ends_with_call = has_called_ && !has_content_;
  if (is_last && !has_stopped() &&
      !(ends_with_call && held_.find_first_not_of(" \t\r\n;") == std::string::npos)) {
    TakeContent(parts, held_.size());
  }
}

bool ToolCallParser::TakeQwen(std::vector<Part>& parts, bool is_last) {
  if (is_thinking_) return TakeThought(parts);
  const size_t tag = FindTag(held_, {kOpeningTag, kReasoningStart});
  if (std::string_view(held_).substr(tag).starts_with(kReasoningStart)) {
    TakeContent(parts, tag + kReasoningStart.size());
    is_thinking_ = true;
    return true;
  }
  // The white space before a tag stays, to be dropped with its call.
  const size_t content = std::string_view(held_).substr(0, tag).find_last_not_of(kWhiteSpace) + 1;
  if (content > 0) {
    TakeContent(parts, content);
    return true;
  }
  const size_t start = tag + kOpeningTag.size();
  if (start > held_.size()) return false;
  const std::optional<size_t> end = FindObjectEnd(start);
  if (!end) return false;

  const size_t next = std::min(held_.find_first_not_of(kWhiteSpace, *end), held_.size());
  const std::string_view closing = std::string_view(held_).substr(next, kClosingTag.size());
  const bool may_close = kClosingTag.starts_with(closing);
  if (may_close && closing != kClosingTag && !is_last) return false;
  if (!may_close || !TakeCall(parts, start, *end, next + closing.size())) TakeContent(parts, start);
  return true;
}

bool ToolCallParser::TakeThought(std::vector<Part>& parts) {
  const size_t tag = FindTag(held_, {kReasoningEnd});
  is_thinking_ = tag + kReasoningEnd.size() > held_.size();
  TakeContent(parts, is_thinking_ ? tag : tag + kReasoningEnd.size());
  return !is_thinking_;
}

bool ToolCallParser::TakeLlama3(std::vector<Part>& parts, bool /*is_last*/) {
  if (!has_content_) {
    size_t start = held_.find_first_not_of(has_called_ ? " \t\r\n;" : kWhiteSpace);
    if (start == std::string::npos) return false;
    const std::string_view rest = std::string_view(held_).substr(start);
    if (kPythonTag.starts_with(rest)) return false;
    if (rest.starts_with(kPythonTag)) start += kPythonTag.size();
    const std::optional<size_t> end = FindObjectEnd(start);
    if (!end) return false;
    if (TakeCall(parts, start, *end, *end)) return true;
  }
  TakeContent(parts, held_.size());
  return false;
}

std::optional<size_t> ToolCallParser::FindObjectEnd(size_t start) {
  auto& [position, depth, is_in_string] = scan_;
  for (position = std::max(position, start); position < held_.size(); ++position) {
    const char c = held_[position];
    if (is_in_string) {
      is_in_string = c != '"';
      position += c == '\\';
    } else if (c == '}' && depth == 1) {
      return position + 1;
    } else if (depth == 0 && c != '{' && !absl::ascii_isspace(c)) {
      return start;
    } else {
      is_in_string = c == '"';
      depth += (c == '{') - (c == '}');
    }
  }
  return std::nullopt;
}

bool ToolCallParser::TakeCall(std::vector<Part>& parts, size_t start, size_t end, size_t consumed) {
  try {
    const std::string_view source = std::string_view(held_).substr(start, end - start);
    const Json object = ParseJson(source);
    Fields fields(object, source);
    std::string tool = fields.Get("name").String();
    std::optional<Field> given = fields.Find("arguments");
    if (!given) given = fields.Find("parameters");
    std::string arguments = "{}";
    if (given) arguments = given->json().is_string() ? given->String() : given->Verbatim();
    if (!tools_.contains(tool) || !ParseJson(arguments).is_object()) return false;
    parts.push_back({Part::Kind::kCall, std::move(arguments), std::move(tool)});
  } catch (const Refusal&) {
    return false;
  }
  held_.erase(0, consumed);
  scan_ = {};
  has_called_ = true;
  has_content_ = false;
  return true;
}

void ToolCallParser::TakeContent(std::vector<Part>& parts, size_t size) {
  if (size > 0) parts.push_back({Part::Kind::kText, held_.substr(0, size)});
  held_.erase(0, size);
  scan_ = {};
  has_content_ = true;
}

}  // namespace hvm::server
