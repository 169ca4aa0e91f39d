// Reads the JSON of a request, with errors that name the field, and writes that of an answer.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "schema/base/json_tree.h"
#include "tools/server/errors.h"

namespace hvm::server {

// A chat template writes a tool's keys in the order that the client gave them.
using Json = OrderedJson;

// Refuses text that is malformed, or too deep or too wide to be handled in bounded stack and time.
Json ParseJson(std::string_view text, const std::string& what = "the request's body");
// Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& value);
// `prefix`, then random letters and digits.
std::string NewId(const std::string& prefix);

// A value in a request, and its name there, as in `messages[0].role`. Each accessor refuses a value
// of another type or outside the range, whose ends are included.
class Field {
 public:
  Field(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  const Json& json() const { return *value_; }
  const std::string& name() const { return name_; }

  bool Bool() const;
  int64_t Integer(int64_t least, int64_t most) const;
  double Number(double least, double most) const;
  const std::string& String() const;
  // One of `choices`.
  const std::string& Choice(std::initializer_list<std::string_view> choices) const;
  std::vector<Field> Items(size_t fewest, size_t most) const;
  std::vector<int32_t> TokenIds() const;

  [[nodiscard]] Refusal Unexpected(const std::string& expected) const;

 private:
  const Json* value_;
  std::string name_;
};

// A text or its tokens, as OpenAI's `prompt` and `input` have them.
struct Text {
  std::optional<std::string> text;
  std::vector<int32_t> tokens;
};

// Reads one, or a list of up to `most`.
std::vector<Text> ReadTexts(const Field& field, size_t most);

// An object, which keeps track of the members that have been read. Null counts as absent.
class Fields {
 public:
  explicit Fields(Field object);
  explicit Fields(const Json& body) : Fields(Field(body, "")) {}

  std::optional<Field> Find(const std::string& key);
  Field Get(const std::string& key);
  bool Flag(const std::string& key, bool fallback = false);

  // For members that do not change the answer.
  void Ignore(std::initializer_list<const char*> keys);
  // For a feature that is not implemented: accepts only the value that asks for none of it.
  void Allow(const std::string& key, const Json& neutral);
  // Any other member might change the answer.
  void RefuseTheRest() const;

 private:
  std::string NameOf(const std::string& key) const;

  Field object_;
  std::set<std::string> read_;
};

}  // namespace hvm::server
