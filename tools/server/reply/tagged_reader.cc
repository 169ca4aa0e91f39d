#include "tools/server/reply/tagged_reader.h"

#include <algorithm>
#include <utility>

namespace hvm::server {
namespace {

const Parameter kUnlistedParameter;

bool MayBeNull(const std::string& start) {
  constexpr size_t kSize = 4;
  const std::string word = start.substr(0, kSize);
  return (std::string_view("null").starts_with(word) ||
          std::string_view("None").starts_with(word)) &&
         start.find_first_not_of(kWhiteSpace, kSize) == std::string::npos;
}

}  // namespace

Match TaggedReader::Read(Scanner& in, std::string& json) {
  Match match = Match::kYes;
  while (match == Match::kYes && stage_ != Stage::kDone) {
    if (stage_ == Stage::kKey) {
      match = TakeKey(in, json);
    } else if (stage_ == Stage::kValue) {
      match = BeginValue(in);
    } else if (stage_ == Stage::kBare) {
      match = TakeBare(in, json);
    } else if (stage_ == Stage::kLiteral) {
      match = literal_.Read(in, json);
      if (match == Match::kYes) stage_ = Stage::kAfterLiteral;
    } else {
      match = in.Take(notation_.after_value);
      if (match == Match::kYes) stage_ = Stage::kKey;
    }
  }
  return match;
}

Match TaggedReader::TakeKey(Scanner& in, std::string& json) {
  const size_t start = in.position();
  const Match end = in.Take(rules_.format->after_arguments);
  in.MoveTo(start);
  if (end == Match::kYes) {
    json += has_begun_ ? "}" : "{}";
    stage_ = Stage::kDone;
    return end;
  }
  std::string key;
  Match match = in.Take(notation_.before_key);
  if (match == Match::kYes) match = in.TakeUpTo(notation_.after_key, key);
  if (match == Match::kYes) match = in.Take(notation_.before_value);
  if (match != Match::kYes) {
    in.MoveTo(start);
    return std::max(match, end);
  }
  json += (std::exchange(has_begun_, true) ? ", " : "{") + Dump(Json(key)) + ": ";
  const std::vector<Parameter>& list = tool_.parameters.list;
  const auto found = std::ranges::find(list, key, &Parameter::name);
  parameter_ = found == list.end() ? &kUnlistedParameter : &*found;
  stage_ = Stage::kValue;
  return match;
}

Match TaggedReader::BeginValue(Scanner& in) {
  if (in.rest().empty()) return Match::kNotYet;
  const bool is_padded = notation_.before_value.ends_with('\n') && in.rest().front() == '\n';
  const std::string_view value = in.rest().substr(is_padded ? 1 : 0);
  if (value.empty()) return Match::kNotYet;
  const bool has_bracket = value.front() == '{' || value.front() == '[';
  const bool is_literal = rules_.is_constrained ? !parameter_->is_plain_string()
                                                : has_bracket && !parameter_->admits("string");
  in.Skip(is_padded ? 1 : 0);
  literal_ = LiteralReader();
  stage_ = is_literal ? Stage::kLiteral : Stage::kBare;
  return Match::kYes;
}

Match TaggedReader::TakeBare(Scanner& in, std::string& json) {
  const std::string_view after = notation_.after_value;
  const std::string_view tag = after.substr(CountWhiteSpace(after));
  bare_ += in.Skip(FindMarker(in.rest(), tag));
  const Match end = in.Peek(tag);
  const bool is_padded = after.starts_with('\n') && bare_.ends_with('\n');
  if (is_padded) bare_.pop_back();

  if (!is_in_string_ && parameter_->is_string_or_null() &&
      !(parameter_->admits("null") && MayBeNull(bare_))) {
    json += '"';
    is_in_string_ = true;
  }
  if (is_in_string_) json += Escaped(std::exchange(bare_, {}));
  if (end != Match::kYes) {
    if (is_padded) bare_ += '\n';
    return end;
  }
  in.Skip(tag.size());
  json += std::exchange(is_in_string_, false) ? "\"" : BareValue();
  bare_.clear();
  stage_ = Stage::kKey;
  return end;
}

std::string TaggedReader::BareValue() const {
  if (std::ranges::count(parameter_->choices, bare_) > 0) return Dump(Json(bare_));
  Scanner in;
  in.Append(bare_ + "\n");
  std::string json;
  if (LiteralReader().Read(in, json) == Match::kYes &&
      CountWhiteSpace(in.rest()) == in.rest().size()) {
    const std::string type = TypeOf(json);
    if (!parameter_->admits("string") || (type != "string" && parameter_->admits(type)))
      return json;
  }
  return Dump(Json(bare_));
}

}  // namespace hvm::server
