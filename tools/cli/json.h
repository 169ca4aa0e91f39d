// What the reports in JSON share. The library is slow to compile, so few files include this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/base/json_tree.h"

namespace hvm::cli {

using Json = OrderedJson;

// A model's names need not be UTF-8. An `indent` of -1 gives one line.
inline std::string Text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

template <typename Item, typename Describe>
Json List(const std::vector<Item>& items, Describe describe) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace hvm::cli
