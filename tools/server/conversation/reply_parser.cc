#include "tools/server/conversation/reply_parser.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace hvm::server {

std::string_view OpenReasoning(std::string_view text) {
  const size_t start = text.rfind(kReasoningStart);
  const bool is_open = start != text.npos && text.find(kReasoningEnd, start) == text.npos;
  return is_open ? text.substr(start) : "";
}

bool OpensReasoning(const Generator& generator, const Request& chat,
                    const std::vector<int32_t>& prompt) {
  const std::string text = generator.Decode(prompt);
  const std::string_view open = OpenReasoning(text);
  if (open.empty()) return false;
  if (open.find_first_not_of(kWhiteSpace, kReasoningStart.size()) == open.npos) return true;
  // A message may spell the tag too, and so may a template's own system prompt. It opens the last
  // turn if another message gives the same end, and is no part of that end.
  constexpr const char* kOtherText = "any other question";
  if (open.find(kOtherText) != open.npos) return false;
  const Request other = {
      .messages = absl::StrCat(R"([{"role": "user", "content": ")", kOtherText, R"("}])"),
      .tools = chat.tools,
      .template_variables = chat.template_variables};
  try {
    return generator.Decode(generator.Encode(other)).ends_with(open);
  } catch (const Error&) {
    return false;
  }
}

std::vector<Part> ReplyParser::Push(std::string_view text, bool is_last) {
  std::vector<Part> parts;
  held_ += text;
  if (stage_ == Stage::kStart) TakeStart(is_last);
  if (stage_ == Stage::kReasoning) TakeReasoning(parts, is_last);
  if (stage_ == Stage::kAfterReasoning) {
    held_.erase(0, held_.find_first_not_of("\r\n"));
    if (!held_.empty()) stage_ = Stage::kAnswer;
  }
  if (stage_ != Stage::kAnswer) return parts;
  std::string answer = std::exchange(held_, {});
  if (calls_) {
    calls_->Push(answer, is_last, parts);
  } else if (!answer.empty()) {
    parts.push_back({Part::Kind::kText, std::move(answer)});
  }
  return parts;
}

void ReplyParser::TakeStart(bool is_last) {
  const size_t start = std::min(held_.find_first_not_of(kWhiteSpace), held_.size());
  const std::string_view rest = std::string_view(held_).substr(start);
  if (rest.starts_with(kReasoningStart)) {
    held_.erase(0, start + kReasoningStart.size());
    stage_ = Stage::kReasoning;
  } else if (is_last || !kReasoningStart.starts_with(rest)) {
    stage_ = Stage::kAnswer;
  }
}

void ReplyParser::TakeReasoning(std::vector<Part>& parts, bool is_last) {
  if (!has_reasoned_) held_.erase(0, held_.find_first_not_of(kWhiteSpace));
  const size_t tag = FindTag(held_, {kReasoningEnd});
  const bool is_closed = tag + kReasoningEnd.size() <= held_.size();
  const std::string_view body =
      std::string_view(held_).substr(0, is_last && !is_closed ? held_.size() : tag);
  const size_t size = body.find_last_not_of(kWhiteSpace) + 1;
  if (size > 0) parts.push_back({Part::Kind::kReasoning, held_.substr(0, size)});
  has_reasoned_ |= size > 0;
  held_.erase(0, is_closed ? tag + kReasoningEnd.size() : size);
  if (is_closed) stage_ = Stage::kAfterReasoning;
}

}  // namespace hvm::server
