// Runs programs of the `cpu` target. Work is done before a queue's calls return.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "schema/container.h"
#include "vm/device/device.h"

namespace hvm::vm::cpu {

// Gives kFailedPrecondition if the file has no program that this machine can run. The device uses
// the weights where `container` maps them, so that must outlive it.
absl::StatusOr<std::unique_ptr<Device>> Load(const schema::Container& container);

}  // namespace hvm::vm::cpu
