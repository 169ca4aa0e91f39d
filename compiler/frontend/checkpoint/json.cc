#include "compiler/frontend/checkpoint/json.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"
#include "schema/base/json.h"

namespace hvm::hf {
namespace {

// Its start, if it is long.
std::string Excerpt(const boost::json::value& value) {
  constexpr size_t kShown = 120;
  if (value.is_double()) return absl::StrCat(value.get_double());  // Boost would write 5E-1.
  const std::string text = boost::json::serialize(value);
  size_t end = std::min(text.size(), kShown);
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  return text.substr(0, end);
}

// Python writes infinity as a bare Infinity, which JSON lacks. This puts 1e+308 in its place.
std::string WithFiniteNumbers(std::string text) {
  constexpr std::string_view kInfinity = "Infinity";
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && text.compare(at, kInfinity.size(), kInfinity) == 0) {
      text.replace(at, kInfinity.size(), "1.0e+308");
    }
  }
  return text;
}

}  // namespace

Json::Json(std::shared_ptr<const boost::json::value> value, std::string file, std::string key)
    : value_(std::move(value)), file_(std::move(file)), key_(std::move(key)) {}

Json Json::Parse(std::string_view text, const std::string& file) {
  absl::StatusOr<boost::json::value> value = ParseJsonText(text, file);
  if (!value.ok()) value = ParseJsonText(WithFiniteNumbers(std::string(text)), file);
  if (!value.ok()) throw ir::GraphError(std::string(value.status().message()));
  return {std::make_shared<boost::json::value>(*std::move(value)), file, ""};
}

Json Json::Read(const std::string& path) { return Parse(ReadText(path), path); }

Json Json::Of(boost::json::object&& object, const std::string& file) {
  return {std::make_shared<boost::json::value>(std::move(object)), file, ""};
}

Json Json::ReadIfPresent(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) ? Read(path) : Parse("{}", path);
}

Json Json::operator[](const std::string& key) const {
  static const boost::json::value kNull;
  const boost::json::value* found = *this ? Object().if_contains(key) : nullptr;
  if (found == nullptr && aliases_.contains(key)) return (*this)[aliases_.at(key)];
  return {{value_, found == nullptr ? &kNull : found},
          file_,
          key_.empty() ? key : absl::StrCat(key_, ".", key)};
}

const boost::json::object& Json::Object() const {
  if (!is_object()) Fail("not an object");
  return value_->get_object();
}

Json Json::Holding(boost::json::object&& object) const {
  Json json = *this;
  json.value_ = std::make_shared<boost::json::value>(std::move(object));
  return json;
}

Json Json::With(const std::string& key, const Json& value) const {
  boost::json::object object = Object();
  object[key] = *value.value_;
  return Holding(std::move(object));
}

Json Json::WithDefaults(const Json& defaults) const {
  if (!*this) return defaults;
  if (!defaults) return *this;
  boost::json::object object = Object();
  object.insert(defaults.Object().begin(), defaults.Object().end());
  return Holding(std::move(object));
}

Json Json::WithAliases(std::map<std::string, std::string> aliases) const {
  Json json = *this;
  json.aliases_ = std::move(aliases);
  return json;
}

Json::operator bool() const { return !value_->is_null(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_array() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }

bool Json::is_set() const {
  if (is_object()) return !value_->get_object().empty();
  if (is_array()) return !value_->get_array().empty();
  return value_->is_bool() ? value_->get_bool() : !value_->is_null();
}

int64_t Json::Integer() const {
  if (!value_->is_int64()) Fail("not an integer");
  return value_->get_int64();
}

int64_t Json::Size() const {
  if (Integer() < 1 || Integer() > int64_t{1} << 30) Fail("not a size from 1 to 2^30");
  return Integer();
}

double Json::Real() const {
  if (!value_->is_number()) Fail("not a number");
  return value_->to_number<double>();
}

double Json::Positive() const {
  if (Real() <= 0) Fail("not positive");
  return Real();
}

bool Json::Flag() const {
  if (*this && !value_->is_bool()) Fail("not true or false");
  return is_set();
}

std::string Json::Text() const {
  if (!is_string()) Fail("not a string");
  return std::string(value_->get_string());
}

std::vector<Json> Json::Items() const {
  if (!*this) return {};
  if (!is_array()) Fail("not a list");
  std::vector<Json> items;
  for (const boost::json::value& item : value_->get_array()) {
    items.push_back({{value_, &item}, file_, absl::StrCat(key_, "[", items.size(), "]")});
  }
  return items;
}

std::vector<std::string> Json::Keys() const {
  if (!*this) return {};
  std::vector<std::string> keys;
  for (const auto& member : Object()) keys.emplace_back(member.key());
  return keys;
}

void Json::RefuseOthers(std::initializer_list<std::string_view> known) const {
  for (const std::string& key : Keys()) {
    if (std::ranges::count(known, key) == 0 && (*this)[key].is_set()) (*this)[key].Refuse();
  }
}

void Json::Fail(const std::string& complaint) const {
  throw ir::GraphError(absl::StrCat(file_, key_.empty() ? "" : ": '" + key_ + "'", " is ",
                                    *this ? Excerpt(*value_) : "missing", ", ", complaint));
}

}  // namespace hvm::hf
