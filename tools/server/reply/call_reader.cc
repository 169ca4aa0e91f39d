#include "tools/server/reply/call_reader.h"

#include <algorithm>
#include <utility>

namespace hvm::server {

CallReader::CallReader(const ReplyRules& rules)
    : rules_(rules),
      format_(*rules.format),
      stage_(format_.arguments_key.empty() ? Stage::kName : Stage::kEnvelope),
      literal_(format_.notation ? std::string_view(format_.notation->quote) : "",
               /*is_arguments=*/true) {}

CallReader::CallReader(const ReplyRules& rules, const Tool& tool)
    : rules_(rules),
      format_(*rules.format),
      stage_(Stage::kBareInput),
      tool_(&tool),
      arguments_(absl::StrCat("{\"", kFreeFormArgument, "\": \"")) {}

Match CallReader::Read(Scanner& in, bool is_last, std::vector<Part>& parts) {
  Match match = Match::kYes;
  while (match == Match::kYes && stage_ != Stage::kDone) match = Step(in, is_last);
  if (!arguments_.empty()) {
    parts.push_back({Part::Kind::kCall, std::exchange(arguments_, {}),
                     std::exchange(has_begun_, true) ? "" : tool_->name, has_arguments_});
  }
  // What should follow whole arguments is only punctuation.
  return match == Match::kNo && has_arguments_ ? Match::kYes : match;
}

Match CallReader::Step(Scanner& in, bool is_last) {
  switch (stage_) {
    case Stage::kName:
      return TakeName(in);
    case Stage::kArguments:
      return TakeArguments(in);
    case Stage::kAfterArguments:
      return GoTo(Stage::kDone, in.Take(format_.after_arguments));
    case Stage::kEnvelope:
      return TakeEnvelope(in);
    case Stage::kEnvelopedArguments: {
      const Match match = literal_.Step(in, arguments_);
      has_arguments_ = literal_.depth() == 1;
      return has_arguments_ ? GoTo(Stage::kAfterEnvelopedArguments) : match;
    }
    case Stage::kAfterEnvelopedArguments:
      return GoTo(Stage::kDone, literal_.Read(in, envelope_));
    default:
      return TakeBareInput(in, is_last);
  }
}

Match CallReader::GoTo(Stage stage, Match match) {
  if (match == Match::kYes) stage_ = stage;
  return match;
}

Match CallReader::TakeName(Scanner& in) {
  in.Skip(CountWhiteSpace(in.rest()));
  const Tool* longest = nullptr;
  for (const Tool& tool : rules_.tools) {
    const Match match = in.Peek(tool.name);
    if (match == Match::kNotYet) return match;
    if (match == Match::kYes && (!longest || tool.name.size() > longest->name.size())) {
      longest = &tool;
    }
  }
  if (longest == nullptr) return Match::kNo;
  const size_t start = in.position();
  in.Skip(longest->name.size());
  Match match = Match::kYes;
  if (!format_.after_name.empty()) {
    std::string remark;
    match = in.TakeUpTo(format_.after_name, remark);
    const bool is_longer_name = !remark.empty() && remark.find_first_of(" \n<[") != 0;
    if (is_longer_name) match = Match::kNo;
  }
  if (match == Match::kYes) {
    tool_ = longest;
  } else {
    in.MoveTo(start);
  }
  return GoTo(Stage::kArguments, match);
}

// A JSON object may stand in place of any notation.
Match CallReader::TakeArguments(Scanner& in) {
  if (format_.notation && format_.notation->has_tags() && !tagged_ && literal_.depth() == 0) {
    const size_t space = CountWhiteSpace(in.rest());
    if (space == in.rest().size()) return Match::kNotYet;
    if (in.rest()[space] != '{') tagged_.emplace(rules_, *tool_);
  }
  const Match match = tagged_ ? tagged_->Read(in, arguments_) : literal_.Read(in, arguments_);
  has_arguments_ = match == Match::kYes;
  return GoTo(Stage::kAfterArguments, match);
}

// The arguments stream if they are the first object in the envelope, and come after the name.
// Otherwise they are taken once it is whole.
Match CallReader::TakeEnvelope(Scanner& in) {
  if (const Match match = literal_.Step(in, envelope_); match != Match::kYes) return match;
  if (literal_.depth() == 2 && !std::exchange(has_looked_, true) && envelope_.ends_with('{') &&
      Open(envelope_ + R"("": 0}})") == R"({"": 0})") {
    arguments_ = "{";
    return GoTo(Stage::kEnvelopedArguments);
  }
  if (!literal_.is_done()) return Match::kYes;
  const std::optional<std::string> given = Open(envelope_);
  if (!given) return Match::kNo;
  Scanner text;
  text.Append(*given);
  std::string arguments;
  if (LiteralReader("", /*is_arguments=*/true).Read(text, arguments) != Match::kYes) {
    return Match::kNo;
  }
  arguments_ = std::move(arguments);
  has_arguments_ = true;
  return GoTo(Stage::kDone);
}

std::optional<std::string> CallReader::Open(const std::string& envelope) {
  try {
    const Json object = ParseJson(envelope);
    Fields fields(object, envelope);
    const auto tool = std::ranges::find(rules_.tools, fields.String("name"), &Tool::name);
    if (tool == rules_.tools.end()) return std::nullopt;
    tool_ = &*tool;
    std::optional<Field> given = fields.Find("arguments");
    if (!given) given = fields.Find("parameters");
    // A JSON answer may have a "name" too.
    if (!given) return rules_.text ? std::nullopt : std::optional("{}");
    return given->json().is_string() ? given->String() : given->Verbatim();
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

Match CallReader::TakeBareInput(Scanner& in, bool is_last) {
  const std::string end = rules_.FrameOf(*tool_).second;
  // The text may spell its own end, so only the reply's end tells.
  const std::string_view rest = in.rest();
  size_t size = rest.size() - std::min(rest.size(), end.size());
  while (StartsWith(rest.substr(size), end) == Match::kNo) ++size;
  arguments_ += Escaped(in.Skip(size));
  if (!is_last || in.rest() != end) return Match::kNotYet;
  in.Skip(end.size());
  arguments_ += "\"}";
  has_arguments_ = true;
  return GoTo(Stage::kDone);
}

}  // namespace hvm::server
