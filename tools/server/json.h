// Reads the JSON of a request, with errors that name the field, and writes that of an answer.
#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tools/server/errors.h"

namespace hvm::server {

using Json = boost::json::value;
// Name one of these before each pair of braces: what bare braces make varies with Boost's version.
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;

// Refuses text that is malformed, or too deep or too large to be handled in bounded memory.
Json ParseJson(std::string_view text, const std::string& what = "the request's body");

bool IsUtf8(std::string_view text);
// Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& value);
// For parts that are JSON text already, which takes far less memory than a tree. `object` is not
// empty, and `items` are those of a list, without its brackets.
std::string WithMember(std::string object, std::string_view key, std::string_view json);
void AppendItem(std::string& items, std::string_view json);

// `prefix`, then random letters and digits.
std::string NewId(const std::string& prefix);

// A value in a request, and its name there, as in `messages[0].role`. Each accessor refuses a value
// of another type or outside the range, whose ends are included.
class Field {
 public:
  // `source` is the text that `value` was parsed from, if Verbatim is to give parts of it.
  Field(const Json& value, std::string name, std::string_view source = {})
      : value_(&value), name_(std::move(name)), source_(source) {}

  const Json& json() const { return *value_; }
  const std::string& name() const { return name_; }

  bool Bool() const;
  int64_t Integer(int64_t least, int64_t most) const;
  double Number(double least, double most) const;
  std::string String() const;
  // One of `choices`.
  std::string Choice(std::initializer_list<std::string_view> choices) const;
  std::vector<Field> Items(size_t fewest, size_t most) const;
  std::vector<int32_t> TokenIds(size_t fewest = 1, size_t most = SIZE_MAX) const;
  // Its JSON as it was written. The tree would round long numbers.
  std::string Verbatim() const;

  [[nodiscard]] Refusal Unexpected(const std::string& expected) const;

 private:
  friend class Fields;

  const Json* value_;
  std::string name_;
  std::string_view source_;
};

// A text or its tokens, as OpenAI's `prompt` and `input` have them.
struct Text {
  std::optional<std::string> text;
  std::vector<int32_t> tokens;
  std::string field;
};

// Reads one, or a list of up to `most`.
std::vector<Text> ReadTexts(const Field& field, size_t most);

// An object, which keeps track of the members that have been read. Null counts as absent.
class Fields {
 public:
  explicit Fields(Field object);
  explicit Fields(const Json& body, std::string_view source = {})
      : Fields(Field(body, "", source)) {}

  std::optional<Field> Find(const std::string& key);
  Field Get(const std::string& key);
  bool Flag(const std::string& key, bool fallback = false);
  // Empty if it is absent.
  std::string String(const std::string& key);
  // In the order that they came, null ones too.
  std::vector<std::string> keys() const;

  // For members that do not change the answer.
  void Ignore(std::initializer_list<const char*> keys);
  // For a feature that is not implemented: accepts only the value that asks for none of it.
  void Allow(const std::string& key, const Json& neutral);
  // Any other member might change the answer.
  void RefuseTheRest() const;

 private:
  const JsonObject& members() const { return object_.json().get_object(); }
  std::string NameOf(const std::string& key) const;

  Field object_;
  std::vector<std::string_view> sources_;  // Of the members, if the object has its own.
  std::set<std::string> read_;
};

}  // namespace hvm::server
