// Gives a list to a caller of the C interface, who supplies the memory.
#pragma once

#include <algorithm>
#include <cstddef>

#include "absl/status/status.h"
#include "vm/errors.h"

namespace hvm::vm {

// Writes as much of `list` as fits, and its whole size.
template <typename List>
absl::Status WriteList(const List& list, typename List::value_type* data, size_t capacity,
                       size_t* size) {
  if (size == nullptr || (data == nullptr && capacity > 0)) {
    return Invalid("the pointer for the result or for its size is NULL");
  }
  std::copy_n(list.begin(), std::min(list.size(), capacity), data);
  *size = list.size();
  return absl::OkStatus();
}

}  // namespace hvm::vm
