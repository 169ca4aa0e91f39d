// What the reports in JSON share. The library is slow to compile, so few files include this.
#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hvm::cli {

using Json = boost::json::value;
// Name one of these before each pair of braces: what bare braces make varies with Boost's version.
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;

// With U+FFFD for bytes that form no character. A model's names need not be UTF-8.
std::string AsUtf8(std::string_view bytes);

// Unlike Boost's own writer, these give strings as UTF-8, 1.5 for 1.5E0, and null for a number that
// is not finite.
std::string Indented(const Json& json);
std::string OneLine(const Json& json);

template <typename Items>
JsonArray List(const Items& items) {
  return JsonArray(items.begin(), items.end());
}

template <typename Item, typename Describe>
JsonArray List(const std::vector<Item>& items, Describe describe) {
  JsonArray list;
  for (const Item& item : items) list.emplace_back(describe(item));
  return list;
}

template <typename Map>
JsonObject Table(const Map& map) {
  return JsonObject(map.begin(), map.end());
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace hvm::cli
