// What the watchers of a run have in common.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "hvm/hvm.hpp"
#include "tools/cli/inspect/catalog.h"
#include "tools/cli/tensors/formula.h"
#include "vm/executor/watcher.h"

namespace hvm::cli {

// Of the program that `model` has loaded. The model must outlive it.
absl::StatusOr<Catalog> CatalogOf(const Model& model);
// A model that shares the weights and kernels of `model`, and whose runs go through `watcher`.
Model Watched(const Model& model, vm::Watcher& watcher);

// Whether the function is a decoder's step.
bool HasState(const schema::Function& function);

// The values that the run's inputs give to its function's symbols.
Sizes SizesOfRun(const schema::Signature& signature, std::span<const vm::TensorView> inputs);

// A region of the commands from `begin` to before `end`.
vm::Region Slice(const vm::Region& region, size_t begin, size_t end);

// Waits for the queue, and copies memory from the device.
absl::StatusOr<std::string> Download(const vm::WatchedRegion& watched, const vm::Argument& from,
                                     int64_t bytes);
vm::Argument InputArgument(size_t input);

}  // namespace hvm::cli
