#include "compiler/frontend/checkpoint/json.h"

#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"
#include "schema/base/json_extent.h"
#include "schema/base/json_tree.h"

namespace hvm::hf {

Json::Json(std::shared_ptr<const SortedJson> value, std::string file, std::string key)
    : value_(std::move(value)), file_(std::move(file)), key_(std::move(key)) {}

Json Json::Parse(std::string_view text, const std::string& file) {
  if (const auto excess = FindExcess(text, {})) throw ir::GraphError(file + " " + *excess);
  try {
    return {std::make_shared<SortedJson>(SortedJson::parse(text)), file, ""};
  } catch (const SortedJson::exception& error) {
    throw ir::GraphError(absl::StrCat(file, " is not JSON: ", error.what()));
  }
}

Json Json::Read(const std::string& path) { return Parse(ReadText(path), path); }

Json Json::ReadIfPresent(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) ? Read(path) : Parse("{}", path);
}

Json Json::operator[](const std::string& key) const {
  static const SortedJson kNull;
  if (*this && !value_->is_object()) Fail("not an object");
  const auto found = value_->find(key);
  if (found == value_->end() && aliases_.contains(key)) return (*this)[aliases_.at(key)];
  return {{value_, found == value_->end() ? &kNull : &*found},
          file_,
          key_.empty() ? key : absl::StrCat(key_, ".", key)};
}

Json Json::WithDefaults(const Json& defaults) const {
  if (!*this) return defaults;
  if (!value_->is_object()) Fail("not an object");
  if (!defaults) return *this;
  auto merged = std::make_shared<SortedJson>(*defaults.value_);
  merged->update(*value_);
  return {std::move(merged), file_, key_};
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

int64_t Json::Integer() const {
  if (!value_->is_number_integer()) Fail("not an integer");
  return value_->get<int64_t>();
}

int64_t Json::Size() const {
  if (Integer() < 1 || Integer() > int64_t{1} << 30) Fail("not a size from 1 to 2^30");
  return Integer();
}

double Json::Real() const {
  if (!value_->is_number()) Fail("not a number");
  return value_->get<double>();
}

bool Json::Flag() const {
  if (*this && !value_->is_boolean()) Fail("not true or false");
  return *this && value_->get<bool>();
}

std::string Json::Text() const {
  if (!is_string()) Fail("not a string");
  return value_->get<std::string>();
}

std::vector<Json> Json::Items() const {
  if (*this && !is_array()) Fail("not a list");
  std::vector<Json> items;
  for (const SortedJson& item : *value_) {
    items.push_back({{value_, &item}, file_, absl::StrCat(key_, "[", items.size(), "]")});
  }
  return items;
}

std::vector<std::string> Json::Keys() const {
  if (*this && !value_->is_object()) Fail("not an object");
  std::vector<std::string> keys;
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

void Json::Fail(const std::string& complaint) const {
  constexpr size_t kShown = 120;
  const std::string found = *this ? value_->dump(-1, ' ', true).substr(0, kShown) : "missing";
  throw ir::GraphError(
      absl::StrCat(file_, key_.empty() ? "" : ": '" + key_ + "'", " is ", found, ", ", complaint));
}

}  // namespace hvm::hf
