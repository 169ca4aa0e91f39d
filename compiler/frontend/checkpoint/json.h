// A checkpoint's JSON files. Each value knows where it came from, and one of the wrong kind throws
// ir::GraphError with the file and the key.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Boost.JSON is slow to compile, and every layer includes this.
namespace boost::json {
class object;  // NOLINT(readability-identifier-naming)
class value;   // NOLINT(readability-identifier-naming)
}  // namespace boost::json

namespace hvm::hf {

class Json {
 public:
  static Json Parse(std::string_view text, const std::string& file);
  static Json Read(const std::string& path);
  // `file` is what messages call it.
  static Json Of(boost::json::object&& object, const std::string& file);
  // An empty object if there is no such file.
  static Json ReadIfPresent(const std::string& path);

  // Null if the key is missing, or if this is null.
  Json operator[](const std::string& key) const;
  // This object, with that value for the key.
  Json With(const std::string& key, const Json& value) const;
  // This object, and those of `defaults`' keys that it leaves out. A key that is null stays so.
  Json WithDefaults(const Json& defaults) const;
  // This object, in which each of the map's keys stands for its value where it is missing itself.
  Json WithAliases(std::map<std::string, std::string> aliases) const;
  // Whether it is anything but null.
  explicit operator bool() const;
  Json Or(const Json& other) const { return *this ? *this : other; }

  const std::string& file() const { return file_; }
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  bool is_set() const;  // Anything but null, false, [] and {}.
  int64_t Integer() const;
  int64_t Size() const;  // From 1 to 2^30.
  double Real() const;
  double RealOr(double otherwise) const { return *this ? Real() : otherwise; }
  double Positive() const;
  bool Flag() const;  // Null is false.
  std::string Text() const;
  std::vector<Json> Items() const;        // Null has none.
  std::vector<std::string> Keys() const;  // Likewise. They are in the file's order.
  // The items of a list, or else the one value.
  std::vector<Json> OneOrMany() const {
    return is_array() || !*this ? Items() : std::vector{*this};
  }

  // Throws, as in "config.json: 'hidden_act' is "foo", " + complaint.
  [[noreturn]] void Fail(const std::string& complaint) const;
  [[noreturn]] void Refuse() const { Fail("which is not supported"); }
  // Refuses any key of this object that is set and not `known`.
  void RefuseOthers(std::initializer_list<std::string_view> known) const;

 private:
  Json(std::shared_ptr<const boost::json::value> value, std::string file, std::string key);

  const boost::json::object& Object() const;
  Json Holding(boost::json::object&& object) const;

  std::shared_ptr<const boost::json::value> value_;
  std::string file_;
  std::string key_;
  std::map<std::string, std::string> aliases_;
};

}  // namespace hvm::hf
