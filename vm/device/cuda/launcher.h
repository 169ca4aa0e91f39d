// Turns a region's commands into driver calls. The context must be current, except for Prepare.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "schema/program.h"
#include "vm/device/cuda/context.h"
#include "vm/device/cuda/gemm_library.h"
#include "vm/region.h"

namespace hvm::vm::cuda {

struct LoadedKernel {
  const schema::Kernel* description = nullptr;
  CUfunction function = nullptr;
  const GemmLibrary* library = nullptr;  // Of a gemm, which has no function.
};

// Fails if the GPU, or this process's share of it, cannot hold one of the kernel's clusters.
absl::Status CheckClusterFits(const Context& context, const LoadedKernel& kernel);

// A command and its node in a graph.
struct Node {
  const Command* command = nullptr;
  CUgraphNode handle = nullptr;
};

class Launcher {
 public:
  Launcher(const Context& context, std::span<const LoadedKernel> kernels);

  // Chooses the algorithms of the region's gemms, which must not be left to a capture.
  absl::Status Prepare(const Region& region);

  // `previous` is the command that went to the stream just before, or null if that is not known.
  absl::Status Enqueue(const Region& region, const Command& command, const Command* previous,
                       Bases bases, CUstream stream);

  bool IsGemm(const Command& command) const {
    return !command.is_copy() && kernels_[command.kernel].library != nullptr;
  }

  // Adds any command but a gemm to `graph`, after `previous`, which is empty for the first.
  absl::StatusOr<Node> AddNode(const Region& region, const Command& command, const Node& previous,
                               Bases bases, CUgraph graph);

  // Gives a kernel's node the arguments that `bases` imply.
  absl::Status Patch(const Region& region, const Node& node, Bases bases, CUgraphExec graph);

 private:
  absl::StatusOr<GemmPlan*> PlanOf(const Region& region, const Command& gemm);
  bool StartsEarly(const Region& region, const Command& launch, const Command* previous) const;
  // These two are valid until the next call of either.
  CUDA_KERNEL_NODE_PARAMS NodeParameters(const Region& region, const Command& launch, Bases bases);
  // The driver's form of the arguments.
  void** Pack(const Region& region, const Command& command, Bases bases);

  const Context& context_;
  const Driver& driver_;
  std::span<const LoadedKernel> kernels_;
  bool has_dependent_launch_;
  std::vector<int64_t> values_;
  std::vector<void*> pointers_;
  std::map<std::pair<int32_t, GemmSizes>, std::unique_ptr<GemmPlan>> plans_;  // By kernel.
};

}  // namespace hvm::vm::cuda
