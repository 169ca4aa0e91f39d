// Captures a region into CUDA graphs, and replays them on whatever tensors the caller brings.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "vm/device/cuda/context.h"
#include "vm/device/cuda/launcher.h"
#include "vm/device/device.h"
#include "vm/region.h"

namespace hvm::vm::cuda {

// Records on `capture_stream`, which nobody else may use meanwhile, a graph that will run on
// `stream`. `launcher` and `stream` must outlive the graph.
absl::StatusOr<std::unique_ptr<Graph>> CaptureGraph(const Context& context, Launcher& launcher,
                                                    const Region& region, Bases bases,
                                                    CUstream capture_stream, CUstream stream);

}  // namespace hvm::vm::cuda
