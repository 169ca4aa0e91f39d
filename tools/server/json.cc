#include "tools/server/json.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/str_format.h"
#include "schema/base/json_extent.h"

namespace hvm::server {
namespace {

// Finding a key is linear, so parsing an object is quadratic. The body's size bounds the numbers.
constexpr JsonLimits kRequestLimits = {.keys = 1024, .members = SIZE_MAX};
constexpr size_t kLongestQuote = 60;

std::string Abridged(std::string text, size_t length) {
  return text.size() > length ? text.substr(0, length) + "..." : std::move(text);
}

std::string Quote(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return absl::StrCat("a list of ", value.size());
  return Abridged(Dump(value), kLongestQuote);
}

bool IsWholeIn(const Json& value, int64_t least, int64_t most) {
  if (!value.is_number()) return false;
  const double number = value.get<double>();
  return number == std::floor(number) && number >= static_cast<double>(least) &&
         number <= static_cast<double>(most);
}

Text ReadText(const Field& field) {
  if (field.json().is_array()) return {.tokens = field.TokenIds()};
  if (!field.json().is_string()) throw field.Unexpected("a string or a list of token ids");
  return {.text = field.String()};
}

}  // namespace

Json ParseJson(std::string_view text, const std::string& what) {
  if (const std::optional<std::string> excess = FindExcess(text, kRequestLimits)) {
    throw Refusal(Status::kBadRequest, what + " " + *excess);
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string reason = error.what();  // As in "[json.exception.parse_error.101] ...".
    throw Refusal(Status::kBadRequest, what + " is not valid JSON:" +
                                           Abridged(reason.substr(reason.find(']') + 1), 300));
  }
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string NewId(const std::string& prefix) {
  std::random_device source;
  return absl::StrFormat("%s%08x%08x%08x", prefix, source(), source(), source());
}

bool Field::Bool() const {
  if (!value_->is_boolean()) throw Unexpected("true or false");
  return value_->get<bool>();
}

int64_t Field::Integer(int64_t least, int64_t most) const {
  if (IsWholeIn(*value_, least, most)) return value_->get<int64_t>();
  throw Unexpected(absl::StrCat("an integer from ", least, " to ", most));
}

double Field::Number(double least, double most) const {
  if (value_->is_number() && *value_ >= least && *value_ <= most) return value_->get<double>();
  throw Unexpected(absl::StrCat("a number from ", least, " to ", most));
}

const std::string& Field::String() const {
  if (!value_->is_string()) throw Unexpected("a string");
  return value_->get_ref<const std::string&>();
}

const std::string& Field::Choice(std::initializer_list<std::string_view> choices) const {
  if (value_->is_string() && std::ranges::count(choices, String()) > 0) return String();
  std::string expected;
  for (const std::string_view choice : choices) {
    absl::StrAppend(&expected, expected.empty() ? "\"" : " or \"", std::string(choice), "\"");
  }
  throw Unexpected(expected);
}

std::vector<Field> Field::Items(size_t fewest, size_t most) const {
  if (!value_->is_array() || value_->size() < fewest || value_->size() > most) {
    throw Unexpected(absl::StrCat("a list of ", fewest, " to ", most, " items"));
  }
  std::vector<Field> items;
  for (const Json& item : *value_) {
    items.emplace_back(item, absl::StrCat(name_, "[", items.size(), "]"));
  }
  return items;
}

std::vector<int32_t> Field::TokenIds() const {
  if (!value_->is_array() || value_->empty()) throw Unexpected("at least one token id");
  std::vector<int32_t> ids;
  for (const Json& id : *value_) {
    if (!IsWholeIn(id, 0, INT32_MAX)) {
      throw Field(id, absl::StrCat(name_, "[", ids.size(), "]")).Unexpected("a token id");
    }
    ids.push_back(id.get<int32_t>());
  }
  return ids;
}

Refusal Field::Unexpected(const std::string& expected) const {
  const std::string rest = "is " + Quote(*value_) + "; give " + expected;
  return name_.empty() ? Refusal(Status::kBadRequest, "the request's body " + rest)
                       : BadField(name_, rest);
}

std::vector<Text> ReadTexts(const Field& field, size_t most) {
  const Json& value = field.json();
  if (!value.is_array() || (!value.empty() && value.front().is_number())) return {ReadText(field)};
  std::vector<Text> texts;
  for (const Field& item : field.Items(1, most)) texts.push_back(ReadText(item));
  return texts;
}

Fields::Fields(Field object) : object_(std::move(object)) {
  if (!object_.json().is_object()) throw object_.Unexpected("a JSON object");
}

std::optional<Field> Fields::Find(const std::string& key) {
  read_.insert(key);
  const auto found = object_.json().find(key);
  if (found == object_.json().end() || found->is_null()) return std::nullopt;
  return Field(*found, NameOf(key));
}

Field Fields::Get(const std::string& key) {
  if (std::optional<Field> field = Find(key)) return *std::move(field);
  throw BadField(NameOf(key), "is required");
}

bool Fields::Flag(const std::string& key, bool fallback) {
  const std::optional<Field> field = Find(key);
  return field ? field->Bool() : fallback;
}

void Fields::Ignore(std::initializer_list<const char*> keys) {
  read_.insert(keys.begin(), keys.end());
}

void Fields::Allow(const std::string& key, const Json& neutral) {
  if (const std::optional<Field> field = Find(key); field && field->json() != neutral) {
    throw BadField(field->name(), "is not supported; leave it out, or give ", Dump(neutral));
  }
}

void Fields::RefuseTheRest() const {
  for (const auto& member : object_.json().items()) {
    if (member.value().is_null() || read_.contains(member.key())) continue;
    throw BadField(NameOf(Abridged(member.key(), kLongestQuote)), "is not supported; leave it out");
  }
}

std::string Fields::NameOf(const std::string& key) const {
  return object_.name().empty() ? key : object_.name() + "." + key;
}

}  // namespace hvm::server
