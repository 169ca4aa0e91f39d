#include "tools/server/reply/flat_schema.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tools/server/reply/tool.h"

namespace hvm::server {
namespace {

constexpr size_t kMaxNestedDefinitions = 8;

// The members that `schema` has itself prevail.
void Merge(const Json& other, JsonObject& schema) {
  if (other.is_object()) schema.insert(other.get_object().begin(), other.get_object().end());
}

// pydantic's and zod's form of an optional value.
void ReplaceNullAlternative(JsonObject& schema) {
  const Json* given = schema.if_contains("anyOf");
  const JsonArray* list = given ? given->if_array() : nullptr;
  if (list == nullptr || list->size() != 2 || list->back() != JsonObject{{"type", "null"}}) return;
  const Json other = list->front();
  schema.erase("anyOf");
  schema["nullable"] = true;
  Merge(other, schema);
}

// gpt-oss's template fails on any other default beside these two.
void MakeDefaultText(JsonObject& schema) {
  Json* value = schema.if_contains("default");
  const bool has_choices = schema.contains("enum") || schema.contains("oneOf");
  if (value && has_choices && !value->is_string()) *value = Json(Dump(*value));
}

class Flattener {
 public:
  Flattener(const Json& root, size_t& bytes_left) : root_(root), bytes_left_(bytes_left) {}

  void Flatten(Json& value) {
    JsonObject* schema = value.if_object();
    if (schema == nullptr) return;
    ReplaceNullAlternative(*schema);
    const Json* reference = schema->if_contains("$ref");
    const Json* definition = reference ? Definition(root_, *reference) : nullptr;
    if (definition && MayCopy(*definition)) {
      schema->erase("$ref");
      Merge(*definition, *schema);
      open_.push_back(definition);
      Flatten(value);
      open_.pop_back();
      return;
    }
    MakeDefaultText(*schema);
    for (auto& member : *schema) FlattenUnder(member.key(), member.value());
  }

 private:
  bool MayCopy(const Json& definition) {
    if (bytes_left_ == 0 || open_.size() == kMaxNestedDefinitions ||
        std::ranges::count(open_, &definition) > 0) {
      return false;
    }
    bytes_left_ -= std::min(bytes_left_, Dump(definition).size());
    return true;
  }

  void FlattenUnder(std::string_view keyword, Json& value) {
    if (keyword == "items") Flatten(value);
    if (keyword == "properties" && value.is_object()) {
      for (auto& property : value.get_object()) Flatten(property.value());
    }
    if ((keyword == "anyOf" || keyword == "oneOf") && value.is_array()) {
      for (Json& alternative : value.get_array()) Flatten(alternative);
    }
  }

  const Json& root_;
  size_t& bytes_left_;
  std::vector<const Json*> open_;  // The definitions that are being copied.
};

}  // namespace

std::string FlatSchema(const Field& schema, size_t& bytes_left) {
  Json flat = schema.json();
  Flattener(schema.json(), bytes_left).Flatten(flat);
  return flat == schema.json() ? schema.Verbatim() : Dump(flat);
}

}  // namespace hvm::server
