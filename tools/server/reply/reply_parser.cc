#include "tools/server/reply/reply_parser.h"

#include <algorithm>
#include <utility>

namespace hvm::server {

ReplyParser::ReplyParser(std::shared_ptr<const ReplyRules> rules, bool is_reasoning)
    : rules_(std::move(rules)),
      reasoning_(*rules_->reasoning),
      stage_(is_reasoning ? Stage::kReasoning : Stage::kStart) {
  if (rules_->format == nullptr && reasoning_.frame.empty()) return;
  for (const std::string& marker : Markers(reasoning_, rules_->format)) {
    marker_starts_ += marker.substr(CountWhiteSpace(marker), 1);
  }
}

std::vector<Part> ReplyParser::Push(std::string_view text, bool is_last) {
  in_.Append(text);
  while (Step(is_last)) {
  }
  if (is_last) Finish();
  // A call's text is kept, in case it turns out to be none.
  if (stage_ != Stage::kCall) in_.Forget();
  return std::exchange(parts_, {});
}

bool ReplyParser::Step(bool is_last) {
  switch (stage_) {
    case Stage::kStart:
      return TakeStart(is_last);
    case Stage::kReasoning:
      return TakeReasoning();
    case Stage::kAfterReasoning:
      in_.Skip(in_.rest().find_first_not_of("\r\n"));
      if (!in_.rest().empty()) stage_ = Stage::kText;
      return stage_ == Stage::kText;
    case Stage::kText:
      return TakeText();
    case Stage::kQuotedReasoning:
      return TakeQuotedReasoning();
    case Stage::kCall:
      return TakeCall(is_last);
    case Stage::kAfterCall:
      return TakeAfterCall();
    default:
      return false;
  }
}

bool ReplyParser::TakeStart(bool is_last) {
  const Match match = in_.Take(reasoning_.open);
  if (match == Match::kNotYet && !is_last) return false;
  stage_ = match == Match::kYes ? Stage::kReasoning : Stage::kText;
  return true;
}

bool ReplyParser::TakeReasoning() {
  if (!has_reasoned_) in_.Skip(CountWhiteSpace(in_.rest()));
  Add(Part::Kind::kReasoning, in_.Skip(FindMarker(in_.rest(), reasoning_.close)));
  if (Drop(reasoning_.close, Stage::kAfterReasoning) != Match::kYes) return false;
  blank_.clear();
  return true;
}

bool ReplyParser::TakeText() {
  Add(Part::Kind::kText, in_.Skip(CountWhiteSpace(in_.rest())));
  if (in_.rest().empty()) return false;
  const Match match = TakeMarker();
  if (match == Match::kNo) {
    Add(Part::Kind::kText, in_.Skip(in_.rest().find_first_of(marker_starts_, 1)));
  }
  return match != Match::kNotYet;
}

Match ReplyParser::TakeMarker() {
  const ToolFormat* format = rules_->format;
  Match match = Match::kNo;
  if (!reasoning_.frame.empty()) {
    match = Drop(reasoning_.open, Stage::kReasoning);
    if (match == Match::kYes) blank_.clear();
  } else if (format != nullptr) {
    match = in_.Peek(reasoning_.open);
    if (match == Match::kYes) stage_ = Stage::kQuotedReasoning;
  }
  if (match == Match::kNo && format != nullptr) {
    if (!has_text_ && !format->text_header.empty()) {
      match = Drop(format->text_header, Stage::kAfterReasoning);
      has_text_ = match == Match::kYes;
    }
    if (has_called_ && !format->stop.empty()) match = Drop(format->stop, Stage::kStopped);
    if (match == Match::kNo && !(has_text_ && rules_->calls_only_begin())) match = TakeOpener();
  }
  for (const Strings* markers : {&reasoning_.text_headers, &reasoning_.frame}) {
    for (const std::string& marker : *markers) {
      if (match == Match::kNo) match = Drop(marker, Stage::kText);
    }
  }
  return match;
}

Match ReplyParser::TakeOpener() {
  in_.Forget();
  for (const Tool& tool : rules_->tools) {
    const Match match =
        tool.has_grammar() ? Drop(rules_->FrameOf(tool).first, Stage::kCall) : Match::kNo;
    if (match == Match::kYes) call_.emplace(*rules_, tool);
    if (match != Match::kNo) return match;
  }
  for (const std::string& opener : rules_->format->openers) {
    if (opener.empty() && !in_.rest().starts_with('{')) continue;
    const Match match = in_.Take(opener);
    if (match == Match::kYes) {
      call_.emplace(*rules_);
      stage_ = Stage::kCall;
    }
    if (match != Match::kNo) return match;
  }
  return Match::kNo;
}

Match ReplyParser::Drop(std::string_view marker, Stage stage) {
  const Match match = in_.Peek(marker);
  if (match == Match::kYes) {
    in_.Skip(marker.size());
    stage_ = stage;
  }
  return match;
}

bool ReplyParser::TakeQuotedReasoning() {
  Add(Part::Kind::kText, in_.Skip(FindMarker(in_.rest(), reasoning_.close)));
  if (Drop(reasoning_.close, Stage::kText) != Match::kYes) return false;
  Add(Part::Kind::kText, reasoning_.close);
  return true;
}

bool ReplyParser::TakeCall(bool is_last) {
  const size_t count = parts_.size();
  const Match match = call_->Read(in_, is_last, parts_);
  if (parts_.size() > count) {
    open_calls_ += (parts_.back().tool.empty() ? 0 : 1) - (parts_.back().ends_call ? 1 : 0);
    has_called_ = ends_with_call_ = true;
    blank_.clear();
  }
  if (call_->has_arguments() && !rules_->may_call_several) {
    stage_ = Stage::kStopped;
  } else if (match == Match::kYes) {
    stage_ = Stage::kAfterCall;
  } else if (match == Match::kNo) {
    Add(Part::Kind::kText, in_.Forget());
    stage_ = Stage::kText;
  }
  return stage_ != Stage::kCall;
}

bool ReplyParser::TakeAfterCall() {
  const ToolFormat& format = *rules_->format;
  const Match closer = format.closer.empty() ? Match::kNo : in_.Take(format.closer);
  const bool may_go_on = closer == Match::kNo && !format.separator.empty();
  const Match separator = may_go_on ? in_.Take(format.separator) : Match::kNo;
  if (closer == Match::kNotYet || separator == Match::kNotYet) return false;
  stage_ = separator == Match::kYes ? Stage::kCall : Stage::kText;
  in_.Forget();
  if (stage_ == Stage::kCall) call_.emplace(*rules_);
  return true;
}

void ReplyParser::Finish() {
  const auto is_cut_frame = [&](const std::string& marker) {
    return in_.rest().size() > 1 && in_.Peek(marker) == Match::kNotYet;
  };
  if (stage_ == Stage::kReasoning) {
    Add(Part::Kind::kReasoning, in_.rest());
    return;
  }
  if (stage_ == Stage::kCall && !call_->has_begun()) {
    in_.MoveTo(0);
  } else if ((stage_ != Stage::kText && stage_ != Stage::kQuotedReasoning) ||
             (!reasoning_.frame.empty() &&
              std::ranges::any_of(Markers(reasoning_, nullptr), is_cut_frame))) {
    return;
  }
  Add(Part::Kind::kText, in_.rest());
  if (!ends_with_call_ && !blank_.empty()) parts_.push_back({Part::Kind::kText, blank_});
}

void ReplyParser::Add(Part::Kind kind, std::string_view text) {
  const bool is_text = kind == Part::Kind::kText;
  const bool holds = !is_text || rules_->format != nullptr;
  const size_t size = holds ? text.find_last_not_of(kWhiteSpace) + 1 : text.size();
  if (size > 0) {
    if (parts_.empty() || parts_.back().kind != kind) parts_.push_back({kind});
    parts_.back().text.append(std::exchange(blank_, {})).append(text.substr(0, size));
    (is_text ? has_text_ : has_reasoned_) = true;
    ends_with_call_ = false;
  }
  blank_ += text.substr(size);
}

}  // namespace hvm::server
