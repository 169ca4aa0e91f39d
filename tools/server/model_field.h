// The `model` of a request that names one in its body.
#pragma once

#include "tools/server/call.h"
#include "tools/server/json.h"

namespace hvm::server {

inline ServedModel& ReadModel(const Call& call, Fields& fields, Task task) {
  const std::optional<Field> name = fields.Find("model");
  ServedModel& model = call.catalog.Find(name ? std::optional(name->String()) : std::nullopt, task);
  call.exchange->Note("model", model.name);
  return model;
}

}  // namespace hvm::server
