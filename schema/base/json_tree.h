// nlohmann's JSON trees, made fit for text from outside. Theirs allocate while they are destroyed,
// which aborts a process that has run out of memory. These recurse instead, so check a text's depth
// with FindExcess before parsing it.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

namespace hvm {

template <typename Key, typename Value, typename... Rest>
struct SortedMembers : std::map<Key, Value, Rest...> {
  using std::map<Key, Value, Rest...>::map;
};

// Its base copies every value whenever it grows, so parsing would copy a list ten times for each
// wide object around it.
template <typename Key, typename Value, typename... Rest>
struct OrderedMembers : nlohmann::ordered_map<Key, Value, Rest...> {
  using nlohmann::ordered_map<Key, Value, Rest...>::ordered_map;

  auto emplace(const Key& key, Value&& value) {
    if (const auto found = this->find(key); found != this->end()) return std::pair(found, false);
    if (this->size() == this->capacity()) {
      OrderedMembers larger;
      larger.reserve(2 * this->size() + 1);
      for (auto& member : *this) larger.emplace_back(member.first, std::move(member.second));
      this->swap(larger);
    }
    this->emplace_back(key, std::move(value));
    return std::pair(this->end() - 1, true);
  }

  Value& operator[](const Key& key) { return emplace(key, Value()).first->second; }
};

// Neither is one of nlohmann's own types, which the rest of a program may use as they are.
using SortedJson = nlohmann::basic_json<SortedMembers>;
// Keeps an object's keys in the order that they came. Finding one is linear.
using OrderedJson = nlohmann::basic_json<OrderedMembers>;

void DeleteJsonValue(auto& value, nlohmann::json::value_t type) noexcept {
  using enum nlohmann::json::value_t;
  if (type == object) delete value.object;
  if (type == array) delete value.array;
  if (type == string) delete value.string;
  if (type == binary) delete value.binary;
}

}  // namespace hvm

template <>
inline void hvm::SortedJson::json_value::destroy(value_t type) {
  hvm::DeleteJsonValue(*this, type);
}

template <>
inline void hvm::OrderedJson::json_value::destroy(value_t type) {
  hvm::DeleteJsonValue(*this, type);
}
