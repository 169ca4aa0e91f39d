#include "tools/server/json.h"

#include <utf8proc.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <random>

#include "absl/strings/str_format.h"
#include "schema/base/json.h"

namespace hvm::server {
namespace {

// The body's size bounds the numbers.
constexpr JsonLimits kRequestLimits = {.members = SIZE_MAX};
constexpr size_t kMaxKeys = 1024;
constexpr size_t kLongestQuote = 60;

std::string Abridged(std::string text) {
  return text.size() > kLongestQuote ? text.substr(0, kLongestQuote) + "..." : std::move(text);
}

std::string Quote(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return absl::StrCat("a list of ", value.get_array().size());
  if (value.is_double()) return absl::StrFormat("%.15g", value.get_double());
  return Abridged(Dump(value));
}

bool IsIn(const Json& value, double least, double most) {
  return value.is_number() && value.to_number<double>() >= least &&
         value.to_number<double>() <= most;
}

bool IsWholeIn(const Json& value, int64_t least, int64_t most) {
  return IsIn(value, static_cast<double>(least), static_cast<double>(most)) &&
         (!value.is_double() || value.get_double() == std::floor(value.get_double()));
}

// The length of the longest start of `text` that is UTF-8.
size_t Utf8Length(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  size_t length = 0;
  while (length < text.size()) {
    utf8proc_int32_t code = 0;
    const auto left = static_cast<utf8proc_ssize_t>(text.size() - length);
    const auto size = bytes[length] < 0x80 ? 1 : utf8proc_iterate(bytes + length, left, &code);
    if (size <= 0) break;
    length += size;
  }
  return length;
}

// The text of each item of a list, or of each key and value of an object. It is valid JSON.
std::vector<std::string_view> SplitJson(std::string_view json) {
  std::vector<std::string_view> parts;
  int depth = 0;
  for (size_t i = 0, start = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      for (++i; json[i] != '"'; ++i) i += json[i] == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      if (++depth == 1) start = i + 1;
    } else if (c == ']' || c == '}' ? --depth == 0 : depth == 1 && (c == ',' || c == ':')) {
      parts.push_back(json.substr(start, i - start));
      start = i + 1;
    }
  }
  return parts;
}

Text ReadText(const Field& field) {
  if (field.json().is_array()) return {.tokens = field.TokenIds(), .field = field.name()};
  if (!field.json().is_string()) throw field.Unexpected("a string or a list of token ids");
  return {.text = field.String(), .field = field.name()};
}

}  // namespace

Json ParseJson(std::string_view text, const std::string& what) {
  absl::StatusOr<Json> value = ParseJsonText(text, what, kRequestLimits);
  if (!value.ok()) throw Refusal(Status::kBadRequest, std::string(value.status().message()));
  return *std::move(value);
}

bool IsUtf8(std::string_view text) { return Utf8Length(text) == text.size(); }

std::string Dump(const Json& value) {
  constexpr std::string_view kReplacement = "\uFFFD";
  std::string text = boost::json::serialize(value);
  for (size_t end = 0; (end += Utf8Length(std::string_view(text).substr(end))) < text.size();) {
    text.replace(end, 1, kReplacement);
  }
  return text;
}

std::string WithMember(std::string object, std::string_view key, std::string_view json) {
  object.back() = ',';
  object.append("\"").append(key).append("\":").append(json).append("}");
  return object;
}

void AppendItem(std::string& items, std::string_view json) {
  items.append(items.empty() ? "" : ",").append(json);
}

std::string NewId(const std::string& prefix) {
  std::random_device source;
  return absl::StrFormat("%s%08x%08x%08x", prefix, source(), source(), source());
}

bool Field::Bool() const {
  if (!value_->is_bool()) throw Unexpected("true or false");
  return value_->get_bool();
}

int64_t Field::Integer(int64_t least, int64_t most) const {
  if (IsWholeIn(*value_, least, most)) return value_->to_number<int64_t>();
  throw Unexpected(absl::StrCat("an integer from ", least, " to ", most));
}

double Field::Number(double least, double most) const {
  if (IsIn(*value_, least, most)) return value_->to_number<double>();
  throw Unexpected(absl::StrCat("a number from ", least, " to ", most));
}

std::string Field::String() const {
  if (!value_->is_string()) throw Unexpected("a string");
  return {value_->get_string().data(), value_->get_string().size()};
}

std::string Field::Choice(std::initializer_list<std::string_view> choices) const {
  if (value_->is_string() && std::ranges::count(choices, String()) > 0) return String();
  std::string expected;
  for (const std::string_view choice : choices) {
    absl::StrAppend(&expected, expected.empty() ? "\"" : " or \"", std::string(choice), "\"");
  }
  throw Unexpected(expected);
}

std::vector<Field> Field::Items(size_t fewest, size_t most) const {
  const JsonArray* list = value_->if_array();
  if (list == nullptr || list->size() < fewest || list->size() > most) {
    throw Unexpected(absl::StrCat("a list of ", fewest, " to ", most, " items"));
  }
  std::vector<std::string_view> sources = SplitJson(source_);
  sources.resize(list->size());
  std::vector<Field> items;
  for (size_t i = 0; i < list->size(); ++i) {
    items.emplace_back((*list)[i], absl::StrCat(name_, "[", i, "]"), sources[i]);
  }
  return items;
}

std::vector<int32_t> Field::TokenIds(size_t fewest, size_t most) const {
  const JsonArray* list = value_->if_array();
  if (list == nullptr || list->size() < fewest) {
    throw Unexpected(fewest == 0 ? "a list of token ids" : "at least one token id");
  }
  if (list->size() > most) throw Unexpected(absl::StrCat("at most ", most, " token ids"));
  std::vector<int32_t> ids;
  for (const Json& id : *list) {
    if (!IsWholeIn(id, 0, INT32_MAX)) {
      throw Field(id, absl::StrCat(name_, "[", ids.size(), "]")).Unexpected("a token id");
    }
    ids.push_back(id.to_number<int32_t>());
  }
  return ids;
}

std::string Field::Verbatim() const {
  constexpr std::string_view kPadding = " \t\r\n\uFEFF";
  if (source_.empty()) return Dump(*value_);
  const size_t start = source_.find_first_not_of(kPadding);
  return std::string(source_.substr(start, source_.find_last_not_of(kPadding) + 1 - start));
}

Refusal Field::Unexpected(const std::string& expected) const {
  const std::string rest = "is " + Quote(*value_) + "; give " + expected;
  return name_.empty() ? Refusal(Status::kBadRequest, "the request's body " + rest)
                       : BadField(name_, rest);
}

std::vector<Text> ReadTexts(const Field& field, size_t most) {
  const JsonArray* list = field.json().if_array();
  if (list == nullptr || (!list->empty() && list->front().is_number())) return {ReadText(field)};
  std::vector<Text> texts;
  for (const Field& item : field.Items(1, most)) texts.push_back(ReadText(item));
  return texts;
}

Fields::Fields(Field object) : object_(std::move(object)) {
  if (!object_.json().is_object()) throw object_.Unexpected("a JSON object");
  if (members().size() > kMaxKeys) {
    throw object_.Unexpected(absl::StrCat("one of at most ", kMaxKeys, " keys"));
  }
  sources_.resize(members().size());
  const std::vector<std::string_view> parts = SplitJson(object_.source_);
  for (size_t i = 0; i + 1 < parts.size(); i += 2) {
    sources_[members().find(ParseJson(parts[i]).get_string()) - members().begin()] = parts[i + 1];
  }
}

std::optional<Field> Fields::Find(const std::string& key) {
  read_.insert(key);
  const auto* found = members().find(key);
  if (found == members().end() || found->value().is_null()) return std::nullopt;
  return Field(found->value(), NameOf(key), sources_[found - members().begin()]);
}

Field Fields::Get(const std::string& key) {
  if (std::optional<Field> field = Find(key)) return *std::move(field);
  throw BadField(NameOf(key), "is required");
}

bool Fields::Flag(const std::string& key, bool fallback) {
  const std::optional<Field> field = Find(key);
  return field ? field->Bool() : fallback;
}

std::string Fields::String(const std::string& key) {
  const std::optional<Field> field = Find(key);
  return field ? field->String() : "";
}

std::vector<std::string> Fields::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : members()) keys.emplace_back(member.key());
  return keys;
}

void Fields::Ignore(std::initializer_list<const char*> keys) {
  read_.insert(keys.begin(), keys.end());
}

void Fields::Allow(const std::string& key, const Json& neutral) {
  const std::optional<Field> field = Find(key);
  if (!field || field->json() == neutral) return;
  if (neutral.is_int64() && IsWholeIn(field->json(), neutral.get_int64(), neutral.get_int64())) {
    return;
  }
  throw BadField(field->name(), "is not supported; leave it out, or give ", Dump(neutral));
}

void Fields::RefuseTheRest() const {
  for (const auto& member : members()) {
    const std::string key(member.key());
    if (member.value().is_null() || read_.contains(key)) continue;
    throw BadField(NameOf(Abridged(key)), "is not supported; leave it out");
  }
}

std::string Fields::NameOf(const std::string& key) const {
  return object_.name().empty() ? key : object_.name() + "." + key;
}

}  // namespace hvm::server
